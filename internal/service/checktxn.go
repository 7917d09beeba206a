package service

import (
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// MaxNesting is how deep transactions may lie within each other.
const MaxNesting = 64

func (k *check) txn(txn *command.Txn, fence command.Fence) {
	k.branches(txn, fence, MaxNesting)
	switch {
	case k.invalid != nil:
	case txn.Total() > command.MaxTxnTotal:
		k.refuse(TooLarge.Because("the transaction has more than %d conditions and operations in all; split it up", command.MaxTxnTotal))
	case txn.Bytes() > command.MaxTxnBytes:
		k.refuse(TooLarge.Because("the transaction has more than %d MiB of keys and values; split it up", command.MaxTxnBytes>>20))
	}
}

// branches checks both, since either may run.
func (k *check) branches(txn *command.Txn, fence command.Fence, depthLeft int) {
	k.refuse(CheckLength(max(len(txn.If), len(txn.Then), len(txn.Else))))
	for _, c := range txn.If {
		if c.Ranged() {
			k.span(c.Span, auth.Read)
		} else {
			k.sought(c.Key)
		}
		k.refuse(CheckValue(c.Value))
	}
	for _, branch := range [...][]command.Op{txn.Then, txn.Else} {
		for i := range branch {
			op := &branch[i]
			if op.Range != nil {
				k.span(op.Range.Span, auth.Read)
			}
			switch {
			case op.Kind == command.Abort, op.Kind == command.Select:
			case op.Kind != command.Nest:
				k.op(op, fence)
			case op.Txn == nil || depthLeft == 0:
				k.refuse(BadRequest.Because("a nested transaction is missing, or lies more than %d deep", MaxNesting))
			default:
				k.branches(op.Txn, fence, depthLeft-1)
			}
		}
	}
}

func (k *check) op(op *command.Op, fence command.Fence) {
	k.fetches = k.fetches || op.Fetches()
	switch {
	case !op.Ranged() && (op.Kind == command.Put || op.Kind == command.Delete) && !op.Items && k.caller.May(auth.Write, op.Key):
		k.refuse(CheckName("key", op.Key)) // It reads nothing, so a permission only to write will do.
		k.reach(op.Key, true)
		k.changes(op.Key)
	case !op.Ranged() && op.Kind == command.Get:
		k.sought(op.Key)
	case !op.Ranged():
		k.name("key", op.Key)
		k.changes(op.Key)
	case op.Kind == command.Delete && !op.Items:
		k.span(op.Span, auth.Write)
	default:
		k.refuse(BadRequest.Because("only a delete can be of a range of keys, and it reports no items"))
	}
	k.refuse(CheckValue(op.Value))
	if op.TTL != 0 {
		k.duration("TTL", op.TTL, command.MinTTL, command.MaxTTL)
	}
	if op.Lease != 0 {
		k.lease(op.Lease)
	}
	if op.Bind && fence.Lock == "" {
		k.refuse(BadRequest.Because("the key %.64q is to end with a lock, but none is named; give the lock and its token", op.Key))
	}
	if op.Bind {
		k.changes(fence.Lock)
	}
}
