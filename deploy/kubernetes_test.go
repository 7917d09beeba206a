package deploy_test

import (
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

// These tests read what the chart renders. conformance/rehearsal runs it.

// An object has the fields that the tests read, of every kind.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Ordinals struct{ Start int }
		DNSNames []string `yaml:"dnsNames"`
		Template struct {
			Spec struct{ Containers []container }
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
}

// environment works as the kubelet does: $(NAME) stands for an earlier variable.
func (c container) environment(pod, ip string) map[string]string {
	fields := map[string]string{"metadata.name": pod, "metadata.namespace": "team", "status.podIP": ip}
	env := map[string]string{}
	var earlier []string
	for _, e := range c.Env {
		env[e.Name] = strings.NewReplacer(earlier...).Replace(e.Value) + fields[e.From.Field.Path]
		earlier = append(earlier, "$("+e.Name+")", env[e.Name])
	}
	return env
}

func template(values string) []string {
	return []string{"template", "shop", "helm/latchkey", "--namespace", "team", "--set", values}
}

func render(t *testing.T, values string) map[string]object {
	t.Helper()
	objects := map[string]object{}
	for document := range strings.SplitSeq(run(t, "helm", template(values)...), "\n---\n") {
		o := decode[object](t, document)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
	return objects
}

// loadPod returns the settings of a StatefulSet's first pod, once a node would accept them.
func loadPod(t *testing.T, objects map[string]object, name, ip string) server.Config {
	t.Helper()
	files := map[string]string{"latchkey.yaml": objects["ConfigMap/shop-latchkey"].Data["latchkey.yaml"]}
	for _, secret := range []string{"Secret/shop-latchkey", "Secret/shop-latchkey-tls"} {
		for key, value := range objects[secret].Data {
			files[key] = string(testkit.Value(base64.StdEncoding.DecodeString(value)))
		}
	}
	files["client-ca.crt"] = files["ca.crt"]
	set := objects["StatefulSet/"+name].Spec
	node := set.Template.Spec.Containers[0]
	config := load(t, node.Args, files, node.environment(fmt.Sprint(name, "-", set.Ordinals.Start), ip))
	must(t, server.CheckConfig(config, nil))
	return config
}

func TestTheManifestIsWhatTheChartGenerates(t *testing.T) {
	need(t, "helm")
	if run(t, "kubernetes/generate") != read(t, "kubernetes/latchkey.yaml") {
		t.Error("they differ; in deploy/kubernetes, run ./generate >latchkey.yaml")
	}
}

func TestNodesAcceptAllThatTheChartOffers(t *testing.T) {
	objects := render(t, "etcd.enabled=true,followers.replicas=2,serviceMonitor.enabled=true,serviceMonitor.prefix=,tokens[0].name=apiserver,tls.clientCASecret=clients,"+
		"tls.names={192.0.2.9,2001:db8::9,kv.example.com},config.storage.quota=16GiB,backup.claim=archive,backup.recipients[0]="+testkit.Value(age.GenerateHybridIdentity()).Recipient().String())
	expect(t, "having a ServiceMonitor", objects["ServiceMonitor/shop-latchkey"].Kind != "", true)
	for name, id := range map[string]int{"shop-latchkey": 1, "shop-latchkey-follower": 101} {
		t.Run(name, func(t *testing.T) {
			config := loadPod(t, objects, name, "2001:db8::3")
			expect(t, "node.id", config.Node.ID, id)
			expect(t, "being a follower", config.IsFollower(), id > 100)
			expect(t, "gossip.advertise", config.Gossip.Advertise, "[2001:db8::3]:7201")
			expect(t, "the last to join", config.Cluster.Join[2], "shop-latchkey-2.shop-latchkey-peers.team.svc.cluster.local:7201")
			expect(t, "the number of tokens", len(config.Auth.Credentials), 3)
			expect(t, "storage.quota", config.Storage.Quota, 16<<30)
			expect(t, "backup.to", config.Backup.To, "/var/lib/archive")

			host := fmt.Sprintf("%s-%d.%[1]s-peers.team.svc.cluster.local", name, id-1)
			expect(t, "etcd.advertise", config.Etcd.Advertise, host+":2379")
			certificate := pki.Certificates([]byte(read(t, config.HTTP.TLS.CertFile)))[0]
			for _, host := range []string{host, name + ".team.svc", "127.0.0.1", "192.0.2.9", "2001:db8::9", "kv.example.com"} {
				must(t, certificate.VerifyHostname(host))
			}
		})
	}
}

func TestTheChartLeavesTLSToOthersIfTold(t *testing.T) {
	objects := render(t, "tls.source=cert-manager,tls.issuerRef.name=ours,tls.names[0]=kv.example.com")
	expect(t, "the last name", strings.HasSuffix(strings.Join(objects["Certificate/shop-latchkey"].Spec.DNSNames, " "), " kv.example.com"), true)
	expect(t, "the chart's own authority", objects["Secret/shop-latchkey-ca"].Kind, "")
	expect(t, "http.plaintext", loadPod(t, render(t, "tls.source=none"), "shop-latchkey", "192.0.2.1").HTTP.Plaintext, true)
}

func TestTheChartNamesBadValues(t *testing.T) {
	need(t, "helm")
	for values, want := range map[string]string{
		"replicas=5": "replicas", "voters.replicas=10": "maximum", "tls.source=cert-manager": "issuerRef", "backup.to=s3://bucket": "backup.recipients",
		"tls.source=none,tls.clientCASecret=clients": "tls.clientCASecret",
	} {
		if out, err := exec.CommandContext(t.Context(), "helm", template(values)...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s gives %v, and does not name %s: %.200s", values, err, want, out)
		}
	}
}
