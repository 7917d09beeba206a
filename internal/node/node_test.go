package node

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

func startNode(t testing.TB, id cluster.NodeID, dir string, join ...string) *Node {
	t.Helper()
	n, err := Start(Config{
		ID: id, DataDir: dir, PeerListen: "127.0.0.1:0", GossipListen: "127.0.0.1:0", HTTPAddr: "127.0.0.1:1", Size: 3, Join: join,
		Settings:   cluster.Settings{Strategy: "central", ReadLease: 250 * time.Millisecond},
		QuotaBytes: 1 << 30, HistoryBytes: 1 << 20,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", id), Metrics: prometheus.NewRegistry(),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return n
}

func TestWritesSurviveTheCoordinatorLeavingAndComingBack(t *testing.T) {
	nodes, dir := []*Node{startNode(t, 1, t.TempDir())}, t.TempDir()
	_, seed := nodes[0].Addrs()
	nodes = append(nodes, startNode(t, 2, t.TempDir(), seed), startNode(t, 3, dir, seed))
	count := 0
	addThroughEach := func(nodes []*Node) {
		t.Helper()
		for _, n := range nodes {
			add, done := &command.Single{Op: command.Op{Kind: command.Add, Key: "n", By: 1}}, make(chan error, 1)
			n.Submit(&replica.Write{Write: command.Write{Command: add}, Done: func(_ command.Answer, err error) { done <- err }})
			if err := <-done; err != nil {
				t.Fatal(err)
			}
			count++
			for _, reader := range nodes {
				if err := reader.Sync(replica.Named("n"), ReadLease); err != nil {
					t.Fatal(err)
				}
				if r, _, err := reader.Store().Get(kv.Data.Key("n")); err != nil || string(r.Value) != fmt.Sprint(count) {
					t.Fatalf("node %d reads %q, %v; want %d", reader.self.ID, r.Value, err, count)
				}
			}
		}
	}
	addThroughEach(nodes)
	if err := nodes[2].Close(); err != nil {
		t.Fatal(err)
	}
	addThroughEach(nodes[:2])
	nodes[2] = startNode(t, 3, dir, seed)
	addThroughEach(nodes)
}
