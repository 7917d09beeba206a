//go:build linux

package faulttest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// waitRoster waits until these nodes are both the view and the roster.
func (c *cluster) waitRoster(nodes ...*node) {
	c.t.Helper()
	eventually(c.t, func() error {
		view, err := localcluster.SharedView(c.t.Context(), nodes...)
		if err == nil && !slices.Equal(view.Roster, view.Members) {
			return fmt.Errorf("the roster is %v, not %v", view.Roster, view.Members)
		}
		return err
	}, nodes...)
}

// changeMember runs `latchkey member VERB ID` once, against node 1.
func (c *cluster) changeMember(verb string, n *node) {
	c.t.Helper()
	_, err := c.command(c.Node(1), "member", verb, strconv.Itoa(n.ID))
	must(c.t, err)
}

// writers writes to every node with no second try, so any failure shows.
type writers struct{}

func (writers) start(l *load) {
	for _, n := range l.targets {
		l.work(fmt.Sprintf("node %d write", n.ID), pace/5, func() bool {
			req := request{method: "POST", path: "/v1/kv/hot?add=1"}
			a := req.send(n)
			if !a.ok() {
				l.unexpected(req, a)
			}
			return a.ok()
		})
	}
}

func (writers) check(l *load) {
	var sum int64
	for _, n := range l.targets {
		sum += l.progress[fmt.Sprintf("node %d write", n.ID)].Load()
	}
	l.checkValue(l.anyNode(), "hot", fmt.Sprint(sum))
}

func TestSavingTheConfigSwitchesStrategyUnderLoad(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	l := startLoad(c, writers{}, newRegisters())
	strategies := lockmgr.Names()
	slices.Reverse(strategies) // The first must not be the one that runs.
	for i, strategy := range strategies {
		for _, n := range c.Nodes {
			n.Settings["lock.strategy"] = strategy
			save := []func(string) error{n.Settings.Save, n.Settings.Replace}[i%2]
			must(t, save(n.ConfigFile))
		}
		eventually(c.t, func() error {
			view, err := localcluster.SharedView(t.Context(), c.Nodes...)
			if err == nil && view.Strategy != strategy {
				return fmt.Errorf("the cluster runs %s, not %s", view.Strategy, strategy)
			}
			return err
		}, c.Nodes...)
		l.waitProgress()
	}
	l.finish()
	c.checkIdentical(c.Nodes...)
}

func TestGrowAndShrinkUnderLoad(t *testing.T) {
	t.Parallel()
	c := layOut(t, 1, nil)
	founder := c.Node(1)
	founder.Join = []string{founder.Gossip}
	for range 4 {
		c.add()
	}
	c.start(founder)
	c.waitRoster(founder)
	l := startLoad(c, new(counter), new(watchers))

	// A founder must name another node before its cluster may grow.
	must(t, founder.Stop())
	founder.Join = nil
	c.start(founder)
	for size := 2; size <= len(c.Nodes); size++ {
		newcomer := c.Node(size)
		c.start(newcomer)
		c.waitComplaint(newcomer, "not on the roster")
		c.changeMember("add", newcomer)
		c.waitRoster(c.Nodes[:size]...)
		l.waitProgress()
	}
	c.checkIdentical(c.Nodes...)

	for size := len(c.Nodes); size > 1; size-- {
		c.changeMember("remove", c.Node(size))
		c.waitRoster(c.Nodes[:size-1]...)
		must(t, c.Node(size).Stop())
		l.waitProgress()
	}
	l.finish()
}

func TestWipedNodeHealsByItself(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	l := startLoad(c, new(counter), newRegisters())
	for _, n := range c.Nodes { // In the end, no first copy of the data is left.
		n.Kill()
		must(t, os.RemoveAll(n.DataDir))
		c.start(n)
		c.waitRoster(c.Nodes...)
		l.waitProgress()
	}
	l.finish()
	c.checkIdentical(c.Nodes...)
}

func TestWipedNodeHasNoVote(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	behind, wiped, keeper := c.Node(1), c.Node(2), c.Node(3)
	must(t, behind.Stop())
	c.put(keeper, "key", "on two disks")
	must(t, c.Stop())
	must(t, os.RemoveAll(wiped.DataDir))

	c.start(behind, wiped)
	c.waitComplaint(behind, "lost their data directories")
	if a := (request{method: "GET", path: "/v1/kv/key"}).send(behind); a.status != http.StatusServiceUnavailable {
		t.Errorf("two nodes that lack an acknowledged write answer %v", a)
	}
	c.start(keeper)
	c.waitRoster(c.Nodes...)
	c.checkValue(wiped, "key", "on two disks")
}

