package lockmgr

import "github.com/latchkey-kv/latchkey/clock"

// lamport is Lamport's algorithm of 1978. Every member keeps its own copy of
// the queue of requests, ordered by timestamp. A member enters when its request
// heads its copy and every other member has sent it something stamped later.
// Links keep their order, so no earlier request can then be on its way.
//
// A critical section costs N-1 each of requests, replies and releases.
type lamport struct {
	Group
	locks perStripe[lamportLock]
}

type lamportLock struct {
	queue requestQueue[clock.Time]
	// The rest describes this member's request, while it is waiting.
	waiting bool
	request stamp[clock.Time]
	// unheard is who has yet to send anything later than the request.
	unheard rankSet
}

func newLamport(g Group) Strategy { return &lamport{Group: g, locks: perStripe[lamportLock]{}} }

func (l *lamport) Acquire(s Stripe, out *Effects) {
	lock := l.locks.at(s)
	lock.waiting = true
	lock.request = stamp[clock.Time]{l.Clock.Tick(), l.Self}
	lock.unheard = l.others()
	lock.queue.insert(lock.request)
	out.sendAll(l.others(), Message{Kind: KindRequest, Stripe: s, Time: lock.request.time})
	l.tryEnter(s, lock, out)
}

func (l *lamport) Release(s Stripe, out *Effects) {
	l.locks.at(s).queue.remove(l.Self)
	out.sendAll(l.others(), Message{Kind: KindRelease, Stripe: s, Time: l.Clock.Tick()})
}

func (l *lamport) Receive(from Rank, m Message, out *Effects) {
	lock := l.locks.at(m.Stripe)
	sent := stamp[clock.Time]{m.Time, from}
	switch m.Kind {
	case KindRequest:
		lock.queue.insert(sent)
		out.send(from, Message{Kind: KindReply, Stripe: m.Stripe, Time: l.Clock.Tick()})
	case KindRelease:
		lock.queue.remove(from)
	default: // A reply matters only for its timestamp.
	}
	if lock.request.before(sent) {
		lock.unheard = lock.unheard.without(from)
	}
	l.tryEnter(m.Stripe, lock, out)
}

func (l *lamport) tryEnter(s Stripe, lock *lamportLock, out *Effects) {
	if lock.waiting && lock.unheard == 0 && lock.queue.headedBy(l.Self) {
		lock.waiting = false
		out.grant(s)
	}
}
