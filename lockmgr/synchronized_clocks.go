package lockmgr

import "github.com/latchkey-kv/latchkey/clock"

// synchronizedClocks is Lamport's algorithm with the replies replaced by a
// wait. Let L, the group's MaxDelay, bound both message delay and clock skew.
// A request with an earlier stamp than ours is made at most L after ours, and
// takes at most L to get here. So after 2L our queue holds them all, and we
// enter when ours heads it.
//
// A critical section costs N-1 requests and N-1 releases.
//
// If L is exceeded, an earlier request can arrive too late and two members hold
// the stripe at once. Progress does not depend on L: all queues have the same
// order, so the earliest unreleased request always gets in.
type synchronizedClocks struct {
	Group
	locks perStripe[synchronizedLock]
	// latest is the highest stamp made or seen here.
	latest clock.Reading
	// waits lists this member's requests that are younger than 2L. The clock never
	// steps back, so they come due in this order.
	waits []wait
}

type synchronizedLock struct {
	queue requestQueue[clock.Reading]
	// ripe is set from the end of this member's wait until it enters.
	ripe bool
}

type wait struct {
	stripe Stripe
	until  clock.Reading
}

func newSynchronizedClocks(g Group) Strategy {
	return &synchronizedClocks{Group: g, locks: perStripe[synchronizedLock]{}}
}

func (c *synchronizedClocks) Acquire(s Stripe, out *Effects) {
	if c.Size == 1 {
		out.grant(s) // There is nobody to wait for.
		return
	}
	// Never stamp a request before one already seen. Otherwise members whose
	// clocks are far behind could starve the rest until they had caught up.
	now := c.Now()
	c.latest = max(now, c.latest+1)
	c.locks.at(s).queue.insert(stamp[clock.Reading]{c.latest, c.Self})
	c.waits = append(c.waits, wait{stripe: s, until: now.Add(2 * c.MaxDelay)})
	out.sendAll(c.others(), Message{Kind: KindRequest, Stripe: s, At: c.latest})
}

func (c *synchronizedClocks) Release(s Stripe, out *Effects) {
	c.locks.at(s).queue.remove(c.Self)
	out.sendAll(c.others(), Message{Kind: KindRelease, Stripe: s})
}

func (c *synchronizedClocks) Receive(from Rank, m Message, out *Effects) {
	lock := c.locks.at(m.Stripe)
	switch m.Kind {
	case KindRequest:
		c.latest = max(c.latest, m.At)
		lock.queue.insert(stamp[clock.Reading]{m.At, from})
	case KindRelease:
		lock.queue.remove(from)
		c.tryEnter(m.Stripe, lock, out)
	default: // Not part of this algorithm.
	}
}

func (c *synchronizedClocks) Deadline() (clock.Reading, bool) {
	if len(c.waits) == 0 {
		return 0, false
	}
	return c.waits[0].until, true
}

func (c *synchronizedClocks) Wake(out *Effects) {
	now := c.Now()
	for len(c.waits) > 0 && c.waits[0].until <= now {
		s := c.waits[0].stripe
		c.waits = c.waits[1:]
		lock := c.locks.at(s)
		lock.ripe = true
		c.tryEnter(s, lock, out)
	}
}

func (c *synchronizedClocks) tryEnter(s Stripe, lock *synchronizedLock, out *Effects) {
	if lock.ripe && lock.queue.headedBy(c.Self) {
		lock.ripe = false
		out.grant(s)
	}
}
