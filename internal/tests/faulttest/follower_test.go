//go:build linux

package faulttest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// addFollower lays out a node that never votes.
func (c *cluster) addFollower() *node {
	n := c.add()
	n.Settings["node.role"] = "follower"
	return n
}

// waitFollowing waits until a node serves from outside the view, and returns its source.
func (c *cluster) waitFollowing(n *node) *node {
	c.t.Helper()
	var s status
	eventually(c.t, func() (err error) {
		s, err = n.Status(c.t.Context())
		if err == nil && (s.Source == 0 || request{method: "GET", path: "/readyz"}.send(n).status != http.StatusOK) {
			return fmt.Errorf("node %d does not follow: %s", n.ID, s.Reason)
		}
		return err
	}, n)
	return c.Node(s.Source)
}

func TestFollowersKeepEveryGuarantee(t *testing.T) {
	t.Parallel()
	c := layOut(t, 3, settings{"cluster.secrets": []string{oldSecret}})
	voters := slices.Clone(c.Nodes)
	follower, other := c.addFollower(), c.addFollower()
	c.start(c.Nodes...)
	c.waitRoster(voters...)
	c.waitFollowing(other)
	l := startLoadOn(c, []*node{follower, other, c.Node(1)}, newRegisters(), new(fence), new(expiries), bank{}, new(counter), new(watchers))

	for _, f := range []fault{cleanStop, kill, freeze} {
		source := c.waitFollowing(follower)
		heal := f.inject(c, source)
		c.waitView(slices.DeleteFunc(slices.Clone(voters), func(n *node) bool { return n == source })...)
		c.put(follower, "after", f.name)
		heal()
		c.waitRoster(voters...)
		l.waitProgress()
	}
	for _, f := range []fault{kill, freeze} {
		heal := f.inject(c, follower)
		c.put(other, "without", f.name)
		heal()
		c.checkValue(follower, "without", f.name)
	}
	l.finish()
	c.checkIdentical(c.Nodes...)

	for _, command := range [][]string{{"status"}, {"member", "list"}} {
		eventually(t, func() error {
			out, err := c.command(follower, command...)
			if err == nil && strings.Count(out, " follower") < 2 {
				return fmt.Errorf("%v does not show both followers:\n%s", command, out)
			}
			return err
		})
	}
	if _, err := c.command(c.Node(1), "member", "add", fmt.Sprint(follower.ID)); err == nil || !strings.Contains(err.Error(), "node.role") {
		t.Errorf("adding a follower to the roster: %v", err)
	}

	must(t, voters[0].Signal(syscall.SIGKILL))
	must(t, voters[1].Signal(syscall.SIGKILL))
	c.waitComplaint(follower, "reaches no member")
	if a := (request{method: "GET", path: "/v1/kv/without?consistency=stale"}).send(follower); a.body != freeze.name {
		t.Errorf("a stale read without a majority is answered %v", a)
	}
}

func TestWithOneLinkCutAllThreeServe(t *testing.T) {
	t.Parallel()
	lacking(t, noNetwork())
	c := startNetworkedCluster(t, nil)
	l := startLoad(c, writers{}, newRegisters(), new(fence), new(watchers))
	heal := cutLink.inject(c, c.Node(3))
	majority := c.waitMajority(cutLink, c.Node(3))
	for _, n := range c.Nodes {
		if !slices.Contains(majority, n) {
			c.waitFollowing(n)
		}
	}
	l.waitProgress()
	heal()
	c.waitView(c.Nodes...)
	l.finish()
	c.checkIdentical(c.Nodes...)
}

func TestAVoterCannotSlipIntoFollowing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, nil)
	n := c.Node(2)
	must(t, n.Stop())
	n.Settings["node.role"] = "follower"
	c.start(n)
	if err := n.Wait(); err == nil || !strings.Contains(err.Error(), "member remove 2") {
		t.Errorf("it ends with %v", err)
	}
}
