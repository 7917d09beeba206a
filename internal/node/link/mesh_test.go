package link

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	for _, secrets := range [][]string{nil, {"secret"}} {
		a, b := start(t, run(1, 1, 1), secrets...), start(t, run(2, 2, 2), secrets...)
		a.find(b)
		c := a.awaitLink(b)
		want := []string{"", strings.Repeat("x", MaxFrameBytes)} // More than the kernel takes at once.
		for i := range 2000 {
			want = append(want, strings.Repeat(fmt.Sprint(i), i%50))
		}
		var reused []byte
		for _, frame := range want {
			reused = append(reused[:0], frame...)
			c.Send(reused)
		}
		b.await("all frames", func() bool { return slices.Equal(b.frames, want) })

		c.Send(make([]byte, MaxFrameBytes+1))
		a.await("the link's end", func() bool { return len(a.downs) > 0 && errors.Is(a.downs[0], errFrameTooLarge) })
	}
}

func TestSimultaneousDialsMakeOneLink(t *testing.T) {
	for range 20 {
		a, b := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
		a.find(b)
		b.find(a)
		a.tell(b, "hello")
		b.tell(a, "hello")
		must(t, errors.Join(a.Close(), b.Close()))
		if a.ups != 1 {
			t.Fatalf("%d links came up", a.ups)
		}
	}
}

func TestAnEndedLinkIsDialledAgain(t *testing.T) {
	t.Parallel()
	a, b := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
	a.find(b)
	for i, ends := range [][2]*node{{a, b}, {b, a}, {a, b}, {b, a}} {
		from, to := ends[0], ends[1]
		from.tell(to, fmt.Sprint("link ", i))
		c := from.awaitLink(to)
		c.Close()
		c.Send([]byte("too late"))
		to.await("the link's end", func() bool { return len(to.downs) > i })
	}
	if a.holds(func() bool { return slices.Contains(a.frames, "too late") }) {
		t.Error("a frame was sent after Close")
	}
}

func TestASilentLinkEnds(t *testing.T) {
	t.Parallel()
	a, b := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
	a.silent.Store(true)
	b.silent.Store(true)
	a.find(b)
	silenced := func(n *node) bool {
		return n.holds(func() bool { return len(n.downs) > 0 && errors.Is(n.downs[0], os.ErrDeadlineExceeded) })
	}
	eventually(t, "the link's end", func() bool { return silenced(a) || silenced(b) })
}

func TestARestartReplacesItsEarlierRun(t *testing.T) {
	t.Parallel()
	a, old := start(t, run(1, 1, 1)), start(t, run(2, 2, 1))
	old.find(a)
	old.tell(a, "before")
	// The old link stays open and answers nothing, as after a power loss.
	old.Forget(a.config.Self)
	old.stall.Lock()
	defer old.stall.Unlock()
	a.awaitLink(old).Send([]byte("stall"))

	restarted := start(t, run(2, 2, 2))
	restarted.find(a)
	restarted.tell(a, "after")
	if !a.holds(func() bool { return errors.Is(a.downs[0], errReplaced) }) || restarted.holds(func() bool { return restarted.fatal != nil }) {
		t.Error("the restart had to wait for the old link to time out, or was refused")
	}
}

func TestACopyOfARunningNodeStops(t *testing.T) {
	for _, met := range []cluster.NodeID{1, 2, 3} { // A lower witness, the original, a higher witness.
		t.Run(fmt.Sprint("meeting node ", met), func(t *testing.T) {
			original, copied := start(t, run(2, 2, 1)), start(t, run(2, 2, 2))
			nodes := []*node{start(t, run(1, 1, 1)), original, start(t, run(3, 3, 3)), copied}
			for _, n := range nodes {
				n.join(1, original.config.Self.Voter)
			}
			witnesses := []*node{nodes[0], nodes[2]}
			for _, witness := range witnesses {
				original.find(witness)
				original.tell(witness, "before")
			}
			copied.find(nodes[met-1])
			copied.await("a fatal error", func() bool { return strings.Contains(fmt.Sprint(copied.fatal), "is a copy of the other") })
			copied.wantNoLinkEver()
			if original.holds(func() bool { return original.fatal != nil || len(original.downs) > 0 }) {
				t.Error("the original was disturbed")
			}
		})
	}
}

func TestAKnownNameIsDialledWithoutDNS(t *testing.T) {
	a, b := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
	a.dns.Point("b.test", "127.0.0.1")
	a.Discover(b.config.Self, strings.Replace(b.Addr().String(), "127.0.0.1", "b.test", 1))
	c := a.awaitLink(b)
	a.dns.Delay(time.Hour)
	c.Close()
	a.tell(b, "again")
}

func TestANewNodeLinksOnlyWithAClusterThatItHasFound(t *testing.T) {
	t.Parallel()
	a, fresh := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
	a.join(0xa)
	a.find(fresh)
	a.awaitProblem("cannot reach node 2")
	fresh.wantNoLinkEver()
	fresh.find(a)
	a.tell(fresh, "welcome")
}

