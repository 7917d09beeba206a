package service

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func leased(key string, id kv.LeaseID) Operation {
	return Operation{Command: &command.Single{Op: command.Op{Kind: command.Put, Key: key, Leasing: command.Leasing{Lease: id}}}}
}

func TestALeaseTakesItsKeysAlong(t *testing.T) {
	f := newFixture(t)
	f.want(NotFound, leased("a", 7))
	f.want(success, Operation{Command: &command.GrantLease{ID: 7, TTL: time.Hour}})
	f.want(ConditionFailed, Operation{Command: &command.GrantLease{ID: 7, TTL: time.Hour}})
	for _, op := range []Operation{leased("a", 7), leased("b", 7), leased("c", 7), put("c", "no longer leased")} {
		f.want(success, op)
	}
	var keys items
	if o := f.want(success, Operation{Read: Read{Lease: 7, Into: &keys}}); len(keys.all) != 2 || o.Left < time.Minute || o.Record.TTL != time.Hour {
		t.Errorf("the lease has %v, and %v of %v left", keys.all, o.Left, o.Record.TTL)
	}
	if o := f.want(success, Operation{Command: &command.RenewLease{ID: 7}}); o.Answer.TTL != time.Hour {
		t.Errorf("a renewal is for %v", o.Answer.TTL)
	}
	if o := f.want(success, Operation{Command: &command.RevokeLease{ID: 7}}); o.Answer.Swept != 2 {
		t.Errorf("the revocation removed %d keys", o.Answer.Swept)
	}
	f.want(NotFound, get("a"))
	f.want(success, get("c"))
	f.want(NotFound, Operation{Command: &command.RenewLease{ID: 7}})

	f.want(success, Operation{Command: &command.GrantLease{ID: 8, TTL: time.Second}})
	f.want(success, leased("d", 8))
	f.eventually("the lease has expired", func() bool { return f.alone(get("d")).Problem != nil })
	f.want(NotFound, Operation{Read: Read{Lease: 8}})
}

func TestCompactingBoundsOnlyEtcdsAPI(t *testing.T) {
	f := newFixture(t)
	first, second := f.want(success, put("a", "1")).Revision, f.want(success, put("a", "2")).Revision
	f.want(success, Operation{Read: Read{Name: "a", At: &first}})
	f.want(HistoryGone, Operation{Command: &command.Compact{Floor: 1 << 40}})
	f.want(success, Operation{Command: &command.Compact{Floor: second}})
	f.want(HistoryGone, Operation{Command: &command.Compact{Floor: second}})
	f.want(success, Operation{Read: Read{Name: "a", At: &second}})
	f.want(success, Operation{Read: Read{Name: "a", At: &first}})
	for at, want := range map[kv.Revision]Code{first: HistoryGone, second: success} {
		f.transact(want, command.Txn{Then: []command.Op{selection(command.Range{Span: kv.Data.All(), At: at})}})
	}
	for w, want := range map[Watch]Code{{After: second - 2, Etcd: true}: HistoryGone, {After: second - 1, Etcd: true}: success, {After: first - 1, Previous: true}: success} {
		w.Key, w.Resumes = "a", true
		stream, p := f.Watch(f.caller, w, func() {})
		f.check(p, want)
		if p == nil {
			stream.Close()
		}
	}
}
