package service

import (
	"cmp"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// A call is one operation on its way through a Run.
type call struct {
	Operation
	// problem is set if it has failed before it came to a read or a write.
	problem *Problem
	findings
	// flight is set once it has been handed to the node as a write.
	flight *flight
	// memory is what its answer has borrowed.
	memory Loan
}

// A flight is a write and the place for its end. It is apart from its call, since
// the node may keep it for longer than the call lasts.
type flight struct {
	replica.Write
	answer command.Answer
	err    error
}

// admit validates and authorizes c.
func (c *call) admit(caller auth.Caller, limits *Limits) *Problem {
	k := check{caller: caller}
	p := k.operation(&c.Operation)
	c.findings, c.memory = k.findings, limits.AnswerBytes.Loan()
	return p
}

func (c *call) acquires() bool {
	_, ok := c.Command.(*command.Acquire)
	return ok
}

// write returns c as the node takes it. Its end sends index to ready.
func (c *call) write(caller auth.Caller, index int, ready chan<- int) *replica.Write {
	w := command.Write{Command: c.Command, Fence: c.Fence, Author: caller.Name}
	// A read-only token must leave nothing behind, not even a receipt.
	if c.IdempotencyKey != "" {
		name := cmp.Or(c.written, c.subject)
		if key, writable := caller.Scope(c.IdempotencyKey, name); writable {
			w = w.WithKey(key, caller.OtherScopes(c.IdempotencyKey, name)...)
		}
	}
	// What a write gets is known only when it is decided, so it is charged then.
	if c.fetches && w.Keyed() {
		w.Memory = withReceipt{&c.memory}
	} else if c.fetches {
		w.Memory = &c.memory
	}
	f := new(flight)
	f.Write.Write, f.Done = w, func(answer command.Answer, err error) {
		f.answer, f.err = answer, err
		ready <- index
	}
	c.flight = f
	return &f.Write
}

// withReceipt charges a large answer twice, since its receipt is a copy of it.
type withReceipt struct{ *Loan }

func (m withReceipt) Hold(bytes int) bool { return bytes <= SmallBytes || m.Loan.Hold(2*bytes) }

// conclude fills in the outcome of a write that has ended.
func (c *call) conclude(o *Outcome) {
	o.Answer, o.Problem = c.flight.answer, ProblemOf(c.flight.err)
	if o.Problem != nil {
		return
	}
	o.Revision, o.Decided = o.Answer.Revision, true
	if o.Answer.Refusal != command.Accepted {
		o.Problem, o.Decided = c.refusal(&o.Answer), o.Revision != 0
	}
}

// release gives up what c's answer holds.
func (c *call) release() {
	c.flight = nil
	c.memory.Repay()
}
