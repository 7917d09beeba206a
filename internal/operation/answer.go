package operation

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Answer renders how a write ended, appending to scratch.
func (op *Operation) Answer(a *command.Answer, err error, scratch []byte) Result {
	if err != nil {
		return ProblemOf(err).Result(scratch)
	}
	if a.Refusal != command.Accepted {
		result := op.refusal(a).Result(scratch)
		result.Revision, result.Decided = a.Revision, a.Revision != 0
		return result
	}
	result, b := Result{Status: http.StatusOK}, buffer(scratch)
	switch c := op.Write.Command.(type) {
	case *command.Single:
		r := &a.Results[0]
		if c.Kind == command.Put && !r.Existed {
			result.Status = http.StatusCreated
		}
		result.ETag, b = r.Revision, b.result(&c.Op, r, a.Revision)
	case *command.Txn:
		b = b.flag(`{"succeeded":`, a.Succeeded).revision(`,"revision":`, a.Revision).raw(`,"results":[`)
		for i, ops := 0, c.Branch(a.Succeeded); i < len(ops); i++ {
			b = b.element().result(&ops[i], &a.Results[i], a.Revision)
		}
		b = b.raw("]}")
	case *command.DeletePrefix:
		b = b.deleted(a.Swept, a.Revision)
	case *command.Release:
		b = b.text(`{"name":`, op.Name).revision(`,"revision":`, a.Revision).raw("}")
	default: // An acquire or a renewal.
		b = b.text(`{"name":`, op.Name).revision(`,"token":`, a.Holder.Token).seconds(`,"ttl":`, a.Holder.TTL).raw("}")
	}
	result.Body = b.raw("\n")
	return result.at(a.Revision)
}

func (b buffer) result(op *command.Op, r *command.Result, write kv.Revision) buffer {
	if op.Kind == command.Delete {
		if r.Existed {
			return b.deleted(1, write)
		}
		return b.deleted(0, write)
	}
	if b = b.text(`{"key":`, op.Key); op.Kind != command.Put && r.Revision != 0 {
		b = b.value(r.Value)
	}
	return b.revision(`,"revision":`, r.Revision).raw("}")
}

func (b buffer) deleted(keys int, r kv.Revision) buffer {
	return b.count(`{"deleted":`, keys).revision(`,"revision":`, r).raw("}")
}

func (op *Operation) refusal(a *command.Answer) *Problem {
	switch a.Refusal {
	case command.ConditionFailed:
		return conditionFailed(op.Name, a.Results[0].Revision)
	case command.NotANumber:
		return NotANumber.Because("the value of %.64q is not a decimal integer; put one there, or delete the key", op.culprit(a))
	case command.Overflow:
		return Overflow.Because("the sum for %.64q does not fit a signed 64-bit integer; add less, or put a smaller value", op.culprit(a))
	case command.LockHeld:
		p := LockHeld.Because("the lock %.64q is held by another; try later, or queue for it with wait=30s", op.Name)
		p.holder = a.Holder
		return p
	case command.LockLost:
		if op.Kind == Acquire {
			return LockLost.Because("this Idempotency-Key's turn at the lock %.64q is over; acquire it again with a new key", op.Name)
		}
		return LockLost.Because("that token does not hold the lock %.64q; stop the work that it guarded, and acquire it again",
			cmp.Or(op.Write.Fence.Lock, op.Name))
	case command.AnswerTooLarge:
		return TooLarge.Because("the transaction reads more than %d MiB, and changed nothing; get fewer keys in it", command.MaxTxnBytes>>20)
	case command.Mismatch:
		return IdempotencyMismatch.Because("this Idempotency-Key was used for a different request; give each request a new one")
	case command.NoSpace:
		return NoSpace.Because("the data would outgrow storage.quota; delete keys, or raise it")
	case command.ReceiptsFull:
		return Overloaded.Because("the answers kept for idempotency keys take %d MiB, and this one is large; try again in a few minutes, or get the values outside the transaction", command.MaxReceiptBytes>>20)
	case command.QueueFull:
		return Overloaded.Because("the lock %.64q has its limit of %d waiters; try again later", op.Name, command.MaxWaiters)
	}
	panic(fmt.Sprintf("refusal %d of a %v has no problem", a.Refusal, op.Kind))
}

// culprit returns the key of the operation that caused a refusal.
func (op *Operation) culprit(a *command.Answer) string {
	if txn, ok := op.Write.Command.(*command.Txn); ok {
		return txn.Branch(a.Succeeded)[len(a.Results)-1].Key
	}
	return op.Name
}
