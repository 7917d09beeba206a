package deploy_test

import (
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"testing"
)

// An object has the fields that the tests read, of every kind.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		ClusterIP       string `yaml:"clusterIP"`
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		MaxUnavailable  int    `yaml:"maxUnavailable"`
		ServiceName     string `yaml:"serviceName"`
		PodManagement   string `yaml:"podManagementPolicy"`
		Replicas        int
		Ports           []port
		Template        struct {
			Spec struct {
				GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
				Containers   []container
			}
		}
	}
}

type port struct{ Port int }

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
			Secret struct{ Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Lifecycle struct {
		PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
	}
}

// environment works as the kubelet does: $(NAME) stands for an earlier variable.
func (c container) environment(pod, ip string) map[string]string {
	sources := map[string]string{"metadata.name": pod, "status.podIP": ip, "secrets": secret, "tokens": token}
	env := map[string]string{}
	var earlier []string
	for _, e := range c.Env {
		env[e.Name] = strings.NewReplacer(earlier...).Replace(e.Value) + sources[e.From.Field.Path] + sources[e.From.Secret.Key]
		earlier = append(earlier, "$("+e.Name+")", env[e.Name])
	}
	return env
}

func readObjects(t *testing.T, manifest string) map[string]object {
	t.Helper()
	objects := map[string]object{}
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		o := decode[object](t, document)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
	return objects
}

// The image has no shell and no sleep, so only the kubelet's own action can delay a stop.
func TestAPodOutlastsItsPlaceInTheService(t *testing.T) {
	pod := readObjects(t, read(t, "kubernetes/latchkey.yaml"))["StatefulSet/latchkey"].Spec.Template.Spec
	delay := pod.Containers[0].Lifecycle.PreStop.Sleep.Seconds
	expect(t, "having a preStop sleep", delay > 0, true)
	expect(t, "the time left for stopping", fmt.Sprint(pod.GraceSeconds-delay), after(t, read(t, "systemd/latchkey.service"), "TimeoutStopSec="))
}

func TestStatefulSetFoundsACluster(t *testing.T) {
	withAndWithoutEtcd(t, "kubernetes/latchkey.yaml", testStatefulSet)
}

func testStatefulSet(t *testing.T, manifest string, etcd bool) {
	objects := readObjects(t, manifest)
	set := objects["StatefulSet/latchkey"].Spec
	peers := objects["Service/"+set.ServiceName].Spec
	expect(t, "podManagementPolicy", set.PodManagement, "Parallel")
	expect(t, "the peers' clusterIP", peers.ClusterIP, "None")
	expect(t, "publishNotReadyAddresses", peers.PublishNotReady, true)
	expect(t, "maxUnavailable", objects["PodDisruptionBudget/latchkey"].Spec.MaxUnavailable, (set.Replicas-1)/2)
	expect(t, "offering etcd's port", slices.Contains(objects["Service/latchkey"].Spec.Ports, port{2379}), etcd)

	node := set.Template.Spec.Containers[0]
	mounts, files := map[string]string{}, map[string]string{}
	for _, m := range node.Mounts {
		mounts[m.Name] = m.Path
	}
	for name, content := range objects["ConfigMap/latchkey"].Data {
		files[path.Join(mounts["config"], name)] = content
	}
	expect(t, "the volume", mounts["data"], dataDir)

	for ordinal, ip := range []string{"192.0.2.1", "192.0.2.2", "2001:db8::3"} {
		pod := fmt.Sprint("latchkey-", ordinal)
		t.Run(pod, func(t *testing.T) {
			config := load(t, node.Args, files, node.environment(pod, ip))
			expect(t, "node.id", config.Node.ID, ordinal+1)
			expect(t, "cluster.size", config.Cluster.Size, set.Replicas)
			name := pod + "." + set.ServiceName
			expect(t, "its entry in cluster.join", config.Cluster.Join[ordinal], name+config.Gossip.Listen)
			expect(t, "http.advertise", config.HTTP.Advertise, name+config.HTTP.Listen)
			expectEtcd(t, config, etcd, name)
			for listen, advertise := range map[string]string{config.Peer.Listen: config.Peer.Advertise, config.Gossip.Listen: config.Gossip.Advertise} {
				host, port, err := net.SplitHostPort(advertise)
				must(t, err)
				expect(t, "the address announced", host+":"+port, ip+listen)
			}
		})
	}
}
