// Package upkeep makes the writes that a node owes on its own account: it ends
// the TTLs that have run out, forgets old receipts, parks the lock waiters of
// absent nodes, and repeats chores.
//
// Each is harmless if several members make it, or if it comes late.
package upkeep

import (
	"maps"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/store"
)

// A Duty is a member's share in the upkeep.
type Duty struct {
	// grace is how long it leaves an ended timer to another member, and how long after
	// another has last ended any.
	grace time.Duration
	// round bounds the timers of each kind that it takes on at once.
	round [kv.TimerKinds]int
}

// The other members step in when the coordinator stands still. They take few timers, in case
// it has only paused. Its own round is made in one turn of its loop, which has to be short.
var (
	Coordinator = Duty{round: [...]int{kv.LockTimer: 8 << 10, kv.LeaseTimer: 32 << 10, kv.KeyTimer: 32 << 10}}
	Member      = Duty{grace: 50 * time.Millisecond, round: [...]int{64, 64, 64}}
)

// A Keeper outlasts views, as the writes that it has started do.
type Keeper struct {
	store *store.Store
	write func(c command.Command, done func(error))
	// expiring counts the unfinished writes of each kind of timer's round.
	expiring [kv.TimerKinds]int
	// othersEnded is when another member's expiry of each kind was last applied.
	othersEnded [kv.TimerKinds]kv.ServiceTime
	forgetting  bool
	chores      []command.Command
	// The patrol goes on at patrolAt, after the waiter patrolled.
	patrolAt  cluster.Instant
	patrolled kv.Key
}

// New returns a Keeper that starts its writes through write.
func New(s *store.Store, write func(c command.Command, done func(error))) *Keeper {
	return &Keeper{store: s, write: write}
}

// Add has a chore repeated until it succeeds.
func (k *Keeper) Add(chore command.Command) { k.chores = append(k.chores, chore) }

// Tidy starts the chores and, on the coordinator, the forgetting of receipts.
func (k *Keeper) Tidy(duty Duty) {
	if duty == Coordinator && !k.forgetting {
		if through := k.store.StaleReceipts(); through != 0 {
			k.forgetting = true
			k.write(&command.Forget{Through: through}, func(error) { k.forgetting = false })
		}
	}
	chores := k.chores
	k.chores = nil
	for _, chore := range chores {
		k.write(chore, func(err error) {
			if err != nil {
				k.Add(chore)
			}
		})
	}
}

// The coordinator looks at patrolWaiters waiters every patrolInterval.
const (
	patrolInterval = 500 * time.Millisecond
	patrolWaiters  = 1024
)

// Patrol parks the waiters whose nodes are absent. Else they would be listed, and
// fill their queue, for as long as its lock is held.
func (k *Keeper) Patrol(now cluster.Instant, present command.Presence) error {
	if now < k.patrolAt {
		return nil
	}
	var locks []string
	after, left := k.patrolled, patrolWaiters
	k.patrolAt, k.patrolled = now.Add(patrolInterval), ""
	_, err := k.store.Read(func(records kv.Content) {
		for key, r := range records.Range(kv.Waiters.All().Above(after)) {
			if command.Stranded(key, r, present) {
				locks = append(locks, key.Stem())
			}
			left--
			if left == 0 {
				k.patrolled = key
				return
			}
		}
	})
	for _, name := range slices.Compact(locks) {
		k.write(&command.PassOver{Name: name}, func(error) {})
	}
	return err
}

// NextExpiry returns the time until Expire has work, if it will have any.
func (k *Keeper) NextExpiry(duty Duty) (first time.Duration, found bool) {
	for kind := range kv.TimerKinds {
		if left, ok := k.next(kind, duty); ok && (!found || left < first) {
			first, found = left, true
		}
	}
	return first, found
}

func (k *Keeper) next(kind kv.TimerKind, duty Duty) (time.Duration, bool) {
	left, ok := k.store.NextExpiry(kind)
	if duty.grace > 0 {
		left = max(left, time.Duration(k.othersEnded[kind]-k.store.Clock()))
	}
	return left + duty.grace, ok && k.expiring[kind] == 0
}

// Witness hears of an update that another member made, once it is applied.
func (k *Keeper) Witness(u *kv.Update) {
	switch {
	case !u.Label.Expiry:
	case u.Deferred != nil:
		k.othersEnded[kv.KeyTimer] = k.store.Clock()
	case len(u.Accesses) > 0:
		k.othersEnded[u.Accesses[0].Key.TimerKind()] = k.store.Clock()
	}
}

// Expire begins a round for each kind of timer whose last round is over.
func (k *Keeper) Expire(duty Duty) {
	for kind := range kv.TimerKinds {
		if left, ok := k.next(kind, duty); !ok || left > 0 {
			continue
		}
		for _, timers := range group(kind, k.store.Expired(kind, duty.grace, duty.round[kind])) {
			k.expiring[kind]++
			k.write(&command.Expire{Timers: timers}, func(error) { k.expiring[kind]-- })
		}
	}
}

// group divides timers among writes. A lock's timer has its own. The keys or the
// leases of one stripe share one.
func group(kind kv.TimerKind, timers []kv.Timer) (groups [][]kv.Timer) {
	if kind == kv.LockTimer {
		return slices.Collect(slices.Chunk(timers, 1))
	}
	byStripe := make(map[lockmgr.Stripe][]kv.Timer)
	for _, t := range timers {
		stripe := t.Key.Stripe()
		byStripe[stripe] = append(byStripe[stripe], t)
	}
	for _, stripe := range slices.Sorted(maps.Keys(byStripe)) {
		groups = slices.AppendSeq(groups, slices.Chunk(byStripe[stripe], command.MaxExpiries))
	}
	return groups
}
