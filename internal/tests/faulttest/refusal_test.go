//go:build linux

package faulttest

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"strings"
	"testing"
)

const (
	oldSecret = "the first secret of the fault tests"
	newSecret = "the second secret of the fault tests"
)

// checkRefusal waits for a node to fail by itself, with a plain message that has
// all of the words.
func (c *cluster) checkRefusal(n *node, words ...string) {
	c.t.Helper()
	eventually(c.t, func() error {
		if n.Running() {
			return fmt.Errorf("node %d runs on", n.ID)
		}
		return nil
	})
	err := n.Wait()
	if err == nil || n.Killed() || strings.Contains(n.Log(), "goroutine ") {
		c.t.Fatalf("node %d did not refuse in good order: %v", n.ID, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			c.t.Errorf("the refusal lacks %q: %v", word, err)
		}
	}
}

func TestSecondProcessOnDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	first, second := c.Node(1), c.add()
	c.put(first, "key", "kept")
	second.ID, second.DataDir = first.ID, first.DataDir
	c.start(second)
	c.checkRefusal(second, first.DataDir, "in use")
	c.checkValue(first, "key", "kept")
}

func TestPortInUseIsRefused(t *testing.T) {
	t.Parallel()
	c := layOut(t, 1, nil)
	n := c.Node(1)
	for key, addr := range map[string]string{"http.listen": n.HTTP, "peer.listen": n.Peer, "gossip.listen": n.Gossip} {
		squatter, err := net.Listen("tcp", addr)
		must(t, err)
		c.start(n)
		c.checkRefusal(n, key, addr, "in use")
		must(t, squatter.Close())
	}
	c.start(n) // The failed starts have left nothing in the way.
	c.waitView(n)
}

func TestDuplicateIDIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	l := startLoad(c, new(counter))
	twin := c.add()
	twin.ID = 2
	c.start(twin)
	c.checkRefusal(twin, "duplicate node.id 2")
	c.waitView(l.targets...)
	l.finish()
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	n := c.Node(1)
	c.put(n, "key", "kept")
	must(t, n.Stop())
	shiftVersion := func(by int) string {
		return rewrite(t, n, "identity", func(data []byte) []byte {
			data = data[:len(data)-crc32.Size]
			data[len("latchkey identity\n")] += byte(by)
			return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
		})
	}
	path := shiftVersion(+1)
	c.start(n)
	c.checkRefusal(n, path, "newer")

	shiftVersion(-1)
	c.start(n)
	c.checkValue(n, "key", "kept")
}

func TestNodeOfAnotherClusterIsRefusedByName(t *testing.T) {
	t.Parallel()
	ours, theirs := startCluster(t, 3, nil), startCluster(t, 3, nil)
	ours.put(ours.Node(1), "owner", "us")
	theirs.put(theirs.Node(1), "owner", "them")
	theirID := theirs.waitView(theirs.Nodes...).ClusterID
	must(t, theirs.Stop())

	// The stranger even takes the place of a member that is away.
	must(t, ours.Node(3).Stop())
	stranger := theirs.Node(3)
	stranger.Join = []string{ours.Node(1).Gossip}
	theirs.start(stranger)
	theirs.waitComplaint(stranger, "belongs to cluster "+ours.waitView(ours.Node(1), ours.Node(2)).ClusterID)
	eventually(ours.t, func() error {
		if !strings.Contains(ours.Node(1).Log(), "belongs to cluster "+theirID) {
			return fmt.Errorf("node 1 has not named cluster %s", theirID)
		}
		return nil
	})

	ours.waitView(ours.Node(1), ours.Node(2))
	ours.checkValue(ours.Node(1), "owner", "us")
	if a := (request{method: "GET", path: "/v1/kv/owner?consistency=stale"}).send(stranger); a.body != "them" {
		t.Errorf("the stranger's data has changed: %v", a)
	}
}

func TestWrongSecretKeepsNodeOut(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, settings{"cluster.secrets": []string{oldSecret}})
	n := c.Node(3)
	must(t, n.Stop())
	c.put(c.Node(1), "private", "news")
	n.Settings["cluster.secrets"] = []string{newSecret}
	c.start(n)
	c.waitComplaint(n, "cluster.secrets")

	c.waitView(c.Without(n)...)
	if a := (request{method: "GET", path: "/v1/kv/private?consistency=stale"}).send(n); a.status != http.StatusNotFound {
		t.Errorf("the node with the wrong secret answers %v", a)
	}
	for _, n := range c.Nodes {
		if strings.Contains(n.Log(), oldSecret) || strings.Contains(n.Log(), newSecret) {
			t.Errorf("node %d has logged a secret", n.ID)
		}
	}
}
