package replica

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// locking shares the stripes that the strategy grants among this node's writes.
type locking struct {
	strategy lockmgr.Strategy
	effects  lockmgr.Effects
	// tenures has the stripes that are held or waited for.
	tenures map[lockmgr.Stripe]*tenure
	// wanted lists the stripes that the strategy has yet to be asked for.
	wanted []lockmgr.Stripe
	spare  []*tenure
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

// advance has w wait for its next stripe or, holding all, for its decision.
// Stripes are taken in ascending order, so there is no deadlock.
func (r *Replica) advance(s *session, w *Write) {
	if w.held == len(w.stripes) {
		w.state, w.after = deciding, max(w.after, r.gate.lastSweep())
		s.deciding = append(s.deciding, w)
		return
	}
	stripe := w.stripes[w.held]
	t := s.tenures[stripe]
	if t == nil {
		if n := len(s.spare); n > 0 {
			t, s.spare = s.spare[n-1], s.spare[:n-1]
		} else {
			t = new(tenure)
		}
		s.tenures[stripe], s.wanted = t, append(s.wanted, stripe)
	}
	w.state, t.waiting = queued, append(t.waiting, w)
}

// lock asks the strategy for the wanted stripes, and begins the granted tenures.
func (r *Replica) lock(s *session) {
	for len(s.wanted) > 0 || len(s.effects.Grants) > 0 {
		for _, stripe := range s.wanted {
			s.tenures[stripe].askedAt = r.now
			s.strategy.Acquire(stripe, &s.effects)
		}
		s.wanted = s.wanted[:0]
		r.sendLockMessages(s)
		// A tenure that ends at once may add grants.
		for i := 0; i < len(s.effects.Grants); i++ {
			r.enter(s, s.effects.Grants[i])
		}
		s.effects.Grants = s.effects.Grants[:0]
	}
}

func (r *Replica) enter(s *session, stripe lockmgr.Stripe) {
	t := s.tenures[stripe]
	r.host.Entered(stripe, r.now.Since(t.askedAt))
	// The last holder applied its updates before it let go, so they have arrived.
	after := r.gate.lastTouch(stripe)
	t.users = len(t.waiting)
	for _, w := range t.waiting {
		w.held, w.after = w.held+1, max(w.after, after)
		r.advance(s, w)
	}
	clear(t.waiting)
	if t.waiting = t.waiting[:0]; t.users == 0 {
		r.exit(s, stripe, t)
	}
}

func (r *Replica) exit(s *session, stripe lockmgr.Stripe, t *tenure) {
	r.host.Exited(stripe)
	s.strategy.Release(stripe, &s.effects)
	r.sendLockMessages(s)
	if len(t.waiting) > 0 {
		s.wanted = append(s.wanted, stripe)
		return
	}
	delete(s.tenures, stripe)
	s.spare = append(s.spare, t)
}

// unlock gives up the stripes that w holds or waits for, and its room.
func (r *Replica) unlock(s *session, w *Write) {
	if w.state == queued {
		t := s.tenures[w.stripes[w.held]]
		t.waiting = without(t.waiting, w)
	}
	for _, stripe := range w.stripes[:w.held] {
		t := s.tenures[stripe]
		if t.users--; t.users == 0 {
			r.exit(s, stripe, t)
		}
	}
	s.bulk.laneOf(w).admitted -= w.room
	w.held, w.room, w.after = 0, 0, kv.Revision(0)
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func (r *Replica) sendLockMessages(s *session) {
	for _, send := range s.effects.Sends {
		r.send(s.view.Members[send.To].ID, &wire.Lock{Message: send.Message})
	}
	s.effects.Sends = s.effects.Sends[:0]
}

func (r *Replica) strategyDeadline(s *session) cluster.Instant {
	if timed, ok := s.strategy.(lockmgr.Timed); ok {
		if at, due := timed.Deadline(); due {
			return r.now.Add(at.Sub(r.synchronizedTime()))
		}
	}
	return cluster.Never
}

func (r *Replica) wakeStrategy(s *session) {
	if r.strategyDeadline(s) <= r.now {
		s.strategy.(lockmgr.Timed).Wake(&s.effects)
		r.sendLockMessages(s)
	}
}
