package service

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// maxAnswerBytes bounds the keys of an answer. It leaves a gRPC message room for the rest.
	maxAnswerBytes = math.MaxInt32 - 1<<20
	// windowBytes is the most of them that is kept in memory.
	windowBytes = 16 << 20
	// maxPatience bounds the wait for room for them.
	maxPatience = 30 * time.Second
	// briefEntries is the size of a transaction that may hold updates up, if it has no span.
	briefEntries = 8
)

// A Transaction is one whose operations may have a command.Range.
type Transaction struct {
	*command.Txn
	// Stale lets one that cannot write miss writes which have been answered. It still waits if it
	// names a revision that this node lacks, since another may have told the client of that.
	Stale bool
	// Encoder returns the one for the ranges of a kind of operation.
	Encoder func(command.OpKind) Encoder
}

// Transact runs a transaction to its end. The answer's revision is its own if it changed a key, and
// else the one that it read, which is no lower than that of any write answered before the call.
// The selections lie in the spool, which the caller closes in any case. Only reading ends with ctx.
func (s *Service) Transact(ctx context.Context, caller auth.Caller, txn Transaction) (answer command.Answer, _ *Spool, p *Problem) {
	c := call{Operation: Operation{Command: txn.Txn}}
	consistency, p := node.Quorum, c.admit(caller, s.limits)
	if s.regranted(&caller, p) {
		p = c.admit(caller, s.limits)
	}
	t := &transaction{Transaction: txn, ctx: ctx, caller: caller, Spool: s.newSpool(caller)}
	writing := txn.Has(writes)
	if (txn.Stale || writing) && !txn.Has(func(op *command.Op) bool { return reads(op) && op.Range.At != 0 && isAhead(op.Range.At, s.Revision()) }) {
		consistency = node.Stale // A write makes sure of the present by itself.
	}
	switch {
	case !writing:
		place := s.limits.Requests.Loan(caller.Name)
		defer place.Repay()
		if p == nil {
			p = s.enter(caller, &place, consistency)
		}
		if s.record(audit.All, caller, "range", c.subject, p); p == nil {
			answer, p = t.evaluate(kv.Present, 0, false)
		}
	case p != nil:
		s.recordCall(caller, &c, p)
	default:
		if p = s.sync(consistency); p == nil {
			answer, p = t.write()
		}
	}
	return answer, t.Spool, p
}

func writes(op *command.Op) bool {
	return op.Kind == command.Put || op.Kind == command.Delete || op.Kind == command.Add
}

func reads(op *command.Op) bool { return op.Range != nil }

// isAhead takes revision 1 to be that of an empty store too, as etcd does.
func isAhead(at, present kv.Revision) bool { return at > max(present, 1) }

// unreadable returns a problem if a range's revision is not to be had, or if etcd's API has been compacted past it.
func (s *Service) unreadable(at, present kv.Revision) *Problem {
	if at == 0 {
		return nil
	}
	if now := s.node.Store().Usage(); !isAhead(at, present) && at >= max(now.Oldest, now.Compacted) {
		return nil
	}
	p := s.outOfHistory(at)
	p.Ahead = isAhead(at, present)
	return p
}

// A transaction is a Transaction under way, and the command.Reading of it.
type transaction struct {
	Transaction
	*Spool
	ctx    context.Context
	caller auth.Caller
	// cut is that of the present attempt, unless it is brief. failure is why it has ended early.
	cut     *scan
	failure *Problem
	steps   int
}

func (t *transaction) write() (answer command.Answer, p *Problem) {
	then, otherwise := command.Txn{Then: t.Then}, command.Txn{Then: t.Else}
	// A rehearsal refuses an answer that cannot be made while nothing is applied, and sets its room aside.
	if then.Has(writes) && then.Has(reads) || otherwise.Has(writes) && otherwise.Has(reads) {
		if _, p = t.evaluate(kv.Present, 0, true); p != nil && p.Code != HistoryGone {
			return answer, p
		}
	}
	answer, changed, p := t.submit()
	// One that changed nothing has waited only for its own keys, so its revision may be below that
	// of a write which was answered before it began. It is a read, then, if it still changes nothing.
	if p == nil && !changed {
		if p = t.s.SyncFor(t.caller); p == nil {
			answer, p = t.evaluate(kv.Present, 0, false)
		}
		if p != nil || answer.Refusal == command.Accepted && !t.Changes(answer.Succeeded, answer.Results) {
			return answer, p
		}
		answer, changed, p = t.submit()
	}
	switch ran := (command.Txn{Then: t.Branch(answer.Succeeded)}); {
	case p != nil, !ran.Has(reads):
		t.Close()
		return answer, p
	case !changed:
		return t.evaluate(answer.Revision, 0, false)
	}
	whole, p := t.evaluate(answer.Revision-1, answer.Revision, false)
	if p != nil || whole.Refusal != command.Accepted {
		return answer, OutcomeUnknown.Because("the transaction was applied at revision %d, but its answer could not be made; read the keys again", answer.Revision)
	}
	return whole, nil
}

