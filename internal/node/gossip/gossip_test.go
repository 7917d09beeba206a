package gossip

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/node/link/names"
	"github.com/latchkey-kv/latchkey/internal/tests/fakedns"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

var must = testkit.Must

// A node is a pool, with the latest that it has heard of each run.
type node struct {
	*Pool
	t     *testing.T
	heard sync.Map // From cluster.Member to Event.
}

// config describes a run. Its secret keeps it apart from other tests, which may
// be given a port that this one has closed.
func config(t *testing.T, id cluster.NodeID, boot cluster.BootID, join ...*node) Config {
	c := Config{
		Self:   cluster.Member{Voter: cluster.Voter{ID: id, Dir: 1 << 63}, Boot: boot},
		Listen: "127.0.0.1:0", PeerAddr: fmt.Sprintf("0.0.0.0:%d", boot), HTTPAddr: "node.test:80",
		Secrets: []string{t.Name()}, Cluster: in(0), Names: names.NewBook(t.Context(), new(fakedns.Resolver)),
	}
	for _, n := range join {
		c.Join = append(c.Join, n.Addr())
	}
	return c
}

func in(id cluster.ID) func() cluster.ID { return func() cluster.ID { return id } }

func start(t *testing.T, c Config) *node {
	n := &node{t: t}
	c.Notify = func(e Event) { n.heard.Store(e.Peer.Member, e) }
	var err error
	n.Pool, err = Listen(c)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	must(t, n.Start())
	return n
}

func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	testkit.Eventually(n.t, what, holds)
}

func (n *node) awaitNews(of *node, kinds ...Kind) {
	n.t.Helper()
	self := of.config.Self
	peer := Peer{Member: self, PeerAddr: fmt.Sprintf("127.0.0.1:%d", self.Boot), HTTPAddr: "node.test:80"}
	n.await(fmt.Sprintf("%v to be %v", self, kinds), func() bool {
		e, _ := n.heard.Load(self)
		return slices.ContainsFunc(kinds, func(kind Kind) bool { return e == Event{kind, peer} })
	})
}

func (n *node) awaitProblem(words string) {
	n.t.Helper()
	n.await("the problem "+words, func() bool { return strings.Contains(strings.Join(n.Problems(), "\n"), words) })
}

func TestJoinFailureAndLeave(t *testing.T) {
	t.Parallel()
	a := start(t, config(t, 1, 1))
	b := start(t, config(t, 2, 2, a))
	c := start(t, config(t, 3, 3, b))
	a.awaitNews(c, Alive)
	c.awaitNews(a, Alive)
	a.await("three peers", func() bool { p := a.Peers(); return len(p) == 3 && p[0].ID == 1 && p[2].ID == 3 })

	must(t, c.Close())
	a.awaitNews(c, Failed)
	b.awaitNews(c, Failed)
	b.Leave()
	a.awaitNews(b, Left)
}

func TestARestartIsFoundAtItsOldAddressOrANewOne(t *testing.T) {
	t.Parallel()
	a := start(t, config(t, 1, 1))
	b := start(t, config(t, 2, 2, a))
	a.awaitNews(b, Alive)
	b.Leave()
	must(t, b.Close())

	inPlace := config(t, 2, 3) // It names nobody, so it has to be recalled.
	inPlace.Listen = b.Addr()
	b = start(t, inPlace)
	a.awaitNews(b, Alive)
	b.awaitNews(a, Alive)
	must(t, b.Close())

	moved := start(t, config(t, 2, 4, a))
	a.awaitNews(moved, Alive)
	a.awaitNews(b, Failed)
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		a, b string
		meet bool
	}{
		{"old new", "old", true}, // The three steps of a rotation.
		{"new old", "old new", true},
		{"new", "new old", true},
		{"one", "other", false},
		{"one", "", false},
		{"", "one", false},
	} {
		t.Run(test.a+"/"+test.b, func(t *testing.T) {
			t.Parallel()
			first := config(t, 1, 1)
			first.Secrets = strings.Fields(test.a)
			a := start(t, first)
			second := config(t, 2, 2, a)
			second.Secrets = strings.Fields(test.b)
			b := start(t, second)
			if test.meet {
				a.awaitNews(b, Alive)
				return
			}
			a.awaitProblem("cluster.secrets do not match")
			b.awaitProblem("cluster.secrets do not match")
			if len(a.Peers())+len(b.Peers()) > 2 {
				t.Error("the nodes met")
			}
		})
	}
}

// deafAddress returns an address that the test holds, and at which nothing answers.
func deafAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestAnUnreachableAdvertiseAddressIsNamed(t *testing.T) {
	t.Parallel()
	a := start(t, config(t, 1, 1))
	wrong := config(t, 2, 2, a)
	wrong.Advertise = deafAddress(t)
	b := start(t, wrong)
	a.awaitProblem("node 2 at " + wrong.Advertise + "; check that it is running and that its gossip.advertise is right")
	b.awaitProblem("gossip.advertise " + wrong.Advertise)
}

func TestAJoinThatFindsNobodyIsNamed(t *testing.T) {
	t.Parallel()
	c := config(t, 1, 1)
	c.Join = []string{deafAddress(t)}
	start(t, c).awaitProblem(c.Join[0] + ", from cluster.join")
}

// named gives a run a resolver of its own, and returns that.
func named(t *testing.T, c *Config) *fakedns.Resolver {
	dns := new(fakedns.Resolver)
	c.Names = names.NewBook(t.Context(), dns)
	return dns
}

