//go:build linux

package faulttest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// patience bounds every wait. It is for a machine that is far too busy, and says
// nothing of how long anything should take.
const patience = time.Minute

type (
	node     = localcluster.Node
	settings = localcluster.Settings
	status   = localcluster.Status
)

// A cluster fails its test when an operation on it fails.
type cluster struct {
	*localcluster.Cluster
	t testing.TB
	// net is nil if the nodes are on loopback.
	net *network
}

// layOut returns a cluster whose nodes have not started.
func layOut(t testing.TB, size int, config settings) *cluster {
	t.Helper()
	local, err := localcluster.New(localcluster.Config{Binary: program(t), Dir: t.TempDir(), Size: size, Settings: config})
	must(t, err)
	c := &cluster{Cluster: local, t: t}
	t.Cleanup(func() {
		local.Close()
		if t.Failed() {
			c.showLogs()
		}
	})
	return c
}

func startCluster(t testing.TB, size int, config settings) *cluster {
	t.Helper()
	c := layOut(t, size, config)
	c.start(c.Nodes...)
	c.waitView(c.Nodes...)
	return c
}

// startNetworkedCluster falls back on loopback where no network can be built, so
// that the faults which need none are still tried.
func startNetworkedCluster(t testing.TB, config settings) *cluster {
	t.Helper()
	c := layOut(t, 3, config)
	if noNetwork() == nil {
		c.net = newNetwork(t, c.Nodes)
	}
	c.start(c.Nodes...)
	c.waitView(c.Nodes...)
	return c
}

func (c *cluster) showLogs() {
	const lastLines = 30
	for _, n := range c.Nodes {
		log, _ := os.ReadFile(n.LogFile) // A node that never started has none.
		lines := strings.SplitAfter(string(log), "\n")
		c.t.Logf("the log of node %d ends:\n%s", n.ID, strings.Join(lines[max(len(lines)-lastLines, 0):], ""))
	}
}

func (c *cluster) start(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		must(c.t, n.Start())
	}
}

// add lays out one more node.
func (c *cluster) add() *node {
	c.t.Helper()
	n, err := c.Add()
	must(c.t, err)
	return n
}

// eventually waits for check to pass. The nodes must keep running meanwhile.
func eventually(t testing.TB, check func() error, nodes ...*node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, localcluster.Poll(ctx, nodes, check))
}

// waitView waits until these nodes, and no others, serve in one view.
func (c *cluster) waitView(nodes ...*node) (view status) {
	c.t.Helper()
	eventually(c.t, func() (err error) {
		view, err = localcluster.SharedView(c.t.Context(), nodes...)
		return err
	}, nodes...)
	return view
}

// waitComplaint waits until a node is out of service and its status says why.
func (c *cluster) waitComplaint(n *node, words string) {
	c.t.Helper()
	eventually(c.t, func() error {
		s, err := n.Status(c.t.Context())
		if err == nil && (s.Ready || !strings.Contains(fmt.Sprint(s.Reason, s.Problems), words)) {
			return fmt.Errorf("node %d does not complain of %q: ready %v, reason %q, problems %q", n.ID, words, s.Ready, s.Reason, s.Problems)
		}
		return err
	}, n)
}

// checkIdentical compares the nodes' digests just after one more write.
func (c *cluster) checkIdentical(nodes ...*node) {
	c.t.Helper()
	revision := c.put(nodes[0], "last", "write").revision()
	digests := make([]string, len(nodes))
	for i, n := range nodes {
		eventually(c.t, func() (err error) {
			digests[i], err = n.Digest(c.t.Context(), revision)
			return err
		}, n)
	}
	if digests[0] == "" || len(slices.Compact(slices.Clone(digests))) > 1 {
		c.t.Errorf("the replicas differ at revision %d: their digests are %q", revision, digests)
	}
}

// metric returns the sum of a metric's samples on one node.
func (c *cluster) metric(n *node, name string) (sum float64) {
	c.t.Helper()
	found := false
	for line := range strings.Lines(request{method: "GET", path: "/metrics"}.send(n).body) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			must(c.t, err)
			sum, found = sum+value, true
		}
	}
	if !found {
		c.t.Fatalf("node %d has no metric %s", n.ID, name)
	}
	return sum
}

// command runs a client command of the binary against one node.
func (c *cluster) command(n *node, args ...string) (string, error) {
	return execute("", slices.Concat([]string{program(c.t)}, args, []string{"--endpoints", n.HTTP})...)
}

func (c *cluster) put(n *node, key, value string) answer {
	c.t.Helper()
	a := request{method: "PUT", path: "/v1/kv/" + key, body: value}.settle(n)
	if !a.ok() {
		c.t.Fatalf("put %s on node %d: %v", key, n.ID, a)
	}
	return a
}

func (c *cluster) checkValue(n *node, key, want string) {
	c.t.Helper()
	if a := (request{method: "GET", path: "/v1/kv/" + key}).settle(n); !a.ok() || a.body != want {
		c.t.Errorf("node %d has %s = %.200v, want %.200q", n.ID, key, a, want)
	}
}
