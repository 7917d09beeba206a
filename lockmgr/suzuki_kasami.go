package lockmgr

import "slices"

// suzukiKasami is Suzuki and Kasami's algorithm of 1985. Each stripe has a
// token, which starts on the coordinator and stays with its last user. A member
// without it sends a numbered request to all. The token records the last number
// served for each member, so whoever has it can tell a waiting member from an
// old request.
//
// A critical section costs N-1 requests and the token, or nothing if the token
// is already here.
type suzukiKasami struct {
	Group
	locks perStripe[suzukiKasamiLock]
}

type suzukiKasamiLock struct {
	// requested holds the highest request number seen from each member. It is
	// the textbook's RN, and token.Served is its LN.
	requested []uint64
	// token means something only if hasToken. Its slices are this member's own.
	token    Token
	hasToken bool
	inside   bool
}

func newSuzukiKasami(g Group) Strategy {
	return &suzukiKasami{Group: g, locks: perStripe[suzukiKasamiLock]{}}
}

func (k *suzukiKasami) lock(s Stripe) *suzukiKasamiLock {
	lock := k.locks.at(s)
	if lock.requested == nil {
		lock.requested = make([]uint64, k.Size)
		lock.token.Served = make([]uint64, k.Size)
		lock.hasToken = k.Self == k.coordinator()
	}
	return lock
}

func (k *suzukiKasami) Acquire(s Stripe, out *Effects) {
	lock := k.lock(s)
	if lock.hasToken {
		// An idle token has no known rival: it would have left for one.
		lock.inside = true
		out.grant(s)
		return
	}
	lock.requested[k.Self]++
	out.sendAll(k.others(), Message{Kind: KindRequest, Stripe: s, Number: lock.requested[k.Self]})
}

func (k *suzukiKasami) Release(s Stripe, out *Effects) {
	lock := k.lock(s)
	lock.inside = false
	lock.token.Served[k.Self] = lock.requested[k.Self]
	k.passToken(s, lock, out)
}

func (k *suzukiKasami) Receive(from Rank, m Message, out *Effects) {
	lock := k.lock(m.Stripe)
	switch m.Kind {
	case KindRequest:
		lock.requested[from] = max(lock.requested[from], m.Number)
		if lock.hasToken && !lock.inside {
			k.passToken(m.Stripe, lock, out)
		}
	case KindToken:
		copy(lock.token.Served, m.Token.Served)
		lock.token.Queue = append(lock.token.Queue[:0], m.Token.Queue...)
		lock.hasToken, lock.inside = true, true
		out.grant(m.Stripe)
	default: // Not part of this algorithm.
	}
}

// passToken adds every member with an unserved request to the token's queue,
// and sends the token to the head of it, if there is one.
func (k *suzukiKasami) passToken(s Stripe, lock *suzukiKasamiLock, out *Effects) {
	token := &lock.token
	for steps := 1; steps < k.Size; steps++ {
		r := k.after(steps)
		if lock.requested[r] == token.Served[r]+1 && !slices.Contains(token.Queue, r) {
			token.Queue = append(token.Queue, r)
		}
	}
	if len(token.Queue) == 0 {
		return
	}
	lock.hasToken = false
	out.send(token.Queue[0], Message{Kind: KindToken, Stripe: s, Token: &Token{
		Served: slices.Clone(token.Served),
		Queue:  append([]Rank(nil), token.Queue[1:]...),
	}})
}
