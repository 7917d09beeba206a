package naive

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// CheckTxn compares what a transaction answered at a revision, and what it left of users'
// keys, with what it should have. It knows of no fence, no TTL and no limit of size.
// Its caller may put no key on the foreign leases.
func (p Past) CheckTxn(txn *command.Txn, at kv.Revision, answer command.Answer, foreign ...kv.LeaseID) error {
	run := txnRun{before: p.At(at - 1), now: Records{}, at: at, foreign: foreign}
	maps.Copy(run.now, run.before)
	want, refusal := run.txn(txn)
	switch got := (command.Result{Succeeded: answer.Succeeded, Results: answer.Results}); {
	case answer.Refusal != refusal:
		return fmt.Errorf("the refusal at %d is %d, want %d", at, answer.Refusal, refusal)
	case refusal != command.Accepted:
		run.now = run.before
	case fmt.Sprint(got) != fmt.Sprint(want):
		return fmt.Errorf("the answer at %d is\n%v, want\n%v", at, got, want)
	}
	if got, want := p.At(at).In(kv.Data.All()), run.now.In(kv.Data.All()); !slices.EqualFunc(got, want, sameItem) {
		return fmt.Errorf("the transaction at %d leaves\n%.2000s, want\n%.2000s", at, fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}

type txnRun struct {
	before, now Records
	at          kv.Revision
	foreign     []kv.LeaseID
	// past and selected are for ranges.
	past     Past
	selected []kv.Item
}

func spanOf(key string, span kv.Span) kv.Span {
	if span == (kv.Span{}) {
		return kv.Data.Key(key).Only()
	}
	return span
}

func (run *txnRun) txn(txn *command.Txn) (all command.Result, _ command.Refusal) {
	all.Succeeded = true
	for _, c := range txn.If {
		items := run.before.In(spanOf(c.Key, c.Span))
		if items == nil {
			items = []kv.Item{{}}
		}
		for _, item := range items {
			all.Succeeded = all.Succeeded && holds(c, item.Record)
		}
	}
	for _, op := range txn.Branch(all.Succeeded) {
		result, refusal := run.op(op)
		if refusal != command.Accepted {
			return all, refusal
		}
		all.Results = append(all.Results, result)
	}
	return all, command.Accepted
}

func holds(c command.Condition, r kv.Record) bool {
	order := map[command.Field]int{
		command.Modified: cmp.Compare(r.Revision, c.Revision), command.Created: cmp.Compare(r.Created, c.Revision),
		command.Version: cmp.Compare(int64(r.Version), c.Number), command.Lease: cmp.Compare(int64(r.Lease), c.Number),
	}[c.Field]
	if c.ByValue && !r.Exists() {
		return false
	} else if c.ByValue {
		order = bytes.Compare(r.Value, c.Value)
	}
	return map[command.Relation]bool{command.Equal: order == 0, command.Unequal: order != 0, command.Less: order < 0, command.Greater: order > 0}[c.Is]
}

func (run *txnRun) op(op command.Op) (result command.Result, _ command.Refusal) {
	if op.Kind == command.Nest {
		return run.txn(op.Txn)
	}
	if op.Range != nil {
		result.Selection = run.read(op.Range)
	}
	if op.Kind == command.Select {
		return result, command.Accepted
	}
	found := run.now.In(spanOf(op.Key, op.Span))
	result.Existed = found != nil
	for _, item := range found {
		if op.KeysOnly {
			item.Record.Value = nil
		}
		if op.Items {
			result.Items = append(result.Items, item)
		}
		if op.Kind == command.Delete {
			delete(run.now, item.Key)
		}
	}
	if op.Ranged() {
		result.Count = len(found)
		return result, command.Accepted
	}
	k, refusal := kv.Data.Key(op.Key), command.Accepted
	if op.Kind == command.Put || op.Kind == command.Add {
		refusal = run.write(k, op)
	}
	result.Revision = run.now[k].Revision
	if op.Kind == command.Add || op.Kind == command.Get && !op.Items {
		result.Value = run.now[k].Value
	}
	return result, refusal
}

func (run *txnRun) write(k kv.Key, op command.Op) command.Refusal {
	old, existed := run.now[k]
	r := kv.Record{Value: op.Value, Lease: op.Lease}
	if op.SameValue {
		r.Value = old.Value
	}
	switch n, err := strconv.ParseInt(string(old.Value), 10, 64); {
	case op.Kind == command.Add && existed && err != nil:
		return command.NotANumber
	case op.Kind == command.Add:
		r = old
		r.Value = fmt.Append(nil, n+op.By)
	case op.Lease != 0 && run.now[op.Lease.Key()].Revision == 0:
		return command.NoLease
	case slices.Contains(run.foreign, op.Lease) && old.Lease != op.Lease:
		return command.ForeignLease
	case (op.SameValue || op.SameOwner) && !existed:
		return command.NoKey
	case op.SameOwner:
		r.SetOwner(old.Owner())
	}
	r.Revision, r.Created, r.Version = run.at, cmp.Or(old.Created, run.at), old.Version+1
	run.now[k] = r
	return command.Accepted
}
