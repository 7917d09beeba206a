package compat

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

// secondRelease speaks peer protocol 2, stores format 2, and knows only the old rules.
const secondRelease = "0b1fcbc"

// A mixture is three voters and two followers, each of the second release or of this tree.
// Upgraded voters take up the new rules as soon as no old follower is linked with them, so
// the second follower stays old and running while the first is away.
type mixture struct {
	*localcluster.Cluster
	t                 testing.TB
	ctx               context.Context
	released, present string
}

func startMixture(t testing.TB, settings localcluster.Settings) *mixture {
	m := &mixture{t: t}
	m.released, m.present = buildBoth(t, secondRelease)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	cluster, err := localcluster.Start(ctx, localcluster.Config{Binary: m.released, Dir: t.TempDir(), Size: 3, Settings: settings})
	must(t, err)
	t.Cleanup(cluster.Close)
	m.Cluster, m.ctx = cluster, ctx
	for range 2 {
		follower, err := cluster.Add()
		must(t, err)
		follower.Settings["node.role"] = "follower"
	}
	must(t, cluster.Start(ctx))
	return m
}

// restart waits, as the manual does, until the node serves and all voters are members.
func (m *mixture) restart(n *localcluster.Node, binary string) {
	m.Config.Binary = binary
	must(m.t, n.Stop())
	must(m.t, m.Start(m.ctx))
	_, err := localcluster.WaitView(m.ctx, m.Nodes[:3]...)
	must(m.t, err)
}

// exercise has every node take writes that all must decide, and compares the results.
func (m *mixture) exercise() {
	for _, n := range m.Nodes {
		send(m.t, "PUT", fmt.Sprintf("%s/v1/kv/range/%d?ttl=1h", n.URL(), n.ID), "v", "")
		send(m.t, "POST", n.URL()+"/v1/txn", `{"then":[{"op":"delete","prefix":"range/"},{"op":"add","key":"rounds","by":1}]}`, "")
		send(m.t, "POST", n.URL()+"/v1/kv/once?add=1", "", "only once")
		expect(m.t, "the counter of a repeated write", send(m.t, "GET", n.URL()+"/v1/kv/once", "", ""), "1")
	}
	last, err := connect(m.t, m.Node(1).URL()).Put(m.ctx, "last", nil)
	must(m.t, err)
	var digests []string
	for _, n := range m.Nodes {
		digest, err := n.Digest(m.ctx, uint64(last))
		must(m.t, err)
		digests = append(digests, digest)
	}
	expect(m.t, "the number of different digests", len(slices.Compact(digests)), 1)
}

func (m *mixture) awaitRules(want int) {
	must(m.t, localcluster.Poll(m.ctx, m.Nodes, func() error {
		for _, n := range m.Nodes {
			if s, err := n.Status(m.ctx); err != nil || s.Rules != want {
				return fmt.Errorf("node %d has rules %d (%w)", n.ID, s.Rules, err)
			}
		}
		return nil
	}))
}

func (m *mixture) awaitProblem(n *localcluster.Node, text string) {
	must(m.t, localcluster.Poll(m.ctx, m.Nodes, func() error {
		if s, err := n.Status(m.ctx); err != nil || !strings.Contains(fmt.Sprint(s.Problems), text) {
			return fmt.Errorf("node %d does not say %q: %v (%w)", n.ID, text, s.Problems, err)
		}
		return nil
	}))
}

func TestTheSecondReleaseUpgradesWithNoFailedCall(t *testing.T) {
	m := startMixture(t, nil)
	follower := m.Node(4)
	m.exercise()
	load := startTally(t, m.Endpoints())
	for _, n := range m.Nodes[:3] {
		m.restart(n, m.present)
		m.exercise()
	}

	// An old node that comes back empty is given a snapshot or a history that it can read.
	must(t, follower.Stop())
	must(t, os.RemoveAll(follower.DataDir))
	m.Config.Binary = m.released
	must(t, m.Start(m.ctx))
	m.exercise()

	for _, n := range m.Nodes[3:] {
		m.restart(n, m.present)
	}
	m.awaitRules(3)
	m.exercise()
	load.pauses()
	must(t, load.err)
	expect(t, "the counter", send(t, "GET", follower.URL()+"/v1/kv/counter", "", ""), strconv.Itoa(len(load.acknowledged)))

	must(t, follower.Stop())
	m.Config.Binary = m.released
	must(t, follower.Start())
	if err := follower.Wait(); err == nil || !strings.Contains(follower.Log(), "written by a newer Latchkey") {
		t.Errorf("the second release does not refuse the new directory by name: %v\n%s", err, follower.Log())
	}
	must(t, os.RemoveAll(follower.DataDir))
	must(t, follower.Start())
	m.awaitProblem(follower, "upgrade this node")
	m.awaitProblem(m.Node(1), "upgrade it")
}
