package lockmgr

import "slices"

// central lets one member, the coordinator, decide. It queues the requests for
// each stripe as they arrive and grants them one at a time.
//
// A critical section costs a request, a grant and a release. The coordinator's
// own cost nothing, but wait in the same queue. A hand-over between two other
// members takes two message times, because it passes through the coordinator.
type central struct {
	Group
	// queues is used on the coordinator only. The head of each is the holder.
	queues perStripe[[]Rank]
}

func newCentral(g Group) Strategy { return &central{Group: g, queues: perStripe[[]Rank]{}} }

func (c *central) Acquire(s Stripe, out *Effects) {
	c.tell(c.coordinator(), Message{Kind: KindRequest, Stripe: s}, out)
}

func (c *central) Release(s Stripe, out *Effects) {
	c.tell(c.coordinator(), Message{Kind: KindRelease, Stripe: s}, out)
}

func (c *central) Receive(from Rank, m Message, out *Effects) {
	switch m.Kind {
	case KindRequest:
		c.onRequest(from, m.Stripe, out)
	case KindRelease:
		c.onRelease(m.Stripe, out)
	case KindGrant:
		out.grant(m.Stripe)
	default: // Not part of this algorithm.
	}
}

func (c *central) onRequest(from Rank, s Stripe, out *Effects) {
	queue := c.queues.at(s)
	*queue = append(*queue, from)
	if len(*queue) == 1 {
		c.tell(from, Message{Kind: KindGrant, Stripe: s}, out)
	}
}

func (c *central) onRelease(s Stripe, out *Effects) {
	queue := c.queues.at(s)
	*queue = slices.Delete(*queue, 0, 1)
	if len(*queue) > 0 {
		c.tell((*queue)[0], Message{Kind: KindGrant, Stripe: s}, out)
	}
}

// tell sends m, or handles it on the spot if the coordinator is talking to itself.
func (c *central) tell(to Rank, m Message, out *Effects) {
	if to == c.Self {
		c.Receive(to, m, out)
	} else {
		out.send(to, m)
	}
}
