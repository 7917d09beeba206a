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
	// maxExpiring bounds the timers whose writes are under way. A member applies
	// those in one turn, in which it sends no heartbeat.
	maxExpiring = 2 << 10
)

// expiries is a round of writes that end timers.
type expiries struct {
	// waiting holds the timers of each write that has yet to start.
	waiting  [][]kv.Timer
	underWay int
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

// expiryDeadline returns when expire next has work.
func (r *Replica) expiryDeadline(s *session) cluster.Instant {
	switch e := &r.upkeep.expiries; {
	case !s.serves || r.now >= r.servingUntil():
	case len(e.waiting) > 0 && e.underWay < maxExpiring:
		return r.now
	case e.underWay == 0:
		if left, ok := r.store.NextExpiry(); ok {
			return r.now.Add(left + s.expiryGrace())
		}
	}
	return cluster.Never
}

// expire carries on with the round, or begins the next.
func (r *Replica) expire(s *session) {
	if r.expiryDeadline(s) > r.now {
		return
	}
	e := &r.upkeep.expiries
	if len(e.waiting) == 0 {
		limit := maxLateExpiries
		if s.coordinates() {
			limit = maxExpiries
		}
		e.waiting = groupTimers(r.store.Expired(s.expiryGrace(), limit))
	}
	for len(e.waiting) > 0 && e.underWay < maxExpiring {
		timers := e.waiting[0]
		e.waiting[0], e.waiting, e.underWay = nil, e.waiting[1:], e.underWay+len(timers)
		r.runChore(&command.Expire{Timers: timers}, func(error) { e.underWay -= len(timers) })
	}
}

// groupTimers divides timers among writes. A lock's timer has its own, ahead of the
// rest. Keys of one stripe share one.
func groupTimers(timers []kv.Timer) (groups [][]kv.Timer) {
	byStripe := make(map[lockmgr.Stripe][]kv.Timer)
	for _, t := range timers {
		if stripe := t.Key.Stripe(); t.Key.Space() == kv.Data {
			byStripe[stripe] = append(byStripe[stripe], t)
		} else {
			groups = append(groups, []kv.Timer{t})
		}
	}
	for _, stripe := range slices.Sorted(maps.Keys(byStripe)) {
		groups = slices.AppendSeq(groups, slices.Chunk(byStripe[stripe], command.MaxTxnItems))
	}
	return groups
}
