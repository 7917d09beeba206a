package service

import (
	"cmp"
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// refusal explains the answer of a write that changed nothing.
func (c *call) refusal(a *command.Answer) *Problem {
	switch a.Refusal {
	case command.ConditionFailed:
		return conditionFailed(c.subject, a.Results[0].Revision)
	case command.NotANumber:
		return NotANumber.Because("the value of %.64q is not a decimal integer; put one there, or delete the key", c.culprit(a))
	case command.Overflow:
		return Overflow.Because("the sum for %.64q does not fit a signed 64-bit integer; add less, or put a smaller value", c.culprit(a))
	case command.LockHeld:
		p := LockHeld.Because("the lock %.64q is held by another; try later, or queue for it with wait=30s", c.subject)
		p.Holder = a.Holder
		return p
	case command.LimitMismatch:
		return LimitMismatch.Because("the holders of the lock %.64q took it with another limit; give all its users the same, or wait until it is free", c.subject)
	case command.LockLost:
		if c.acquires() {
			return LockLost.Because("this Idempotency-Key's turn at the lock %.64q is over; acquire it again with a new key", c.subject)
		}
		return LockLost.Because("that token does not hold the lock %.64q; stop the work that it guarded, and acquire it again", cmp.Or(c.Fence.Lock, c.subject))
	case command.AnswerTooLarge:
		return TooLarge.Because("the transaction reads more than %d MiB, and changed nothing; get fewer keys in it", command.MaxTxnBytes>>20)
	case command.NamesTooMuch:
		return TooLarge.Because("the keys that the transaction names hold more than %d MiB, or it stores more than %.1f MiB with the values that it keeps, and it changed nothing; "+
			"split it up, or delete keys by their prefix", command.MaxNamedBytes>>20, float64(command.MaxWrittenBytes)/(1<<20))
	case command.TooMuchWork:
		return TooLarge.Because("the ranges that the transaction tests hold more than %d keys in all, or fewer large ones, and it changed nothing; "+
			"narrow them, or read them outside it", command.MaxSteps)
	case command.Mismatch:
		return IdempotencyMismatch.Because("this Idempotency-Key was used for a different request; give each request a new one")
	case command.NoSpace:
		return NoSpace.Because("the data would outgrow storage.quota; delete keys, or raise it")
	case command.ReceiptsFull:
		return Overloaded.Because("the answers kept for idempotency keys take %d MiB, and this one is large; try again in a few minutes, or get the values outside the transaction", command.MaxReceiptBytes>>20)
	case command.NoMemory:
		return NoRoom(&c.memory)
	case command.NoLease:
		return noLease()
	case command.LeaseBeyond:
		return leaseBeyond()
	case command.ForeignLease:
		return Forbidden.Because("the key %.64q is to go on a lease that another token made; have one granted to this token", c.culprit(a))
	case command.LeaseExists:
		return ConditionFailed.Because("a lease with that id is running; pick another id")
	case command.NoKey:
		return NotFound.Because("the key %.64q does not exist, so it has no value or owner to keep", c.culprit(a))
	case command.OutOfHistory:
		return HistoryGone.Because("the history has been compacted up to that revision already, or has not reached it")
	case command.Erased:
		return HistoryGone.Because("the request with this Idempotency-Key has been answered, and the values in that answer have since been erased; read the keys again")
	case command.Aborted:
		return ConditionFailed.Because("the transaction came to a branch that it must not take, and changed nothing")
	case command.NeedsUpgrade:
		return NotApplied.Because("this needs the rules of a newer release on every node; upgrade the voters and followers, and have all voters running")
	case command.QueueFull:
		return Overloaded.Because("the lock %.64q has its limit of %d waiters; try again later", c.subject, command.MaxWaiters)
	}
	if p := c.tenantRefusal(a); p != nil {
		return p
	}
	panic(fmt.Sprintf("refusal %d of a %T has no problem", a.Refusal, c.Command))
}

// culprit returns the key of the operation that caused a refusal.
func (c *call) culprit(a *command.Answer) string {
	if txn, ok := c.Command.(*command.Txn); ok {
		return txn.Culprit(a.Succeeded, a.Results).Key
	}
	return c.subject
}

func noLease() *Problem {
	return NotFound.Because("the lease has ended, or never began; have a new one granted")
}

func conditionFailed(key string, r kv.Revision) *Problem {
	if r == 0 {
		return ConditionFailed.Because("the key %.64q is absent, which the condition rules out; if_revision=0 creates it", key)
	}
	p := ConditionFailed.Because("the key %.64q is at revision %d, which the condition rules out; read it again", key, r)
	p.Revision = r
	return p
}
