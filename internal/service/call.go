package service

import (
	"cmp"
	"strconv"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// A call is one operation on its way through a Batch.
type call struct {
	Operation
	// problem is set if it has failed before it came to a read or a write.
	problem *Problem
	findings
	// flight is set once it has been handed to the node as a write.
	flight *flight
	// memory is what its answer has borrowed.
	memory budget.Loan
}

// A flight is a write and the place for its end. It is apart from its call, since
// the node may keep it for longer than the call lasts.
type flight struct {
	replica.Write
	answer command.Answer
	err    error
}

// admit validates and authorizes c.
func (c *call) admit(caller auth.Caller, limits *budget.Budget) *Problem {
	k := check{caller: caller}
	p := k.operation(&c.Operation)
	c.findings, c.memory = k.findings, limits.AnswerBytes.Loan(caller.Name)
	return p
}

func (c *call) acquires() bool {
	_, ok := c.Command.(*command.Acquire)
	return ok
}

// write returns a call as the node takes it. Its end sends index to r.ready.
func (b *Batch) write(index int) *replica.Write {
	c, ready, holdups := &b.calls[index], b.ready, &b.service.limits.Holdups
	w := command.Write{Command: c.Command, Fence: c.Fence, Author: b.caller.Name, Pass: b.caller.Pass()}
	if c.leases != nil || c.acquires() {
		w.Grants = b.caller.Spans(auth.Write)
	}
	if c.IdempotencyKey != "" {
		w = c.withKey(w, b.caller)
	}
	// An acquire has its ticket for as long as a repeat could do harm.
	if w.Keyed() && !c.acquires() {
		w.Since = c.FirstSent.since(b.service.node.Store())
	}
	// What a write gets is known only when it is decided, so it is charged then.
	if c.fetches && w.Keyed() {
		w.Memory = withReceipt{&c.memory}
	} else if c.fetches {
		w.Memory = &c.memory
	}
	f := new(flight)
	f.Write.Write, f.Done = w, func(answer command.Answer, err error) {
		if f.HeldBack {
			holdups.Note(f.Author, "writes")
		}
		f.answer, f.err = answer, err
		ready <- index
	}
	c.flight = f
	return &f.Write
}

// withKey puts w under c's idempotency key. Each name has keys of its own, so no edit of grants
// changes an id, and nobody can spoil the keys of a name that they may not write. A receipt answers
// only the very same request, all of whose names its caller has just been allowed.
func (c *call) withKey(w command.Write, caller auth.Caller) command.Write {
	name := cmp.Or(c.written, c.subject)
	if !caller.May(auth.Write, name) { // A caller that only reads must leave nothing behind, not even a receipt.
		return w
	}
	within := func(scope string) string { return strconv.Itoa(len(scope)) + ":" + scope + c.IdempotencyKey }
	return w.WithKey("name " + within(name)).WithOldKey(within(caller.Widest(name)))
}

// withReceipt charges a large answer twice, since its receipt is a copy of it.
type withReceipt struct{ *budget.Loan }

func (m withReceipt) Hold(bytes int) bool { return bytes <= budget.SmallBytes || m.Loan.Hold(2*bytes) }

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
