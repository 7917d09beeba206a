package lockmgr

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

func (g Group) coordinator() Rank { return Rank(g.Size - 1) }

// after returns the member that is steps places further round the ring.
func (g Group) after(steps int) Rank { return Rank((int(g.Self) + steps) % g.Size) }

// others returns every member but this one.
func (g Group) others() rankSet { return rankSet(uint64(1)<<g.Size - 1).without(g.Self) }

func (e *Effects) grant(s Stripe) { e.Grants = append(e.Grants, s) }

func (e *Effects) send(to Rank, m Message) { e.Sends = append(e.Sends, Send{To: to, Message: m}) }

func (e *Effects) sendAll(to rankSet, m Message) {
	for ; to != 0; to &= to - 1 {
		e.send(Rank(bits.TrailingZeros32(uint32(to))), m)
	}
}

// A rankSet has a bit for each of up to MaxSize members.
type rankSet uint32

func (s rankSet) with(r Rank) rankSet    { return s | 1<<r }
func (s rankSet) without(r Rank) rankSet { return s &^ (1 << r) }

// A stripeSet has a bit for each stripe.
type stripeSet [Stripes / 64]uint64

func (set *stripeSet) add(s Stripe)      { set[s/64] |= 1 << (s % 64) }
func (set *stripeSet) remove(s Stripe)   { set[s/64] &^= 1 << (s % 64) }
func (set *stripeSet) has(s Stripe) bool { return set[s/64]&(1<<(s%64)) != 0 }

// all yields the stripes in ascending order. The loop may remove the stripe
// that it was given.
func (set *stripeSet) all() iter.Seq[Stripe] {
	return func(yield func(Stripe) bool) {
		for i := range set {
			for word := set[i]; word != 0; word &= word - 1 {
				if !yield(Stripe(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// perStripe holds a strategy's state for each stripe used so far. Creating it on
// demand keeps a new instance cheap; keeping it spares later tenures from
// allocating. It is never iterated, since map order would break replay.
type perStripe[T any] map[Stripe]*T

func (p perStripe[T]) at(s Stripe) *T {
	state := p[s]
	if state == nil {
		state = new(T)
		p[s] = state
	}
	return state
}

// A stamp places a request in an order that all members agree on: by time, on
// whichever clock the strategy uses, and then by rank.
type stamp[T cmp.Ordered] struct {
	time T
	rank Rank
}

func (a stamp[T]) before(b stamp[T]) bool {
	return a.time < b.time || a.time == b.time && a.rank < b.rank
}

// A requestQueue lists the unreleased requests for one stripe, earliest first.
// It has at most one for each member, whose release arrives before its next
// request does.
type requestQueue[T cmp.Ordered] []stamp[T]

func (q *requestQueue[T]) insert(request stamp[T]) {
	i := len(*q)
	for i > 0 && request.before((*q)[i-1]) {
		i--
	}
	*q = slices.Insert(*q, i, request)
}

func (q *requestQueue[T]) remove(r Rank) {
	*q = slices.DeleteFunc(*q, func(request stamp[T]) bool { return request.rank == r })
}

func (q *requestQueue[T]) headedBy(r Rank) bool { return len(*q) > 0 && (*q)[0].rank == r }
