package deploy_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/server"
)

// loadImage returns the settings of a container that has these variables.
func loadImage(t *testing.T, env map[string]string) server.Config {
	t.Helper()
	dockerfile := read(t, "docker/Dockerfile")
	from, to, _ := strings.Cut(after(t, dockerfile, "COPY deploy/"), " ")
	return load(t, decode[[]string](t, after(t, dockerfile, "CMD ")), map[string]string{strings.TrimPrefix(to, configDir): read(t, from)}, env)
}

func TestImageRunsOneNode(t *testing.T) {
	config := loadImage(t, map[string]string{"LATCHKEY_CLUSTER_SECRETS": secret, "LATCHKEY_AUTH_TOKENS": token, "LATCHKEY_HTTP_PLAINTEXT": "true"})
	expect(t, "cluster.size", config.Cluster.Size, 1)

	dockerfile := read(t, "docker/Dockerfile")
	expect(t, "the volume", after(t, dockerfile, "VOLUME "), dataDir)
	image, _, _ := strings.Cut(after(t, dockerfile, "FROM golang:"), " ")
	if module := after(t, read(t, "../go.mod"), "go "); !strings.HasPrefix(module, image) {
		t.Errorf("the image builds with Go %s, and go.mod asks for %s", image, module)
	}
}

func TestComposeFoundsACluster(t *testing.T) {
	dotEnv := map[string]string{"LATCHKEY_SECRET": secret, "LATCHKEY_TOKEN": token}
	compose := decode[struct {
		Services map[string]struct {
			Environment    map[string]string
			Ports, Volumes []string
		}
	}](t, os.Expand(read(t, "docker/compose.yaml"), func(reference string) string {
		name, _, _ := strings.Cut(reference, ":")
		return dotEnv[name]
	}))
	expect(t, "the number of services", len(compose.Services), 3)

	for name, service := range compose.Services {
		t.Run(name, func(t *testing.T) {
			config := loadImage(t, service.Environment)
			expect(t, "the service", name, fmt.Sprint("node", config.Node.ID))
			expect(t, "cluster.size", config.Cluster.Size, len(compose.Services))
			expect(t, "being in cluster.join", slices.Contains(config.Cluster.Join, name+":7201"), true)
			// Both are on loopback, since the nodes do without TLS.
			expect(t, "http.advertise", config.HTTP.Advertise, fmt.Sprint("127.0.0.1:", 7000+config.Node.ID))
			expect(t, "etcd.advertise", config.Etcd.Advertise, fmt.Sprint("127.0.0.1:", 7300+config.Node.ID))
			expect(t, "the ports", strings.Join(service.Ports, " "), config.HTTP.Advertise+":7001 "+config.Etcd.Advertise+":2379")
			expect(t, "the volume", service.Volumes[0], name+":"+dataDir)
			expect(t, "the health check's token", service.Environment["LATCHKEY_TOKEN"], config.Auth.Credentials[0].Token)
		})
	}
}
