package replica

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// tenures shares the stripes that the strategy grants among this node's writes.
// Each write takes its stripes in ascending order, so there is no deadlock.
type tenures struct {
	owner    tenant
	strategy lockmgr.Strategy
	effects  lockmgr.Effects
	// byStripe has the stripes that are held or waited for.
	byStripe map[lockmgr.Stripe]*tenure
	// wanted lists the stripes that the strategy has yet to be asked for.
	wanted []lockmgr.Stripe
	spare  []*tenure
}

// A tenant is the session around tenures.
type tenant interface {
	sendLock(lockmgr.Send)
	// entered returns the last update that the stripe's earlier holders made.
	entered(s lockmgr.Stripe, waited time.Duration) kv.Revision
	exited(lockmgr.Stripe)
	// locked takes a write that holds all its stripes, and may be decided once a
	// revision is applied.
	locked(w *Write, after kv.Revision)
}

// A tenure is one hold of a stripe. It serves the writes that wait when it
// begins, and no later ones: they share an fsync, and no other node starves.
type tenure struct {
	// users counts the writes that the present tenure still serves.
	users int
	// waiting holds the writes for the next one.
	waiting []*Write
	askedAt cluster.Instant
}

// A hold is what tenures knows of one write.
type hold struct {
	stripes []lockmgr.Stripe
	one     [1]lockmgr.Stripe
	// held counts the stripes that it has, and queued is set if it waits for the next.
	held   int
	queued bool
	after  kv.Revision
}

// prepare forgets what w had in an earlier view, and counts the stripes that it needs.
func (ts *tenures) prepare(w *Write, rules kv.Rules) int {
	w.hold = hold{}
	w.hold.stripes = w.Stripes(w.hold.one[:0], rules)
	return len(w.hold.stripes)
}

// advance has w wait for its next stripe or, holding all, for its decision.
func (ts *tenures) advance(w *Write) {
	h := &w.hold
	h.queued = h.held < len(h.stripes)
	if !h.queued {
		ts.owner.locked(w, h.after)
		return
	}
	stripe := h.stripes[h.held]
	t := ts.byStripe[stripe]
	if t == nil {
		if n := len(ts.spare); n > 0 {
			t, ts.spare = ts.spare[n-1], ts.spare[:n-1]
		} else {
			t = new(tenure)
		}
		ts.byStripe[stripe], ts.wanted = t, append(ts.wanted, stripe)
	}
	t.waiting = append(t.waiting, w)
}

// busy reports whether settle has work.
func (ts *tenures) busy() bool { return len(ts.wanted) > 0 || len(ts.effects.Grants) > 0 }

// settle asks the strategy for the wanted stripes, and begins the granted tenures.
func (ts *tenures) settle(now cluster.Instant) {
	for ts.busy() {
		for _, stripe := range ts.wanted {
			ts.byStripe[stripe].askedAt = now
			ts.strategy.Acquire(stripe, &ts.effects)
		}
		ts.wanted = ts.wanted[:0]
		ts.send()
		// A tenure that ends at once may add grants.
		for i := 0; i < len(ts.effects.Grants); i++ {
			ts.enter(ts.effects.Grants[i], now)
		}
		ts.effects.Grants = ts.effects.Grants[:0]
	}
}

func (ts *tenures) enter(stripe lockmgr.Stripe, now cluster.Instant) {
	t := ts.byStripe[stripe]
	after := ts.owner.entered(stripe, now.Since(t.askedAt))
	t.users = len(t.waiting)
	for _, w := range t.waiting {
		w.hold.held, w.hold.after = w.hold.held+1, max(w.hold.after, after)
		ts.advance(w)
	}
	clear(t.waiting)
	t.waiting = t.waiting[:0]
	if t.users == 0 {
		ts.exit(stripe, t)
	}
}

func (ts *tenures) exit(stripe lockmgr.Stripe, t *tenure) {
	ts.owner.exited(stripe)
	ts.strategy.Release(stripe, &ts.effects)
	ts.send()
	if len(t.waiting) > 0 {
		ts.wanted = append(ts.wanted, stripe)
		return
	}
	delete(ts.byStripe, stripe)
	ts.spare = append(ts.spare, t)
}

// release gives up the stripes that w holds or waits for.
func (ts *tenures) release(w *Write) {
	h := &w.hold
	if h.queued {
		t := ts.byStripe[h.stripes[h.held]]
		i := slices.Index(t.waiting, w)
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	for _, stripe := range h.stripes[:h.held] {
		t := ts.byStripe[stripe]
		t.users--
		if t.users == 0 {
			ts.exit(stripe, t)
		}
	}
	*h = hold{}
}

func (ts *tenures) receive(from lockmgr.Rank, m lockmgr.Message) {
	ts.strategy.Receive(from, m, &ts.effects)
	ts.send()
}

func (ts *tenures) wake() {
	ts.strategy.(lockmgr.Timed).Wake(&ts.effects)
	ts.send()
}

func (ts *tenures) send() {
	for _, send := range ts.effects.Sends {
		ts.owner.sendLock(send)
	}
	ts.effects.Sends = ts.effects.Sends[:0]
}