func TestAStrangerAtAnOldAddressIsLeftAloneOnceTheNodeIsBack(t *testing.T) {
	a, stranger, moved := start(t, run(1, 1, 1)), start(t, run(2, 9, 9)), start(t, run(2, 2, 2))
	a.join(0xa)
	moved.join(0xa)
	stranger.join(0xb)
	dead := run(2, 2, 1)
	a.Discover(dead, stranger.Addr().String())
	a.awaitProblem("belongs to cluster")
	a.find(moved)
	eventually(t, "the dials to end", func() bool { return !a.discovered(dead) && len(a.Problems()) == 0 })
}

func TestClustersNeverMix(t *testing.T) {
	a, b := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
	a.join(0xa)
	b.join(0xb)
	a.find(b)
	a.awaitProblem("node 2 belongs to cluster 000000000000000b")
	b.awaitProblem("node 1 belongs to cluster 000000000000000a")
	a.wantNoLinkEver()

	// Nor do they when the nodes were linked before they founded theirs.
	c, d := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
	c.find(d)
	c.tell(d, "unfounded")
	c.join(0xc)
	d.join(0xd)
	c.awaitLink(d).Send([]byte("founded"))
	d.await("the link's end", func() bool { return len(d.downs) > 0 && len(d.frames) == 1 })
}

func TestAnotherProtocolVersionIsNamed(t *testing.T) {
	for version, cure := range map[byte]string{byte(newestVersion + 1): "upgrade this node", oldestVersion - 1: "upgrade it"} {
		a := start(t, run(1, 1, 1))
		conn, err := net.Dial("tcp", a.Addr().String())
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
		_, err = conn.Write(append([]byte(magic), 0, version, 0))
		must(t, err)
		_, err = io.ReadAll(conn)
		must(t, errors.Join(err, conn.Close()))
		a.awaitProblem(cure)
	}
}

func TestOfTwoNodesWithOneIDOnlyTheWeakerStops(t *testing.T) {
	for name, meet := range map[string]func(first, second, witness *node) (loser, holder *node){
		"face to face": func(first, second, _ *node) (*node, *node) {
			first.find(second)
			return second, first
		},
		"through a third": func(first, second, witness *node) (*node, *node) {
			first.find(witness)
			witness.awaitLink(first)
			second.find(witness)
			return second, first
		},
		"the roster beats an earlier start": func(first, second, witness *node) (*node, *node) {
			witness.join(1, second.config.Self.Voter)
			second.join(1, second.config.Self.Voter)
			first.find(witness)
			witness.awaitLink(first)
			second.find(witness)
			return first, second
		},
	} {
		for _, witnessID := range []cluster.NodeID{1, 3} {
			t.Run(fmt.Sprint(name, "/", witnessID), func(t *testing.T) {
				loser, holder := meet(start(t, run(2, 1, 1)), start(t, run(2, 2, 2)), start(t, run(witnessID, 3, 3)))
				loser.await("a fatal error", func() bool { return strings.Contains(fmt.Sprint(loser.fatal), "duplicate node.id 2") })
				must(t, holder.Close())
				if holder.fatal != nil {
					t.Errorf("the holder was stopped too: %v", holder.fatal)
				}
			})
		}
	}
}

func TestSecrets(t *testing.T) {
	for _, test := range []struct{ a, b, problem string }{
		{"old new", "old", ""}, // The three steps of a rotation.
		{"new old", "old new", ""},
		{"new", "new old", ""},
		{"one", "other", "cluster.secrets do not match"},
		{"new old", "old", "cluster.secrets do not match"},
		{"old", "new old", "cluster.secrets do not match"},
		{"one", "", "has cluster.secrets and"},
	} {
		t.Run(test.a+"/"+test.b, func(t *testing.T) {
			a, b := start(t, run(1, 1, 1), strings.Fields(test.a)...), start(t, run(2, 2, 2), strings.Fields(test.b)...)
			a.find(b)
			if test.problem == "" {
				a.tell(b, "hello")
				return
			}
			a.awaitProblem(test.problem)
			b.awaitProblem(test.problem)
			b.wantNoLinkEver()
			if _, err := a.Fetch(t.Context(), 2); err == nil {
				t.Error("a snapshot was served")
			}
		})
	}
}

func TestBadAddressesAreNamedBySetting(t *testing.T) {
	t.Parallel()
	a, b := start(t, run(1, 1, 1)), start(t, run(2, 2, 2))
	if _, err := Listen(Config{Listen: a.Addr().String()}); err == nil || !strings.Contains(err.Error(), "peer.listen") {
		t.Errorf("a port in use gave %v", err)
	}
	a.Discover(run(3, 3, 3), b.Addr().String())
	a.awaitProblem("node 2 answers there; check that it is running and that its peer.advertise is right")
	a.wantNoLinkEver()
}

func TestAFollowerTooManyIsTurnedAwayUntilOneLeaves(t *testing.T) {
	voter := start(t, run(1, 1, 1))
	follow := func(id cluster.NodeID) *node {
		n := start(t, run(id, 1, 1))
		n.config.NeverVotes = true
		n.find(voter)
		return n
	}
	var first *node
	for i := range cluster.NodeID(cluster.MaxFollowers) {
		first = follow(100 + i)
		voter.awaitLink(first)
	}
	last := follow(2)
	last.awaitProblem("32 followers")
	last.wantNoLinkEver()
	other := start(t, run(3, 1, 1))
	other.find(voter)
	voter.awaitLink(other)
	must(t, first.Close())
	voter.awaitLink(last)
}
