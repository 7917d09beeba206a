//go:build linux

package conformance

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

func TestEtcdctl(t *testing.T) {
	needPrograms(t, "etcdctl")
	t.Parallel()
	c, mirror := startCluster(t), startCluster(t).Node(1).Etcd
	etcdctl := func(args ...string) []string {
		return slices.Concat([]string{"etcdctl", "--endpoints", strings.Join(c.addrs(""), ",")}, args)
	}
	prints(t, "OK", etcdctl("put", "app/first", "old")...)
	for command, want := range map[string]string{"member list": c.Node(2).Etcd, "endpoint health": "is healthy", "endpoint status": "true", "defrag": "Finished"} {
		prints(t, want, etcdctl(strings.Fields(command)...)...)
	}
	start(t, etcdctl("make-mirror", "--prefix", "app/", "--dest-prefix", "app/", mirror)...)
	watcher := start(t, etcdctl("watch", "--prefix", "--rev", "1", "app/")...)
	holder, leader := start(t, etcdctl("lock", "--ttl", "5", "deploy")...), start(t, etcdctl("elect", "office", "alice")...)
	holder.await("deploy/")
	leader.await("alice")
	waiter, rival := start(t, etcdctl("lock", "deploy")...), start(t, etcdctl("elect", "office", "bob")...)
	observer := start(t, etcdctl("elect", "--listen", "office")...)
	observer.await("alice")
	for _, queue := range []string{"deploy/", "office/"} {
		prints(t, `"count":2`, etcdctl("get", "--prefix", "-w", "json", queue)...)
	}
	prints(t, "old", "etcdctl", "--endpoints", mirror, "get", "app/first")

	c.killEach(func(dead *localcluster.Node) {
		value := fmt.Sprint("without node ", dead.ID)
		prints(t, "OK", etcdctl("put", "app/k", value)...)
		watcher.await(value)
		prints(t, value, "etcdctl", "--endpoints", mirror, "get", "app/k")
	})
	if strings.Contains(waiter.text(), "deploy/") || strings.Contains(rival.text(), "bob") {
		t.Fatalf("a node's death has passed the lock or the office on: %q, %q", waiter.text(), rival.text())
	}
	holder.kill()
	waiter.await("deploy/")
	must(t, leader.cmd.Process.Signal(os.Interrupt))
	rival.await("bob")
	observer.await("bob")
}

// A kubernetes is the address and the files of an API server.
type kubernetes struct {
	t              *testing.T
	dir, addr, key string
}

func newKubernetes(t *testing.T) kubernetes {
	needPrograms(t, "kube-apiserver", "kubectl")
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	encoded, err := x509.MarshalECPrivateKey(private)
	must(t, err)
	dir := t.TempDir()
	return kubernetes{t, dir, freeAddrs(t).HTTP, save(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))}
}

// serve starts the API server on a store, and waits until it is ready.
func (k kubernetes) serve(store []string, flags ...string) *process {
	host, port, _ := net.SplitHostPort(k.addr)
	server := start(k.t, append([]string{"kube-apiserver", "--etcd-servers=" + strings.Join(store, ","),
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port, "--endpoint-reconciler-type=none", "--cert-dir=" + k.dir,
		"--service-account-key-file=" + k.key, "--service-account-signing-key-file=" + k.key, "--service-account-issuer=https://issuer.example",
		"--service-cluster-ip-range=10.0.0.0/24", "--token-auth-file=" + save(k.t, k.dir, "tokens.csv", "secret,admin,1,system:masters\n")}, flags...)...)
	prints(k.t, "ok", k.kubectl("get", "--raw=/readyz")...)
	return server
}

func (k kubernetes) kubectl(args ...string) []string {
	return slices.Concat([]string{"kubectl", "--server=https://" + k.addr, "--insecure-skip-tls-verify", "--token=secret", "--cache-dir=" + k.dir}, args)
}

func TestKubernetes(t *testing.T) {
	k, c := newKubernetes(t), startCluster(t)
	k.serve(c.addrs("http://"), "--etcd-compaction-interval=3s")
	kubectl := k.kubectl
	prints(t, "created", kubectl("create", "configmap", "settings", "--from-literal=state=new")...)
	watcher := start(t, kubectl("get", "configmaps", "--watch", "--output=jsonpath={.data.state};")...)
	watcher.await("new;")

	c.killEach(func(dead *localcluster.Node) {
		state := fmt.Sprint("without-", dead.ID)
		prints(t, "patched", kubectl("patch", "configmap", "settings", "--patch", fmt.Sprintf(`{"data":{"state":%q}}`, state))...)
		watcher.await(state + ";")
		prints(t, "created", kubectl("create", "secret", "generic", state, "--from-literal=a=b")...)
	})
	prints(t, "secret/without-1\nsecret/without-2\nsecret/without-3", kubectl("get", "secrets", "--chunk-size=1", "--output=name")...)
	prints(t, "deleted", kubectl("delete", "secrets", "--all")...)
	prints(t, "ok", kubectl("get", "--raw=/readyz")...)
}

func TestCoreDNS(t *testing.T) {
	needPrograms(t, "coredns")
	t.Parallel()
	c, addr := startCluster(t), freeAddrs(t).Gossip
	host, port, _ := net.SplitHostPort(addr)
	corefile := fmt.Sprintf("example.test:%s {\n bind %s\n etcd {\n  path /skydns\n  endpoint %s\n }\n}\n", port, host, strings.Join(c.addrs("http://"), " "))
	start(t, "coredns", "-conf", save(t, t.TempDir(), "Corefile", corefile))
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
	c.killEach(func(dead *localcluster.Node) {
		want := fmt.Sprint("192.0.2.", dead.ID)
		_, err := connect(t, c.Without(dead)[0].Etcd).Put(bounded(t), "/skydns/test/example/web", fmt.Sprintf(`{"host":%q}`, want))
		must(t, err)
		eventually(t, func() error {
			got, err := resolver.LookupIP(t.Context(), "ip4", "web.example.test.")
			if err == nil && got[0].String() != want {
				return fmt.Errorf("the name stands for %v, want %s", got, want)
			}
			return err
		})
	})
}

// debianPython is the one that has Debian's modules.
const debianPython = "/usr/bin/python3"

// The client knows one node. Another dies once it has taken its lock.
const pythonProgram = `
import sys, etcd3
host, port = sys.argv[1].split(":")
c = etcd3.client(host, int(port))
lease = c.lease(60)
c.put("app/leased", "1", lease)
events, cancel = c.watch_prefix("app/signal")
with c.lock("job", ttl=60) as lock:
    print("locked", flush=True)
    assert next(events).value == b"killed"
    assert lock.is_acquired() and not c.lock("job").acquire(timeout=0)
    assert lease.refresh()[0].TTL == 60 and lease.keys == [b"app/leased"]
    assert c.replace("app/leased", "1", "2") and not c.replace("app/leased", "1", "3")
assert [value for value, _ in c.get_prefix("app/", sort_order="descend")] == [b"killed", b"2"]
assert c.status().leader and len(list(c.members)) == 3
print("done")
`

func TestPython(t *testing.T) {
	_, err := output(t, debianPython, "-c", "import etcd3")
	need(t, err)
	t.Parallel()
	c := startCluster(t)
	program := start(t, debianPython, "-c", pythonProgram, c.Node(1).Etcd)
	program.await("locked")
	c.Node(3).Kill()
	_, err = connect(t, c.Node(2).Etcd).Put(bounded(t), "app/signal", "killed")
	must(t, err)
	program.await("done")
}
