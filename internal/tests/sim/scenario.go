package sim

import (
	"math/rand/v2"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A scenario is the mix that one seed draws. Leaving whole kinds of fault out of
// a run lets the others strike more often, and in deeper combinations.
type scenario struct {
	// founders found the cluster, and an operator may add the spares.
	founders, spares int
	operator         bool
	// followers never vote. They have the highest ids.
	followers int
	settings  cluster.Settings
	// anarchy replaces the strategy with one that grants every request at once.
	anarchy bool

	// latency and diskLatency bound the usual delays.
	latency, diskLatency time.Duration
	// timely keeps delay, pauses and skew within settings.MaxDelay.
	timely bool
	// encoded passes every message through its wire format.
	encoded bool
	// shortHistory makes lagging nodes need snapshots, unless holdBytes of it are enough.
	shortHistory bool
	holdBytes    int
	// upgrades has the nodes begin with the old rules.
	upgrades bool

	havoc time.Duration
	// faultGap and faultLength bound the time between faults, and that of each.
	faultGap, faultLength time.Duration
	faults                []faultKind
	// lameMinority checks progress while a minority stays faulty.
	lameMinority bool

	thinkTime                time.Duration
	registerUsers, lockUsers int
	extras, ranges           bool
	// slice, if not zero, is so small that deletes of a few keys are large.
	slice int
	// grain, if not zero, is so small that the values are large, and segments fill.
	grain int
	// sharers use a semaphore of limit holders or, if that is zero, a shared lock.
	sharers, limit int
}

func draw(seed Seed) scenario {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	strategies := lockmgr.Names()
	s := scenario{
		founders: pick(r, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 6, 7),
		operator: r.IntN(4) == 0,
		settings: cluster.Settings{
			Strategy:  strategies[int(seed)%len(strategies)],
			MaxDelay:  2 * time.Millisecond,
			ReadLease: pick(r, 40*time.Millisecond, 40*time.Millisecond, 250*time.Millisecond, 0, 1500*time.Millisecond),
		},
		anarchy:      r.IntN(16) == 0,
		latency:      pick(r, 200*time.Microsecond, 2*time.Millisecond, 15*time.Millisecond),
		diskLatency:  pick(r, 300*time.Microsecond, 4*time.Millisecond, 40*time.Millisecond),
		encoded:      r.IntN(8) == 0,
		shortHistory: r.IntN(3) == 0,

		havoc:        pick(r, 2*time.Second, 3*time.Second, 3*time.Second, 7*time.Second),
		faultGap:     pick(r, 150*time.Millisecond, 500*time.Millisecond, 1500*time.Millisecond),
		faultLength:  pick(r, 100*time.Millisecond, 500*time.Millisecond, 1500*time.Millisecond, 7*time.Second),
		lameMinority: r.IntN(6) == 0,

		thinkTime:     pick(r, 40*time.Millisecond, 100*time.Millisecond, 300*time.Millisecond),
		registerUsers: 2 + r.IntN(3),
		lockUsers:     pick(r, 0, 0, 2, 3),
		sharers:       pick(r, 0, 0, 0, 4),
		limit:         pick(r, 0, 2),
		extras:        r.IntN(2) == 0,
		ranges:        r.IntN(3) == 0,
		slice:         pick(r, 0, 1, 3),
	}
	if s.operator {
		s.spares = min(r.IntN(3), 7-s.founders)
	}
	s.followers = pick(r, 0, 0, 0, 0, 0, 1, 1, 2)
	s.timely = s.settings.Strategy == timedStrategy && r.IntN(3) == 0
	if s.timely {
		s.latency, s.settings.MaxDelay, s.lameMinority = 200*time.Microsecond, 5*time.Millisecond, false
	}
	s.upgrades = r.IntN(4) == 0
	if s.shortHistory || s.slice == 1 {
		s.grain = 1
	}
	for len(s.faults) == 0 {
		for kind := range faultKinds {
			if r.IntN(3) == 0 && (!s.timely || !faults[kind].delays) {
				s.faults = append(s.faults, kind)
			}
		}
	}
	return s
}

func (s *scenario) size() int { return s.founders + s.spares + s.followers }

// timedStrategy is the one strategy that excludes only while delay is bounded.
const timedStrategy = "synchronized-clocks"

// excludes reports whether a view's strategy must keep holders apart.
func (s *scenario) excludes(v *cluster.View) bool {
	return !s.anarchy && (v.Strategy != timedStrategy || s.timely)
}

func (s *scenario) newStrategy(name string, g lockmgr.Group) (lockmgr.Strategy, error) {
	if s.anarchy {
		return anarchy{}, nil
	}
	return lockmgr.New(name, g)
}

// anarchy is the worst possible lock strategy. The data must survive it.
type anarchy struct{}

func (anarchy) Acquire(s lockmgr.Stripe, out *lockmgr.Effects) { out.Grants = append(out.Grants, s) }

func (anarchy) Release(lockmgr.Stripe, *lockmgr.Effects) {}

func (anarchy) Receive(lockmgr.Rank, lockmgr.Message, *lockmgr.Effects) {}
