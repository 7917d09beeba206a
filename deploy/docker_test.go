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
	return load(t, decode[[]string](t, after(t, dockerfile, "CMD ")), map[string]string{to: read(t, from)}, env)
}

func TestImageRunsOneNode(t *testing.T) {
	config := loadImage(t, map[string]string{"LATCHKEY_CLUSTER_SECRETS": secret, "LATCHKEY_AUTH_TOKENS": token})
	expect(t, "cluster.size", config.Cluster.Size, 1)

	dockerfile := read(t, "docker/Dockerfile")
	expect(t, "the volume", after(t, dockerfile, "VOLUME "), dataDir)
	image, _, _ := strings.Cut(after(t, dockerfile, "FROM golang:"), " ")
	if module := after(t, read(t, "../go.mod"), "go "); !strings.HasPrefix(module, image) {
		t.Errorf("the image builds with Go %s, and go.mod asks for %s", image, module)
	}
}

func TestComposeFoundsACluster(t *testing.T) {
	withAndWithoutEtcd(t, "docker/compose.yaml", testCompose)
}

func testCompose(t *testing.T, file string, etcd bool) {
	dotEnv := map[string]string{"LATCHKEY_SECRET": secret, "LATCHKEY_TOKEN": token}
	compose := decode[struct {
		Services map[string]struct {
			Environment    map[string]string
			Ports, Volumes []string
		}
	}](t, os.Expand(file, func(reference string) string {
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
			expect(t, "http.advertise", config.HTTP.Advertise, name+":7001")
			expect(t, "the port", service.Ports[0], fmt.Sprintf("127.0.0.1:%d:7001", 7000+config.Node.ID))
			expectEtcd(t, config, etcd, name)
			expect(t, "publishing etcd's port", slices.Contains(service.Ports, fmt.Sprintf("127.0.0.1:%d:2379", 7300+config.Node.ID)), etcd)
			expect(t, "the volume", service.Volumes[0], name+":"+dataDir)
			expect(t, "the health check's token", service.Environment["LATCHKEY_TOKEN"], config.Auth.Credentials[0].Token)
		})
	}
}
