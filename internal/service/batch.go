package service

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// maxFetches is how many transactions that get values one batch has under way.
	// Their answers are made by the event loop, and wait in memory for the client.
	maxFetches = 16
	// lastStart is how long such a transaction may wait for its turn, so that it
	// ends no later than a request of its own would have.
	lastStart = 5*time.Second - replica.RequestTimeout
	// callBytes is about what an operation of a batch holds beside its body.
	callBytes = 512
)

var errHungUp = errors.New("the client hung up")

// abandoned stands in the audit trail for the outcome of an operation whose client has gone.
var abandoned = OutcomeUnknown.Because("%v", errHungUp)

// A Batch is the operations of one request: a single one, or several independent
// ones. It starts no goroutine. Its owner calls Next once for each operation, or
// until the client has gone, and then Close.
//
// A read takes its value from the store only in Next, so a slow client holds one
// value at a time. Each outcome is charged to AnswerBytes before it is made, and
// for as long as it is valid.
type Batch struct {
	service *Service
	caller  auth.Caller
	began   time.Time
	calls   []call
	// ready has the index of each call that waits for nothing more. It has room for
	// all, so the event loop never blocks on it.
	ready chan int
	// queued are the calls that wait for one of the maxFetches places.
	queued []int
	// left counts the calls that Next has not returned.
	left int
	// current is the call that Next returned last, and outcome is its.
	current *call
	outcome Outcome

	// single is set if the request is one operation by itself.
	single bool
	// place is the batch's among those in flight, and overhead is the memory of the calls themselves.
	place, overhead budget.Loan
}

// singles spares a single operation the allocation of its batch.
var singles = sync.Pool{New: func() any { return &Batch{calls: make([]call, 1), ready: make(chan int, 1)} }}

// Start begins a single operation, or returns why it is refused.
func (s *Service) Start(caller auth.Caller, op *Operation) (*Batch, *Problem) {
	c, places := call{Operation: *op}, s.limits.Requests
	if op.Wait() > 0 {
		places = s.limits.Waiters
	} else if _, renews := op.Command.(*command.Renew); renews {
		places = s.limits.Renewals
	}
	p := c.admit(caller, s.limits)
	if s.regranted(&caller, p) {
		p = c.admit(caller, s.limits)
	}
	if p != nil {
		s.recordCall(caller, &c, p)
		return nil, p
	}
	place := places.Loan(caller.Name)
	if !place.Hold(1) {
		return nil, NoRoom(&place)
	}
	b := singles.Get().(*Batch)
	b.service, b.caller, b.place, b.single, b.calls[0] = s, caller, place, true, c
	b.start()
	return b, nil
}

// Perform runs a single operation to its end. Its outcome is not charged for, and so should be small.
func (s *Service) Perform(client context.Context, caller auth.Caller, op *Operation) Outcome {
	run, p := s.Start(caller, op)
	if p != nil {
		return Outcome{Problem: p}
	}
	defer run.Close()
	_, outcome := run.Next(client)
	return *outcome
}

// StartBatch begins size operations, or returns why all are refused. It calls parse
// to fill in each, which it would be too early to do before their memory is charged.
// An operation that parse or the service refuses has that problem as its outcome.
func (s *Service) StartBatch(caller auth.Caller, size int, parse func(index int, op *Operation) *Problem) (*Batch, *Problem) {
	place, overhead := s.limits.Batches.Loan(caller.Name), s.limits.BodyBytes.Loan(caller.Name)
	if !overhead.Hold(size * callBytes) {
		return nil, NoRoom(&overhead)
	}
	// A batch keeps its place while its client reads, so it takes none from Requests.
	if !place.Hold(1) {
		overhead.Repay()
		return nil, NoRoom(&place)
	}
	b := &Batch{service: s, caller: caller, place: place, overhead: overhead}
	b.startBatch(size, parse)
	return b, nil
}

// StartRenewals is StartBatch for renewals of leases alone.
func (s *Service) StartRenewals(caller auth.Caller, size int, lease func(index int) kv.LeaseID) (*Batch, *Problem) {
	place := s.limits.Renewals.Loan(caller.Name)
	if !place.Hold(size) {
		return nil, NoRoom(&place)
	}
	b := &Batch{service: s, caller: s.tokens.Current(caller), place: place} // Its stream may be older than a grant.
	b.startBatch(size, func(i int, op *Operation) *Problem {
		op.Command = &command.RenewLease{ID: lease(i)}
		return nil
	})
	return b, nil
}

func (b *Batch) startBatch(size int, parse func(index int, op *Operation) *Problem) {
	b.began, b.calls, b.ready = time.Now(), make([]call, size), make(chan int, size)
	upToDate := false
	for i := range b.calls {
		c := &b.calls[i]
		c.problem = parse(i, &c.Operation)
		if c.problem == nil {
			c.problem = c.admit(b.caller, b.service.limits)
			if !upToDate && c.problem != nil && c.problem.Code == Forbidden {
				if upToDate = true; b.service.regranted(&b.caller, c.problem) {
					c.problem = c.admit(b.caller, b.service.limits)
				}
			}
		}
		if c.problem == nil && c.Wait() > 0 {
			c.problem = BadRequest.Because("an acquire in a batch cannot wait; send it as a request of its own")
		}
	}
	b.start()
}