// submit has the event loop decide all but the ranges.
func (t *transaction) submit() (answer command.Answer, changed bool, p *Problem) {
	present := t.s.Revision()
	sent := t.WithoutRanges(func(r *command.Range) bool { return t.s.unreadable(r.At, present) == nil })
	o := t.s.Perform(t.ctx, t.caller, &Operation{Command: sent})
	if answer, p = o.Answer, o.Problem; answer.Refusal == command.Aborted {
		p = cmp.Or(t.s.unreadable(sent.Culprit(answer.Succeeded, answer.Results).Range.At, present), p)
	}
	return answer, p == nil && sent.Changes(answer.Succeeded, answer.Results), p
}

// evaluate answers from the records at a revision. The answer's revision is own, or else the one
// that was read. It waits for room for most of the time that the client has.
func (t *transaction) evaluate(at, own kv.Revision, rehearsal bool) (answer command.Answer, p *Problem) {
	var patience context.Context
	for {
		t.begin(rehearsal)
		if answer, p = t.attempt(at, own); p == nil {
			p = t.finish()
		}
		if !t.lacking {
			return answer, p
		}
		if patience == nil {
			wait := maxPatience
			if deadline, ok := t.ctx.Deadline(); ok {
				wait = min(wait, time.Until(deadline)/10*9)
			}
			lasting, stop := until(t.ctx, t.s.life)
			defer stop()
			patience, stop = context.WithTimeout(lasting, wait)
			defer stop()
		}
		if !t.await(patience) {
			return answer, p
		}
	}
}

func (t *transaction) attempt(at, own kv.Revision) (answer command.Answer, p *Problem) {
	t.cut, t.failure = nil, nil
	var err error
	if t.brief() {
		at, err = t.s.node.Store().ReadAt(at, func(records kv.Content) { answer = t.Evaluate(records, cmp.Or(own, kv.MaxRevision), t) })
	} else if t.cut, err = t.s.scan(t.ctx, t.caller); err == nil {
		defer t.cut.Close()
		if at == kv.Present {
			at = t.cut.Revision()
		}
		err = t.cut.ReadAt(at, func(records kv.Content) { answer = t.Evaluate(records, cmp.Or(own, at+1), t) })
	}
	answer.Revision = cmp.Or(own, at)
	return answer, cmp.Or(ProblemOf(err), t.failure, t.problem)
}

// brief reports whether the transaction may read the store itself, which spares it a cut.
func (t *transaction) brief() bool {
	ranges := 0
	return !t.Scans() && t.Total() <= briefEntries && !t.Has(func(op *command.Op) bool {
		if r := op.Range; r != nil {
			ranges++
			return op.Ranged() || ranges > 1 || r.At != 0 || !r.Span.Single()
		}
		return op.Ranged()
	})
}

// ReadAt implements command.Reading.
func (t *transaction) ReadAt(at kv.Revision, read func(kv.Content)) bool {
	if p := t.s.unreadable(at, t.cut.Revision()); p != nil {
		t.failure = p
	} else if err := t.cut.ReadAt(min(at, t.cut.Revision()), read); errors.Is(err, store.ErrHistoryGone) {
		t.failure = t.s.outOfHistory(at)
	} else if err != nil {
		t.failure = ProblemOf(err)
	}
	return t.failure == nil
}

// Begin implements command.Reading.
func (t *transaction) Begin(kind command.OpKind) {
	if t.encode = t.Encoder(kind); t.cut != nil {
		t.cut.giveWay()
	}
}

// Add implements command.Reading. A range that has outgrown the memory ends with its client.
func (t *transaction) Add(k kv.Key, r kv.Record) bool {
	return (t.filed == 0 || !t.Over()) && t.Spool.Add(k, r)
}

// Over implements command.Reading. The store cannot close under a cut, so a long reading ends with the node.
func (t *transaction) Over() bool {
	if t.steps++; t.failure == nil && t.cut != nil && t.steps > briefEntries {
		t.failure = ProblemOf(cmp.Or(context.Cause(t.s.life), t.ctx.Err()))
	}
	return t.failure != nil || t.problem != nil
}
