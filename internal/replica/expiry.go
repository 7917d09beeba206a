package replica

import (
	"maps"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

const (
	// expiryGrace is how late the coordinator may be with an expiry, before the
	// other members write it.
	expiryGrace = 50 * time.Millisecond
	// maxExpiries bounds the timers of one round of expiries. The other members take
	// few, since a coordinator that is only busy would have their work done twice.
	maxExpiries     = 128 << 10
	maxLateExpiries = 64
	// maxExpiring bounds the timers of a round whose writes are under way. A member
	// applies those in one turn, in which it sends no heartbeat.
	maxExpiring = 2 << 10
	// expiryPace is how many more may go for each timer that starts meanwhile. So
	// clients cannot outrun expiry, and a turn grows only in step with their writes.
	expiryPace = 2
)

// expiries is a round of writes that end timers.
type expiries struct {
	// waiting holds the timers of each write that has yet to start.
	waiting  [][]kv.Timer
	underWay int
	// earned is how many may yet go beyond maxExpiring.
	earned int
}

func (e *expiries) mayProceed() bool {
	return len(e.waiting) > 0 && (e.underWay < maxExpiring || e.earned >= len(e.waiting[0]))
}

func (e *expiries) next() []kv.Timer {
	timers := e.waiting[0]
	if e.underWay >= maxExpiring {
		e.earned -= len(timers)
	}
	e.waiting[0], e.waiting, e.underWay = nil, e.waiting[1:], e.underWay+len(timers)
	return timers
}

// paceExpiries credits the rounds with the timers that an applied update has started.
func (r *Replica) paceExpiries(u *kv.Update) {
	for i := range u.Accesses {
		if a := &u.Accesses[i]; a.Effect == kv.Put && a.Record.TTL > 0 {
			r.upkeep.expiries[a.Key.TimerKind()].earned += expiryPace
		}
	}
}

func (s *session) expiryGrace() time.Duration {
	if s.coordinates() {
		return 0
	}
	return expiryGrace
}

// servingUntil returns how long TTLs may run: while a renewal could get through.
func (r *Replica) servingUntil() cluster.Instant {
	if s := r.session; s == nil || s.order.backlogged() || r.diskError() != nil {
		return cluster.LongAgo
	}
	return r.elector.ServingUntil()
}

func (r *Replica) mayExpire(s *session) bool { return s.serves && r.now < r.servingUntil() }

// expiryDeadline returns when expire next has work.
func (r *Replica) expiryDeadline(s *session) cluster.Instant {
	if !r.mayExpire(s) {
		return cluster.Never
	}
	return min(r.roundDeadline(s, kv.LockTimer), r.roundDeadline(s, kv.KeyTimer))
}

func (r *Replica) roundDeadline(s *session, kind kv.TimerKind) cluster.Instant {
	switch e := &r.upkeep.expiries[kind]; {
	case e.mayProceed():
		return r.now
	case e.underWay == 0:
		if left, ok := r.store.NextExpiry(kind); ok {
			return r.now.Add(left + s.expiryGrace())
		}
	}
	return cluster.Never
}

// expire ends the timers that are due, those of locks first.
func (r *Replica) expire(s *session) {
	if r.mayExpire(s) {
		r.runRound(s, kv.LockTimer)
		r.runRound(s, kv.KeyTimer)
	}
}

// runRound carries on with a kind's round, or begins the next.
func (r *Replica) runRound(s *session, kind kv.TimerKind) {
	if r.roundDeadline(s, kind) > r.now {
		return
	}
	e := &r.upkeep.expiries[kind]
	if len(e.waiting) == 0 {
		limit := maxLateExpiries
		if s.coordinates() {
			limit = maxExpiries
		}
		e.waiting, e.earned = groupTimers(kind, r.store.Expired(kind, s.expiryGrace(), limit)), 0
	}
	for e.mayProceed() {
		timers := e.next()
		r.runChore(&command.Expire{Timers: timers}, func(error) { e.underWay -= len(timers) })
	}
}

// groupTimers divides timers among writes. A lock's timer has its own. Keys of one
// stripe share one.
func groupTimers(kind kv.TimerKind, timers []kv.Timer) (groups [][]kv.Timer) {
	if kind == kv.LockTimer {
		return slices.Collect(slices.Chunk(timers, 1))
	}
	byStripe := make(map[lockmgr.Stripe][]kv.Timer)
	for _, t := range timers {
		stripe := t.Key.Stripe()
		byStripe[stripe] = append(byStripe[stripe], t)
	}
	for _, stripe := range slices.Sorted(maps.Keys(byStripe)) {
		groups = slices.AppendSeq(groups, slices.Chunk(byStripe[stripe], command.MaxTxnItems))
	}
	return groups
}
