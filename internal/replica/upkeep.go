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
)

// upkeep tracks the writes that a node makes on its own account.
type upkeep struct {
	// expiring counts the writes of the present round of expiries.
	expiring   int
	forgetting bool
	// chores are repeated until they succeed.
	chores []command.Command
}

func (r *Replica) keepHouse(s *session) {
	if !s.serves || r.diskError() != nil {
		return
	}
	if r.expiryDeadline(s) <= r.now {
		limit := maxLateExpiries
		if s.coordinates() {
			limit = maxExpiries
		}
		r.expire(r.store.Expired(s.expiryGrace(), limit))
	}
	if s.coordinates() && !r.upkeep.forgetting {
		if through := r.store.StaleReceipts(); through != 0 {
			r.upkeep.forgetting = true
			r.runChore(&command.Forget{Through: through}, func(error) { r.upkeep.forgetting = false })
		}
	}
	chores := r.upkeep.chores
	r.upkeep.chores = nil
	for _, chore := range chores {
		r.runChore(chore, func(err error) {
			if err != nil {
				r.upkeep.chores = append(r.upkeep.chores, chore)
			}
		})
	}
}

func (r *Replica) runChore(c command.Command, done func(error)) {
	r.submit(&Write{Write: command.Write{Command: c}, Done: func(_ command.Answer, err error) { done(err) }})
}

func (s *session) coordinates() bool { return s.rank == len(s.view.Members)-1 }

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

// expiryDeadline returns when the next round of expiries is due.
func (r *Replica) expiryDeadline(s *session) cluster.Instant {
	if !s.serves || r.upkeep.expiring > 0 || r.now >= r.servingUntil() {
		return cluster.Never
	}
	left, ok := r.store.NextExpiry()
	if !ok {
		return cluster.Never
	}
	return r.now.Add(left + s.expiryGrace())
}

// expire writes the end of timers. Keys of one stripe share a write; a lock's
// timer has its own.
func (r *Replica) expire(timers []kv.Timer) {
	byStripe := make(map[lockmgr.Stripe][]kv.Timer)
	for _, t := range timers {
		stripe := t.Key.Stripe()
		byStripe[stripe] = append(byStripe[stripe], t)
	}
	for _, stripe := range slices.Sorted(maps.Keys(byStripe)) {
		r.expireStripe(byStripe[stripe])
	}
}

func (r *Replica) expireStripe(timers []kv.Timer) {
	for len(timers) > 0 {
		n := 1
		for timers[0].Key.Space() == kv.Data && n < min(len(timers), command.MaxTxnItems) && timers[n].Key.Space() == kv.Data {
			n++
		}
		r.upkeep.expiring++
		r.runChore(&command.Expire{Timers: timers[:n]}, func(error) { r.upkeep.expiring-- })
		timers = timers[n:]
	}
}
