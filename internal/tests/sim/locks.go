package sim

import (
	"fmt"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// The lock's users keep a counter by plain read and fenced write. Any two that
// both took themselves for the holder would lose an increment.
const (
	lockName   = "lock"
	counterKey = "counter"
	leaderKey  = "leader"
)

type lockUsers struct {
	increments int
	// highest is the highest token that a user has been given.
	highest kv.Revision
}

// A holder is a user of the lock.
type holder struct {
	w     *world
	fence command.Fence
	ttl   time.Duration
	// renewed is when the last request that started the TTL was first sent.
	renewed time.Duration
	done    func()
}

func (w *world) useLock(done func()) {
	h := &holder{w: w, ttl: command.MinTTL + w.upTo(700*time.Millisecond), renewed: w.now, done: done}
	acquire := command.Write{Command: &command.Acquire{Name: lockName, TTL: h.ttl, Wait: pick(w.rand, 0, w.upTo(time.Second), 10*time.Second)}}
	if !w.oneIn(4) {
		acquire = withKey(acquire, fmt.Sprint(w.unique()))
	}
	floor := w.clients.locks.highest
	var try func()
	try = func() {
		w.attempt(w.someNode(), acquire, w.patience(), func(answer command.Answer, err error) {
			switch {
			case err != nil && acquire.Keyed() && !w.oneIn(4):
				try()
			case err != nil:
				w.paths[pathHangUp]++
				done()
			case answer.Refusal != command.Accepted:
				done()
			case answer.Holder.Token <= floor:
				w.failf("locks: token %d is granted after token %d", answer.Holder.Token, floor)
			default:
				h.fence = command.Fence{Lock: lockName, Token: answer.Holder.Token}
				w.clients.locks.highest = max(w.clients.locks.highest, h.fence.Token)
				h.work()
			}
		})
	}
	try()
}

// write makes a write that needs the token, and goes on unless the lock is lost.
func (h *holder) write(write command.Write, next func()) {
	w := h.w
	w.write(write, func(answer command.Answer) {
		if answer.Refusal != command.LockLost {
			next()
			return
		}
		if held := w.now - h.renewed; held < shortest(h.ttl) {
			w.failf("TTLs: token %d is lost after %v of its %v", h.fence.Token, held, h.ttl)
		}
		w.paths[pathOverslept]++
		h.done()
	})
}

// shortest returns how long a TTL lasts on the fastest clock.
func shortest(ttl time.Duration) time.Duration {
	return time.Duration(float64(ttl) / (1 + clock.MaxDrift))
}

func (h *holder) work() {
	w, asked := h.w, h.w.now
	switch w.rand.IntN(4) {
	case 0:
		h.write(command.Write{Command: &command.Renew{Name: lockName, Token: h.fence.Token}}, func() {
			h.renewed = asked
			h.increment()
		})
	case 1:
		announce := put(leaderKey, fmt.Sprint(h.fence.Token))
		announce.Bind = true
		h.write(command.Write{Command: announce, Fence: h.fence}, h.increment)
	default:
		h.increment()
	}
}

func (h *holder) increment() {
	w, count := h.w, 0
	look := func(records kv.Content) {
		count = number(records.Record(kv.Data.Key(counterKey)).Value)
		leader, holders := records.Record(kv.Data.Key(leaderKey)), command.Inspect(records, lockName).Holders
		if leader.Exists() && (holders == nil || string(leader.Value) != fmt.Sprint(holders[0].Token)) {
			w.failf("locks: the key bound to token %s outlives it", leader.Value)
		}
	}
	w.read(replica.Named(counterKey), look, func(ok bool) {
		if !ok {
			h.done() // It dies with the lock in hand.
			return
		}
		w.after(pick(w.rand, 0, 0, 0, w.upTo(2*h.ttl)), func() {
			h.write(command.Write{Command: put(counterKey, strconv.Itoa(count+1)), Fence: h.fence}, func() {
				w.clients.locks.increments++
				h.write(command.Write{Command: &command.Release{Name: lockName, Token: h.fence.Token}}, h.done)
			})
		})
	})
}

func (w *world) checkLocks() {
	_, err := w.coordinator().store.Read(func(records kv.Content) {
		if count := number(records.Record(kv.Data.Key(counterKey)).Value); count != w.clients.locks.increments {
			w.failf("locks: the counter is %d after %d fenced increments", count, w.clients.locks.increments)
		}
	})
	w.must(err)
}
