//go:build linux

package faulttest

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// waitLog waits until a node's present run has logged these words.
func (c *cluster) waitLog(n *node, words string) {
	c.t.Helper()
	eventually(c.t, func() error {
		if !strings.Contains(n.Log(), words) {
			return fmt.Errorf("node %d has not logged %q", n.ID, words)
		}
		return nil
	}, n)
}

func TestCopyOfRunningNodeIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	members, original := c.Nodes, c.Node(2)
	copied := c.add()
	must(t, original.Stop())
	copied.ID = original.ID
	must(t, os.CopyFS(copied.DataDir, os.DirFS(original.DataDir)))
	c.start(original)
	c.waitView(members...)
	c.put(original, "key", "later than the copy")

	c.start(copied)
	c.checkRefusal(copied, "duplicate node.id 2", "copy")
	c.waitView(members...)
	c.checkValue(original, "key", "later than the copy")
}

func TestClustersStayApartWhenOneTakesTheOthersPorts(t *testing.T) {
	t.Parallel()
	for name, wiped := range map[string]bool{"with its data": false, "with an empty directory": true} {
		t.Run(name, func(t *testing.T) {
			a, b := startCluster(t, 3, nil), startCluster(t, 3, nil)
			ours := a.waitView(a.Nodes...).ClusterID
			a3, b3 := a.Node(3), b.Node(3)
			must(t, b3.Stop())
			if wiped {
				must(t, os.RemoveAll(b3.DataDir))
			}
			a3.Kill()
			b3.Addrs = a3.Addrs
			b.start(b3)
			theirs := b.waitView(b.Nodes...).ClusterID
			a.waitLog(a.Node(1), "belongs to cluster "+theirs)
			a.waitView(a.Without(a3)...)

			endpoints := strings.Join([]string{b3.HTTP, a.Node(1).HTTP, a.Node(2).HTTP}, ",")
			out, err := execute("", program(t), "status", "--endpoints", endpoints)
			out += fmt.Sprint(err)
			if err == nil || !strings.Contains(out, "Cluster "+ours+" is serving with 2 of 3") {
				t.Errorf("status does not report cluster %s as unhealthy:\n%s", ours, out)
			}
			for _, n := range b.Without(b3) {
				if strings.Contains(out, n.HTTP) || strings.Contains(n.Log(), ours) {
					t.Errorf("node %d of the other cluster has met this one:\n%s", n.ID, out)
				}
			}

			out, err = execute("", program(t), "verify", "--endpoints", endpoints)
			if err == nil || !strings.Contains(out+err.Error(), b3.HTTP+" belongs to another cluster, "+theirs) {
				t.Errorf("verify does not name the stranger:\n%s", out)
			}

			must(t, b3.Stop())
			a.start(a3)
			a.waitView(a.Nodes...)
		})
	}
}

func TestLogTellsOfTheMajorityAndTheRoster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	first := c.Node(1)
	c.Node(2).Kill()
	c.Node(3).Kill()
	c.waitLog(first, "the majority is lost")
	c.start(c.Without(first)...)
	c.waitView(c.Nodes...)

	c.start(c.add())
	for _, step := range [][2]string{{"add", "node 4 has joined the roster"}, {"remove", "node 4 has left the roster"}} {
		eventually(t, func() error {
			_, err := c.command(first, "member", step[0], "4")
			return err
		})
		c.waitLog(first, step[1])
	}
	log := first.Log()
	if lost := strings.Count(log, "the majority is lost"); lost != 1 || strings.Count(log, "the majority is back") != lost {
		t.Errorf("want one line for the loss and one for its end:\n%s", log)
	}
}
