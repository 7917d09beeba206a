package lockmgr

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

const (
	largestGroup = 7
	seeds        = 8
)

func eachStrategy(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

var must = testkit.Must

// TestConformance checks exclusion, progress, the order of grants, the number
// of messages, and silence once the callers stop.
func TestConformance(t *testing.T) {
	eachStrategy(t, func(t *testing.T, name string) {
		for _, w := range workloads {
			for size := 1; size <= largestGroup; size++ {
				for seed := range uint64(seeds) {
					n := newNetwork(named(t, name), size, seed)
					if seed%2 == 1 && name != "synchronized-clocks" {
						n.delay = erratic(n)
					}
					if err := errors.Join(n.run(w), rules[name].order(n), rules[name].cost(n)); err != nil {
						t.Fatalf("workload %s, %d members, seed %d: %v", w.name, size, seed, err)
					}
				}
			}
		}
	})
}

// erratic lets a few messages be overtaken by long chains of others.
func erratic(n *network) func() time.Duration {
	return func() time.Duration {
		if n.rand.IntN(10) == 0 {
			return n.upTo(20 * hop)
		}
		return n.upTo(hop / 4)
	}
}

func TestLargestGroup(t *testing.T) {
	eachStrategy(t, func(t *testing.T, name string) {
		n := newNetwork(named(t, name), MaxSize, 1)
		must(t, n.run(workload{callers: 1, stripes: 1, turns: 2}))
		must(t, rules[name].cost(n))
	})
}

func TestHandOverDelay(t *testing.T) {
	eachStrategy(t, func(t *testing.T, name string) {
		want := hop
		if name == "central" {
			want = 2 * hop
		}
		for size := 3; size <= largestGroup; size++ {
			n := newNetwork(named(t, name), size, 1)
			n.delay = func() time.Duration { return hop }
			// The two are neighbours on the ring, and neither coordinates.
			holder, next := n.members[0], n.members[1]
			var exit, entry time.Duration
			n.acquire(holder, 9, func() {
				n.acquire(next, 9, func() { entry = n.now })
				n.after(50*hop, func() {
					exit = n.now
					n.release(holder, 9)
				})
			})
			must(t, n.settle())
			if entry-exit != want {
				t.Errorf("%d members: the hand-over took %v, want %v", size, entry-exit, want)
			}
		}
	})
}

// A long tenure must not keep the waiters, or the ring, busy.
func TestSilentWhileHolderLingers(t *testing.T) {
	eachStrategy(t, func(t *testing.T, name string) {
		n := newNetwork(named(t, name), 5, 1)
		for _, m := range n.members {
			n.acquire(m, 9, func() { n.after(time.Second, func() { n.release(m, 9) }) })
		}
		must(t, n.settle())
		if late := n.count(func(e event) bool { return e.at > 50*hop && e.at < time.Second }); late > 0 {
			t.Errorf("%d events while the first holder lingered", late)
		}
	})
}

func TestSameSeedSameHistory(t *testing.T) {
	eachStrategy(t, func(t *testing.T, name string) {
		a, b := newNetwork(named(t, name), 4, 1), newNetwork(named(t, name), 4, 1)
		w := workload{callers: 8, stripes: 20, turns: 5}
		must(t, errors.Join(a.run(w), b.run(w)))
		if !reflect.DeepEqual(a.history, b.history) {
			t.Error("the histories differ")
		}
	})
}

func TestStateIsBoundedByStripes(t *testing.T) {
	const size, stripes = 3, 4
	eachStrategy(t, func(t *testing.T, name string) {
		n := newNetwork(named(t, name), size, 1)
		must(t, n.run(workload{callers: 2, stripes: stripes, turns: 500}))
		for _, m := range n.members {
			// A stripe has its entry and up to three lists by rank, with room to grow.
			if got, limit := elements(reflect.ValueOf(m.strategy)), stripes*(1+6*size); got > limit {
				t.Errorf("member %d keeps %d elements after %d sections, want at most %d", m.Self, got, n.sections(), limit)
			}
		}
	})
}

// elements counts the map entries and slice capacity reachable from v.
func elements(v reflect.Value) int {
	total := 0
	switch v.Kind() {
	case reflect.Pointer:
		total = elements(v.Elem())
	case reflect.Slice:
		total = v.Cap()
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			total += 1 + elements(entry.Value())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			total += elements(v.Field(i))
		}
	default:
	}
	return total
}