func TestNodeAtNewAddressHealsByItself(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	mover := c.Node(3)
	l := startLoadOn(c, c.Without(mover), new(counter))
	mover.Kill()
	var err error
	mover.Addrs, err = localcluster.FreeAddrs()
	must(t, err)
	c.start(mover)
	c.waitRoster(c.Nodes...)
	l.finish()
	c.checkIdentical(c.Nodes...)
}

func TestRemovedNodeStaysOut(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	l := startLoad(c, new(counter))
	removed := c.Node(3)
	c.changeMember("remove", removed)
	c.waitComplaint(removed, "removed")

	removed.Kill()
	c.start(removed)
	c.waitComplaint(removed, "removed")
	if a := (request{method: "PUT", path: "/v1/kv/key"}).send(removed); a.status != http.StatusServiceUnavailable {
		t.Errorf("the removed node answers a write with %v", a)
	}
	c.waitRoster(c.Without(removed)...)
	l.finish()
}

func TestUnsafeRemovalIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	c.Node(3).Kill()
	c.waitView(c.Node(1), c.Node(2))
	if a := (request{method: "DELETE", path: "/v1/members/2"}).send(c.Node(1)); a.json().Code != "membership_refused" {
		t.Errorf("removing one of the two nodes that are up: %v", a)
	}
	c.put(c.Node(1), "still", "serving")
}

func TestNodeFarBehindCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, settings{"storage.history": "256KiB", "storage.history_age": "0s"})
	l := startLoad(c, new(counter), newRegisters())
	laggard := c.Node(3)
	laggard.Kill()
	left := c.waitView(c.Without(laggard)...).Revision

	large, keys := strings.Repeat("x", 64<<10), 0
	eventually(c.t, func() error {
		keys++
		c.put(c.Node(1), fmt.Sprint("large/", keys), large)
		for _, n := range c.Without(laggard) {
			watch := request{method: "GET", path: fmt.Sprint("/v1/watch?key=none&after=", left), timeout: readTimeout}
			if watch.send(n).status != http.StatusGone {
				return fmt.Errorf("node %d still has the history after revision %d", n.ID, left)
			}
		}
		return nil
	})

	c.start(laggard)
	c.waitView(c.Nodes...)
	if !strings.Contains(laggard.Log(), "copied a snapshot") {
		t.Error("the node has caught up without a snapshot")
	}
	laggard.Kill() // The snapshot must be durable too.
	c.start(laggard)
	c.waitView(c.Nodes...)
	l.finish()
	c.checkValue(laggard, fmt.Sprint("large/", keys), large)
	c.checkIdentical(c.Nodes...)
}

func TestSecretIsRotatedByRollingRestarts(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, settings{"cluster.secrets": []string{oldSecret}})
	l := startLoad(c, new(counter), new(watchers))
	for _, secrets := range [][]string{{oldSecret, newSecret}, {newSecret, oldSecret}, {newSecret}} {
		for _, n := range c.Nodes {
			must(t, n.Stop())
			n.Settings["cluster.secrets"] = secrets
			c.start(n)
			c.waitView(c.Nodes...)
			l.waitProgress()
		}
	}
	l.finish()
	c.checkIdentical(c.Nodes...)
}

func TestBackupUnderLoadFoundsNewCluster(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 3, nil)
	increments := new(counter)
	l := startLoad(old, increments, bank{})
	file := filepath.Join(t.TempDir(), "backup")
	before := len(increments.sums.snapshot())
	_, err := old.command(old.Node(2), "backup", file)
	must(t, err)
	l.finish()
	acquire := request{method: "POST", path: "/v1/locks/after-the-backup"}
	oldToken, oldID := acquire.settle(old.Nodes...).json().Token, old.waitView(old.Nodes...).ClusterID
	must(t, old.Stop())

	c := layOut(t, 3, nil)
	mustExecute(t, "", program(t), "restore", file, "--data-dir", c.Node(1).DataDir)
	c.start(c.Nodes...)
	if id := c.waitView(c.Nodes...).ClusterID; id == oldID {
		t.Errorf("the restored cluster has the old id, %s", id)
	}
	c.checkIdentical(c.Nodes...)

	restored, err := strconv.Atoi(request{method: "GET", path: "/v1/kv/counter"}.settle(c.Node(3)).body)
	if after := len(increments.sums.entries); err != nil || restored < before || restored > after {
		t.Errorf("the restored counter is %d (%v); it was %d before the backup and %d after", restored, err, before, after)
	}
	bank{}.check(startLoad(c))
	if token := acquire.settle(c.Nodes...).json().Token; oldToken == 0 || token <= oldToken {
		t.Errorf("the new cluster gives token %d, after the old one gave %d", token, oldToken)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for event, err := range c.connect(c.Nodes...).WatchPrefix(ctx, "", client.After(client.Revision(oldToken))) {
		if !errors.Is(err, client.ErrHistoryGone) {
			t.Fatalf("a watcher of the old cluster gets %v, %v", event, err)
		}
	}
}
