package clock

import (
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"
)

const (
	heartbeat = 50 * time.Millisecond
	maxDelay  = 3 * time.Millisecond
	noon      = Reading(1_800_000_000 * time.Second)
	// rounding allows for the model's conversions between true and local time.
	rounding = 10 * time.Nanosecond
)

// A world runs drifting nodes that exchange heartbeats, in true time.
type world struct {
	rand   *rand.Rand
	now    time.Duration
	agenda []appointment
	nodes  []*node
}

type appointment struct {
	at time.Duration
	do func()
}

type node struct {
	*Synchronized
	id    uint16
	rate  float64
	boot  time.Duration
	world *world
	// alone never hears from a peer. It shows what the node would read by itself.
	alone *Synchronized
}

func (n *node) mono() time.Duration { return n.boot + time.Duration(float64(n.world.now)*n.rate) }
func (n *node) read() Reading       { return n.Read(n.mono()) }

// eachWorld runs a test on groups of 2 to 7 nodes, a second apart at most.
func eachWorld(t *testing.T, test func(t *testing.T, w *world)) {
	for seed := range uint64(60) {
		w := &world{rand: rand.New(rand.NewPCG(seed, 0))}
		for range 2 + seed%6 {
			w.join(noon.Add(w.upTo(time.Second)))
		}
		test(t, w)
		if t.Failed() {
			t.Fatalf("seed %d, at %v", seed, w.now)
		}
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }

func (w *world) after(d time.Duration, do func()) {
	at := w.now + d
	i := sort.Search(len(w.agenda), func(i int) bool { return w.agenda[i].at > at })
	w.agenda = slices.Insert(w.agenda, i, appointment{at, do})
}

// join adds a node that is as slow as allowed, as fast, or in between.
func (w *world) join(wall Reading) {
	drift := []float64{-1, 1, 2*w.rand.Float64() - 1}[w.rand.IntN(3)] * MaxDrift
	n := &node{id: uint16(len(w.nodes)), rate: 1 + drift, boot: w.upTo(time.Hour), world: w}
	n.Synchronized, n.alone = NewSynchronized(n.mono(), wall), NewSynchronized(n.mono(), wall)
	for _, peer := range w.nodes {
		// A link may be a hundred times slower in one direction than in the other.
		limits := []time.Duration{maxDelay, maxDelay / 100}
		there, back := limits[w.rand.IntN(2)], limits[w.rand.IntN(2)]
		w.after(w.upTo(heartbeat), func() { w.probe(n, peer, there, back) })
		w.after(w.upTo(heartbeat), func() { w.probe(peer, n, back, there) })
	}
	w.nodes = append(w.nodes, n)
}

func (w *world) probe(from, to *node, there, back time.Duration) {
	sent := from.mono()
	w.after(w.upTo(there), func() {
		remote := to.read()
		w.after(w.upTo(back), func() { from.Observe(to.id, sent, from.mono(), remote) })
	})
	w.after(heartbeat, func() { w.probe(from, to, there, back) })
}

// run lets d pass, and checks every node before and after every event.
func (w *world) run(d time.Duration, check func(*node)) {
	checkAll := func() {
		for _, n := range w.nodes {
			check(n)
		}
	}
	for end := w.now + d; w.now < end; {
		next := w.agenda[0]
		w.now, w.agenda = next.at, w.agenda[1:]
		checkAll()
		next.do()
		checkAll()
	}
}

// converge gives every node two heartbeats to hear from all the others.
func (w *world) converge() { w.run(2*heartbeat, func(*node) {}) }

// behind returns how far the leading clock truly is ahead of n's.
func (w *world) behind(n *node) time.Duration {
	lead := n.read()
	for _, peer := range w.nodes {
		lead = max(lead, peer.read())
	}
	return lead.Sub(n.read())
}

// wantAgreement allows one delay, and the drift from one sample to the next.
func (w *world) wantAgreement(t *testing.T) {
	t.Helper()
	var worst time.Duration
	w.run(time.Second, func(n *node) { worst = max(worst, w.behind(n)) })
	if limit := maxDelay + divergence(heartbeat+3*maxDelay); worst > limit {
		t.Errorf("a clock was %v behind, want at most %v", worst, limit)
	}
}

func TestClocksAgreeDespiteDriftAndAsymmetry(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.converge()
		w.wantAgreement(t)
	})
}

func TestNodeThatJoinsHoursOffConvergesWithoutAnyStepBack(t *testing.T) {
	for _, off := range []time.Duration{-5 * time.Hour, 5 * time.Hour} {
		eachWorld(t, func(t *testing.T, w *world) {
			w.converge()
			w.join(noon.Add(off))
			last := map[*node]Reading{}
			w.run(2*heartbeat, func(n *node) {
				// Read would hide a step back by standing still, so look beneath it.
				if n.origin < last[n] {
					t.Errorf("node %d stepped back by %v", n.id, last[n].Sub(n.origin))
				}
				last[n] = n.origin
			})
			w.wantAgreement(t)
		})
	}
}

func TestGroupNeverOutrunsItsFastestClock(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		// From a common start, the fastest clock by itself is the limit.
		for _, n := range w.nodes {
			n.Synchronized, n.alone = NewSynchronized(n.mono(), noon), NewSynchronized(n.mono(), noon)
		}
		var worst time.Duration
		w.run(2*time.Second, func(n *node) {
			var fastest Reading
			for _, peer := range w.nodes {
				fastest = max(fastest, peer.alone.Read(peer.mono()))
			}
			worst = max(worst, n.read().Sub(fastest))
		})
		if worst > rounding {
			t.Errorf("a clock ran %v ahead of the fastest", worst)
		}
	})
}

func TestErrorBoundHoldsAndIsUseful(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.converge()
		w.run(time.Second, func(n *node) {
			offset, bound := n.Offset(n.mono())
			if truth := w.behind(n); (truth-offset).Abs() > bound+rounding || bound > 4*maxDelay {
				t.Errorf("node %d is %v behind, and reports %v ± %v", n.id, truth, offset, bound)
			}
		})
	})
}

func TestSilentPeersAgeOut(t *testing.T) {
	c := NewSynchronized(0, noon)
	c.Observe(1, 0, 8*time.Millisecond, noon.Add(time.Hour))
	if offset, bound := c.Offset(8 * time.Millisecond); offset != 4*time.Millisecond || bound < offset {
		t.Errorf("after a round trip of 8ms: %v ± %v, want 4ms ± at least 4ms", offset, bound)
	}
	const later = 2 * maxSampleAge
	if offset, bound := c.Offset(later); offset != 0 || bound != 0 {
		t.Errorf("with no peer left: %v ± %v, want zero", offset, bound)
	}
	c.Observe(2, later, later, noon)
	if len(c.samples) != 1 {
		t.Errorf("kept %d samples, want only the live peer's", len(c.samples))
	}
}

func TestDisorderedInputNeverMovesTheClockBack(t *testing.T) {
	c := NewSynchronized(time.Minute, noon)
	first := c.Read(2 * time.Minute)
	c.Observe(1, time.Minute, 0, noon.Add(time.Hour)) // Answered before it was sent.
	c.Observe(1, time.Minute, time.Minute, noon.Add(-time.Hour))
	if second := c.Read(time.Minute); first != noon.Add(time.Minute) || second != first {
		t.Errorf("read %d and then %d, want %d twice", first, second, noon.Add(time.Minute))
	}
}
