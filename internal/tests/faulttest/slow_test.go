//go:build linux

package faulttest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/shaper"
)

func startShapedCluster(t *testing.T, usual shaper.Shape) (*cluster, *shaper.Network) {
	t.Helper()
	c := layOut(t, 3, nil)
	links, err := shaper.Attach(c.Nodes, usual)
	must(t, err)
	t.Cleanup(links.Close)
	c.start(c.Nodes...)
	c.waitView(c.Nodes...)
	return c, links
}

func TestASlowNodeIsNamedLeftOutAndTakenBack(t *testing.T) {
	t.Parallel()
	shaped := func(s shaper.Shape) func(*shaper.Network, *node) func() error {
		return func(links *shaper.Network, victim *node) func() error {
			links.Around(victim, s)
			return func() error {
				links.Heal()
				return nil
			}
		}
	}
	for i, test := range []struct {
		name string
		slow func(*shaper.Network, *node) (heal func() error)
	}{
		{"far", shaped(shaper.Shape{Delay: 60 * time.Millisecond})},
		{"thin", shaped(shaper.Shape{BitsPerSecond: 100_000})},
		{"stuttering", func(_ *shaper.Network, victim *node) func() error {
			return shaper.Stutter(victim, 600*time.Millisecond)
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			c, links := startShapedCluster(t, shaper.Shape{})
			l, victim := startLoad(c, newRegisters(), new(fence), new(expiries), new(counter)), c.Nodes[i]
			heal := test.slow(links, victim)
			defer func() { _ = heal() }() // The test itself calls it too, unless it fails first.
			coordinator := c.Node(c.waitView(c.Without(victim)...).Coordinator)
			eventually(t, func() error { return namesLaggard(t, coordinator, victim) }, c.Nodes...)
			l.waitProgress("put", "swap", "fenced write")

			must(t, heal())
			c.waitView(c.Nodes...)
			l.finish()
			c.checkIdentical(c.Nodes...)
		})
	}
}

// namesLaggard looks at a node's status, its log and its metrics.
func namesLaggard(t *testing.T, n, laggard *node) error {
	s, err := n.Status(t.Context())
	if err != nil {
		return err
	}
	sentence := fmt.Sprintf("node %d is kept out of the view", laggard.ID)
	for _, place := range []struct{ name, text, want string }{
		{"status", fmt.Sprint(s.Problems), sentence},
		{"log", n.Log(), sentence},
		{"metrics", request{method: "GET", path: "/metrics"}.send(n).body, fmt.Sprintf(`latchkey_laggard{peer="%d",reason=`, laggard.ID)},
	} {
		if !strings.Contains(place.text, place.want) {
			return fmt.Errorf("%q is not in the %s of node %d", place.want, place.name, n.ID)
		}
	}
	return nil
}

func TestAClusterWithHalfASecondsRoundTripServes(t *testing.T) {
	t.Parallel()
	c, _ := startShapedCluster(t, shaper.Shape{Delay: 250 * time.Millisecond})
	c.put(c.Node(1), "brief?ttl=1s", "v")
	c.Node(3).Kill()
	c.put(c.Node(1), "k", "v")
	c.checkValue(c.Node(2), "k", "v")
	eventually(t, func() error {
		if a := (request{method: "GET", path: "/v1/kv/brief"}).send(c.Node(2)); a.status != 404 {
			return fmt.Errorf("a key outlives its TTL: %v", a)
		}
		return nil
	}, c.Node(1), c.Node(2))
}