func TestAnAdvertisedNameIsWaitedFor(t *testing.T) {
	t.Parallel()
	for _, appears := range []bool{true, false} {
		c := config(t, 1, 1)
		c.Advertise = "a.test:0"
		dns := named(t, &c)
		a := start(t, c)
		a.awaitProblem("waits for its gossip.advertise a.test")

		// What a caller sends meanwhile must not hold up the start or the end.
		caller := config(t, 2, 2)
		caller.Join = []string{a.own.bound.String()}
		b := start(t, caller)
		if appears {
			dns.Point("a.test", "127.0.0.1")
			b.awaitNews(a, Alive)
			a.await("the problem's end", func() bool { return len(a.Problems()) == 0 })
		} else {
			b.awaitProblem("from cluster.join")
		}
		a.Leave()
		must(t, a.Close())
	}
}

func TestAKnownNameIsJoinedWithoutDNS(t *testing.T) {
	t.Parallel()
	a := start(t, config(t, 1, 1))
	c := config(t, 2, 2)
	c.Join = []string{strings.Replace(a.Addr(), "127.0.0.1", "a.test", 1)}
	dns := named(t, &c)
	dns.Point("a.test", "127.0.0.1")
	b := start(t, c)
	b.awaitNews(a, Alive)
	dns.Delay(time.Hour)

	// Node 1 lives on elsewhere, so only cluster.join leads to its old address.
	b.awaitNews(start(t, config(t, 1, 3, b)), Alive)
	must(t, a.Close())
	successor := config(t, 3, 4)
	successor.Listen = a.Addr()
	b.awaitNews(start(t, successor), Alive)
}

// startIn starts a run of a cluster.
func startIn(t *testing.T, id cluster.ID, c Config) *node {
	c.Cluster = in(id)
	return start(t, c)
}

func (n *node) wantNoNews(of ...*node) {
	n.t.Helper()
	for _, other := range of {
		if e, heard := n.heard.Load(other.config.Self); heard {
			n.t.Errorf("run %v has heard %v", n.config.Self, e)
		}
	}
}

func TestAStrangerAtADeadNodesAddressIsKeptOut(t *testing.T) {
	t.Parallel()
	a1, b1 := startIn(t, 0xa, config(t, 1, 1)), startIn(t, 0xb, config(t, 1, 11))
	a3 := startIn(t, 0xa, config(t, 3, 3, a1))
	a1.awaitNews(a3, Alive)
	must(t, a3.Close())

	c := config(t, 3, 13, b1)
	c.Listen = a3.Addr()
	b3 := startIn(t, 0xb, c)
	b3.awaitNews(b1, Alive)
	a1.awaitProblem("belongs to cluster 000000000000000b and this node to cluster 000000000000000a")
	b3.awaitProblem("belongs to cluster 000000000000000a")

	a1.awaitNews(startIn(t, 0xa, config(t, 3, 4, a1)), Alive)
	if addrs, _ := a1.absentees(); len(addrs) > 0 {
		t.Errorf("after the repair, node 1 still calls %v", addrs)
	}
	a1.wantNoNews(b1, b3)
	b1.wantNoNews(a1, a3)
	b3.wantNoNews(a1, a3)
}

func TestANewNodeGoesWhereItsOwnJoinLeads(t *testing.T) {
	t.Parallel()
	var taken atomic.Uint64
	b1 := startIn(t, 0xb, config(t, 1, 11))
	c := config(t, 3, 13)
	c.Join = []string{strings.Replace(b1.Addr(), "127.0.0.1", "b.test", 1)}
	c.Cluster = func() cluster.ID { return cluster.ID(taken.Load()) }
	dns := named(t, &c)
	fresh := start(t, c)

	// The wrong cluster calls first, and cannot yet know that it is wrong.
	a1 := startIn(t, 0xa, config(t, 1, 1, fresh))
	a1.awaitNews(fresh, Alive)
	dns.Point("b.test", "127.0.0.1")
	fresh.awaitNews(b1, Alive)

	taken.Store(0xb)
	a1.awaitNews(fresh, Reaped)
	a1.wantNoNews(b1)
	b1.wantNoNews(a1)
	fresh.wantNoNews(a1)
}

func TestNamesOthers(t *testing.T) {
	a := start(t, config(t, 1, 1))
	c := config(t, 2, 2)
	c.Advertise = deafAddress(t)
	c.Join = []string{" " + c.Advertise, strings.Replace(c.Advertise, "127.0.0.1", "LocalHost", 1)}
	if a.NamesOthers() || start(t, c).NamesOthers() || !start(t, config(t, 3, 3, a)).NamesOthers() {
		t.Error("want only the node that joins another to name others")
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for setting, change := range map[string]func(*Config){
		"gossip.listen":    func(c *Config) { c.Listen = deafAddress(t) },
		"gossip.advertise": func(c *Config) { c.Advertise = "127.0.0.1" },
		"cluster.join":     func(c *Config) { c.Join = []string{"127.0.0.1:70000"} },
		"peer.advertise":   func(c *Config) { c.PeerAddr = strings.Repeat("x", 600) },
	} {
		c := config(t, 1, 1)
		change(&c)
		pool, err := Listen(c)
		if err == nil {
			err = pool.Start()
			must(t, pool.Close())
		}
		if err == nil || !strings.Contains(err.Error(), setting) {
			t.Errorf("a bad %s gave %v", setting, err)
		}
	}
}