func TestRingSharesHopsAmongCallers(t *testing.T) {
	for _, size := range []int{3, 5} {
		n := newNetwork(newTokenRing, size, 1)
		must(t, n.run(workload{callers: 64 / size, stripes: Stripes, turns: 50}))
		if n.messages()*4 > n.sections() {
			t.Errorf("%d members: %d messages for %d sections, want under one for four", size, n.messages(), n.sections())
		}
	}
}

func TestSynchronizedClocksWaitsTwiceMaxDelay(t *testing.T) {
	n := newNetwork(newSynchronizedClocks, 3, 1)
	m := n.members[0]
	var entry time.Duration
	n.acquire(m, 9, func() { entry = n.now })
	n.after(2*hop-1, func() { n.step(m, m.strategy.(Timed).Wake) })
	must(t, n.settle())
	if entry != 2*hop {
		t.Errorf("entered after %v, want %v", entry, 2*hop)
	}
	if at := n.history[1].At; at != m.Now().Add(-n.now) {
		t.Errorf("the request is stamped %d, want the clock's reading when it was made", at)
	}
}

func TestSynchronizedClocksOverlapsButFinishesBeyondMaxDelay(t *testing.T) {
	overlaps := 0
	for _, w := range workloads {
		for size := 2; size <= largestGroup; size++ {
			for seed := range uint64(seeds) {
				n := newNetwork(newSynchronizedClocks, size, seed)
				n.allowOverlap, n.delay = true, erratic(n)
				for _, m := range n.members {
					m.skew = n.upTo(5 * time.Hour)
				}
				if err := n.run(w); err != nil {
					t.Fatalf("workload %s, %d members, seed %d: %v", w.name, size, seed, err)
				}
				overlaps += n.overlaps
			}
		}
	}
	if overlaps == 0 {
		t.Error("no two holders overlapped, so the delays were too mild")
	}
}

// broken is a strategy that sends nothing and grants as often as it is told to.
type broken struct{ grants int }

func (b broken) Acquire(s Stripe, out *Effects) {
	for range b.grants {
		out.grant(s)
	}
}
func (broken) Release(Stripe, *Effects)        {}
func (broken) Receive(Rank, Message, *Effects) {}

func TestCheckerCatchesBrokenStrategies(t *testing.T) {
	for name, test := range map[string]struct {
		start func(Group) Strategy
		want  error
	}{
		"grants to everyone":  {func(Group) Strategy { return broken{grants: 1} }, errOverlap},
		"grants to nobody":    {func(Group) Strategy { return broken{} }, errDeadlock},
		"grants twice":        {func(Group) Strategy { return broken{grants: 2} }, errUnasked},
		"grants to rank zero": {func(g Group) Strategy { return broken{grants: 1 - min(1, int(g.Self))} }, errEndless},
	} {
		if err := newNetwork(test.start, 3, 1).run(workloads[0]); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestRulesTellStrategiesApart(t *testing.T) {
	for rule, impostor := range map[string]string{
		"central": "token-ring", "lamport": "central", "token-ring": "central",
	} {
		n := newNetwork(named(t, impostor), 5, 1)
		must(t, n.run(workloads[0]))
		if rules[rule].order(n) == nil {
			t.Errorf("%s passes for %s in its order of grants", impostor, rule)
		}
	}
}

func TestNewRefusesBadInput(t *testing.T) {
	_, err := New("paxos", Group{Size: 1})
	choices := "central, lamport, token-ring, ricart-agrawala, suzuki-kasami, synchronized-clocks"
	if err == nil || !strings.Contains(err.Error(), `"paxos"`) || !strings.Contains(err.Error(), choices) {
		t.Errorf("got %v, want the name and the six choices", err)
	}
	for _, g := range []Group{{}, {Size: -1}, {Self: 3, Size: 3}, {Size: MaxSize + 1}} {
		if _, err := New("central", g); err == nil {
			t.Errorf("accepted rank %d of %d", g.Self, g.Size)
		}
	}
}

func TestKindString(t *testing.T) {
	if got, want := fmt.Sprint(Kind(0), KindRequest, KindWant, KindWant+1), "kind(0) request want kind(8)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
