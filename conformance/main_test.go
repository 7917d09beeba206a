//go:build linux

package conformance

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	// The test cache must know that these tests depend on all of the binary.
	_ "github.com/latchkey-kv/latchkey/internal/cli"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

const patience = time.Minute

var buildDir string

func TestMain(m *testing.M) {
	var err error
	buildDir, err = os.MkdirTemp("", "conformance")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "-C", "..", "build", "-o", buildDir, "./cmd/latchkey").CombinedOutput()
})

var must = testkit.Must

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually waits until check passes.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	must(t, localcluster.Poll(bounded(t), nil, check))
}

// A cluster is three real nodes that serve etcd's API.
type cluster struct {
	*localcluster.Cluster
	t testing.TB
}

func layOut(t testing.TB, settings localcluster.Settings) cluster {
	t.Helper()
	if out, err := build(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	c, err := localcluster.New(localcluster.Config{Binary: filepath.Join(buildDir, "latchkey"), Dir: t.TempDir(), Size: 3, Etcd: true, Settings: settings})
	must(t, err)
	t.Cleanup(c.Close)
	return cluster{c, t}
}

func startCluster(t testing.TB) cluster {
	t.Helper()
	c := layOut(t, nil)
	must(t, c.Start(bounded(t)))
	return c
}

func (c cluster) withFollower() cluster {
	c.t.Helper()
	n, err := c.Add()
	must(c.t, err)
	n.Settings["node.role"] = "follower"
	must(c.t, c.Start(bounded(c.t)))
	return c
}

func (c cluster) addrs(scheme string) (addrs []string) {
	for _, n := range c.Nodes {
		addrs = append(addrs, scheme+n.Etcd)
	}
	return addrs
}

// killEach kills every node in turn, so that a client loses whichever it uses. It calls
// meanwhile while each is dead.
func (c cluster) killEach(meanwhile func(dead *localcluster.Node)) {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.Kill()
		meanwhile(n)
		must(c.t, n.Start())
		must(c.t, localcluster.WaitReady(bounded(c.t), c.Nodes...))
	}
}

func connect(t testing.TB, endpoints ...string) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func freeAddrs(t testing.TB) localcluster.Addrs {
	t.Helper()
	return localcluster.Addrs{HTTP: testcluster.FreeAddr(t), Peer: testcluster.FreeAddr(t), Gossip: testcluster.FreeAddr(t), Etcd: testcluster.FreeAddr(t)}
}

const appToken = "the-token-of-the-app"

// startGuardedCluster has one token, named app.
func startGuardedCluster(t testing.TB) cluster {
	t.Helper()
	c := layOut(t, localcluster.Settings{"auth.tokens": []map[string]string{{"name": "app", "token": appToken}}})
	must(t, c.Start(bounded(t)))
	return c
}
