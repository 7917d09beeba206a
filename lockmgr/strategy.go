package lockmgr

import (
	"time"

	"github.com/latchkey-kv/latchkey/clock"
)

// Stripes is the number of independent locks.
const Stripes = 4096

// Stripe names one lock, from 0 to Stripes-1.
type Stripe uint16

// Rank is a member's place in its group, from 0. The highest rank coordinates.
type Rank uint8

// A Group is the fixed set of members that run one instance of a strategy.
// Messages between them are never lost, and arrive in order.
type Group struct {
	Self Rank
	Size int
	// Clock is this member's Lamport clock. The caller shares it, and has it
	// witness the sender's clock before each Receive.
	Clock *clock.Lamport
	// Now reads this member's synchronized clock.
	Now func() clock.Reading
	// MaxDelay bounds message delay plus skew, for strategies that rely on time.
	MaxDelay time.Duration
}

// A Strategy decides which member holds each stripe. It performs no I/O: each
// method appends what should happen next to out.
type Strategy interface {
	// Acquire asks for a stripe that this member neither holds nor awaits.
	Acquire(s Stripe, out *Effects)
	// Release gives up a stripe that this member holds.
	Release(s Stripe, out *Effects)
	// Receive handles a message from another member.
	Receive(from Rank, m Message, out *Effects)
}

// A Timed strategy also acts when time passes.
type Timed interface {
	Strategy
	// Deadline returns when Wake is next due, if it is.
	Deadline() (clock.Reading, bool)
	// Wake does whatever has come due. An early call is harmless.
	Wake(out *Effects)
}

// Effects collects what a strategy asks of its caller.
type Effects struct {
	// Sends are to be delivered in this order, and never go to the sender.
	Sends []Send
	// Grants are the stripes that this member now holds.
	Grants []Stripe
}

// Send is one message for one member.
type Send struct {
	To      Rank
	Message Message
}