func (b *Batch) start() {
	writes, fetching := make([]*replica.Write, 0, 16), 0
	reads := make([]*replica.Read, 0, 16)
	b.left = len(b.calls)
	b.service.limits.Cores.Note(b.caller.Name)
	b.checkOldLeases()
	for i := range b.calls {
		switch c := &b.calls[i]; {
		case c.problem != nil, c.Command == nil && b.service.node.Readable(c.Read.scope(), c.Read.Consistency):
			b.ready <- i
		case c.Command == nil:
			reads = append(reads, b.syncFor(i))
		case c.fetches && fetching == maxFetches:
			b.queued = append(b.queued, i)
		case c.fetches:
			fetching++
			fallthrough
		default:
			writes = append(writes, b.write(i))
		}
	}
	if len(writes) > 0 {
		b.service.node.Submit(writes...) // Together, so that they share a frame and an fsync.
	}
	if len(reads) > 0 {
		b.service.node.StartSync(reads...)
	}
}

// syncFor returns the wait that comes before a call's read.
func (b *Batch) syncFor(i int) *replica.Read {
	c := &b.calls[i]
	return &replica.Read{Scope: c.Read.scope(), TrustsClock: c.Read.Consistency == node.ReadLease, Done: func(err error) {
		c.problem = ProblemOf(err)
		b.ready <- i
	}}
}

// Ready reports whether Next has an outcome at hand.
func (b *Batch) Ready() bool { return len(b.ready) > 0 }

// Next waits for an operation to end, and returns its index and its outcome, which
// is valid until the next call of Next or Close.
//
// The end of ctx says that the client has hung up. An acquire then leaves its queue
// or gives its lock back, since nobody would renew or release it. A long read
// ends, and other operations run their course.
func (b *Batch) Next(ctx context.Context) (int, *Outcome) {
	b.release(false)
	i, cause := b.await(ctx)
	c, o := b.take(i, cause), &b.outcome
	if c.problem == nil && c.Command == nil {
		c.problem = ended(b.caller)
	}
	switch {
	case c.problem != nil:
		o.Problem = c.problem
	case c.Command == nil:
		b.service.read(ctx, b.caller, o, &c.memory)
	default:
		c.conclude(o)
	}
	b.service.recordCall(b.caller, c, o.Problem)
	if b.single {
		b.place.Repay() // Before the answer is sent, which takes as long as the client likes.
	}
	return i, o
}

// await returns the next call that has ended, and why its client will not hear of
// it, if that is so. Only a single acquire is cut short for that reason.
func (b *Batch) await(ctx context.Context) (index int, cause error) {
	if b.single && b.calls[0].acquires() {
		var closing, revoked <-chan struct{}
		if b.calls[0].Wait() > 0 {
			closing, revoked = b.service.life.Done(), b.caller.Life().Done()
		}
		select {
		case <-b.ready:
		case <-ctx.Done():
			b.ready = nil // The node has yet to send on it, so it cannot serve another batch.
		case <-closing:
			b.ready = nil
			return 0, context.Cause(b.service.life)
		case <-revoked:
			b.ready = nil
			return 0, context.Cause(b.caller.Life())
		}
	} else {
		index = <-b.ready
	}
	if ctx.Err() != nil {
		return index, errHungUp
	}
	return index, nil
}

// take makes a call the current one. This is the last moment at which a grant is
// sure to be unheard of: of an answer that fails to be sent, a part may arrive.
func (b *Batch) take(index int, unheard error) *call {
	c := &b.calls[index]
	if unheard != nil && c.flight != nil && c.acquires() {
		c.problem = ProblemOf(b.service.node.Cancel(&c.flight.Write, unheard))
		if errors.Is(unheard, auth.ErrRevoked) { // It cannot ask again, and a lock that it got is given back.
			c.problem = ProblemOf(unheard)
		}
		c.problem.HungUp = errors.Is(unheard, errHungUp)
	}
	b.left, b.current, b.outcome = b.left-1, c, Outcome{Operation: &c.Operation}
	return c
}

// release ends the current call. If that had one of the maxFetches places, the
// next in the queue gets it.
func (b *Batch) release(gone bool) {
	c := b.current
	if c == nil {
		return
	}
	c.release()
	b.current, b.outcome = nil, Outcome{}
	if !c.fetches || len(b.queued) == 0 {
		return
	}
	i := b.queued[0]
	b.queued = b.queued[1:]
	if gone || time.Since(b.began) > lastStart {
		b.calls[i].problem = Overloaded.Because("a batch runs %d transactions with gets at a time, and this one's turn did not come in %v; send it again", maxFetches, lastStart)
		b.ready <- i
		return
	}
	b.service.node.Submit(b.write(i))
}

// Close gives back all that the batch holds. It first waits for the operations that
// Next has not returned, and treats their client as gone.
func (b *Batch) Close() {
	b.release(true)
	for b.left > 0 {
		b.service.recordCall(b.caller, b.take(<-b.ready, errHungUp), abandoned)
		b.release(true)
	}
	b.place.Repay()
	b.overhead.Repay()
	if b.single && b.ready != nil {
		b.calls[0] = call{}
		*b = Batch{calls: b.calls, ready: b.ready}
		singles.Put(b)
	}
}
