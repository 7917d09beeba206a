package lockmgr

import "github.com/latchkey-kv/latchkey/clock"

// ricartAgrawala is Ricart and Agrawala's algorithm of 1981. A member asks all
// the others and enters once all have replied. A member that holds the stripe,
// or asked for it earlier, defers its reply until it is done. The deferred
// replies do the work of Lamport's releases, and nobody needs a queue.
//
// A critical section costs N-1 requests and N-1 replies.
type ricartAgrawala struct {
	Group
	locks perStripe[ricartAgrawalaLock]
}

type ricartAgrawalaLock struct {
	state lockState
	// request is this member's, unless the state is released.
	request stamp[clock.Time]
	// awaited is who has yet to reply to it.
	awaited rankSet
	// deferred is who gets a reply at the release.
	deferred rankSet
}

type lockState uint8

const (
	released lockState = iota
	wanted
	held
)

func newRicartAgrawala(g Group) Strategy {
	return &ricartAgrawala{Group: g, locks: perStripe[ricartAgrawalaLock]{}}
}

func (r *ricartAgrawala) Acquire(s Stripe, out *Effects) {
	lock := r.locks.at(s)
	lock.state = wanted
	lock.request = stamp[clock.Time]{r.Clock.Tick(), r.Self}
	lock.awaited = r.others()
	out.sendAll(r.others(), Message{Kind: KindRequest, Stripe: s, Time: lock.request.time})
	lock.tryEnter(s, out)
}

func (r *ricartAgrawala) Release(s Stripe, out *Effects) {
	lock := r.locks.at(s)
	out.sendAll(lock.deferred, Message{Kind: KindReply, Stripe: s})
	lock.state, lock.deferred = released, 0
}

func (r *ricartAgrawala) Receive(from Rank, m Message, out *Effects) {
	lock := r.locks.at(m.Stripe)
	switch m.Kind {
	case KindRequest:
		// Two rivals compare the same pair of stamps, so just one of them defers.
		theirs := stamp[clock.Time]{m.Time, from}
		if lock.state == held || lock.state == wanted && lock.request.before(theirs) {
			lock.deferred = lock.deferred.with(from)
		} else {
			out.send(from, Message{Kind: KindReply, Stripe: m.Stripe})
		}
	case KindReply:
		lock.awaited = lock.awaited.without(from)
		lock.tryEnter(m.Stripe, out)
	default: // Not part of this algorithm.
	}
}

func (lock *ricartAgrawalaLock) tryEnter(s Stripe, out *Effects) {
	if lock.state == wanted && lock.awaited == 0 {
		lock.state = held
		out.grant(s)
	}
}
