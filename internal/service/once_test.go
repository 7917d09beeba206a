package service

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

func keyed(op Operation) Operation {
	op.IdempotencyKey = "k"
	return op
}

func (f fixture) within(name string, prefixes ...string) fixture {
	var grants []auth.Grant
	for _, prefix := range prefixes {
		grants = append(grants, auth.Grant{Prefix: prefix})
	}
	return f.as(auth.NewCaller(name, grants...))
}

// submit passes the service by.
func (f fixture) submit(w command.Write) command.Answer {
	done := make(chan command.Answer, 1)
	f.node.Submit(&replica.Write{Write: w, Done: func(a command.Answer, err error) {
		if err != nil {
			f.t.Error(err)
		}
		done <- a
	}})
	return <-done
}

func TestAnIdempotencyKeyBelongsToTheFirstName(t *testing.T) {
	f := newFixture(t)
	first := f.within("", "a").want(success, keyed(put("abc", "v"))).Revision
	for _, later := range []fixture{f, f.within("", "ab"), f.within("app", "b", "abc")} {
		if got := later.want(success, keyed(put("abc", "v"))).Revision; got != first {
			t.Errorf("a repeat with %v has revision %d, want %d", later.caller.Grants(), got, first)
		}
	}
	f.want(IdempotencyMismatch, keyed(put("abc", "other")))
	if f.want(success, keyed(put("abd", "v"))).Revision == first {
		t.Error("a write to another name is taken for a repeat")
	}
}

func TestAReceiptTellsNothingBeyondItsCallersGrants(t *testing.T) {
	f := newFixture(t)
	f.want(success, put("secret", "s"))
	write, read := command.Op{Kind: command.Put, Key: "a"}, command.Op{Kind: command.Get, Key: "secret"}
	f.want(success, keyed(txn(write, read)))
	f.within("", "a").want(Forbidden, keyed(txn(write, read)))
	if o := f.within("", "a").want(IdempotencyMismatch, keyed(txn(write))); o.Answer.Results != nil {
		t.Errorf("the refusal comes with %+v", o.Answer.Results)
	}
}

func TestAReceiptOfTheSecondReleaseAnswersItsRepeat(t *testing.T) {
	f := newFixture(t)
	first := f.submit(command.Write{Command: put("a/1", "v").Command}.WithKey("2:a/k")).Revision
	tenant := f.within("", "a/")
	if repeat, other := tenant.want(success, keyed(put("a/1", "v"))), tenant.want(success, keyed(put("a/2", "v"))); repeat.Revision != first || other.Revision == first {
		t.Errorf("got revision %d, then %d for its repeat and %d for another name", first, repeat.Revision, other.Revision)
	}
}

func TestARepeatIsRefusedOnceItsReceiptMayBeGone(t *testing.T) {
	f := newFixture(t)
	op := keyed(put("a", "v"))
	op.FirstSent.After = f.want(success, put("before", "")).Revision
	first := f.want(success, op).Revision
	f.submit(command.Write{Command: &command.Forget{Through: first}})
	for _, sent := range []FirstSent{op.FirstSent, {Ago: time.Hour}, {After: first, Ago: time.Hour}} {
		op.FirstSent = sent
		if !f.want(OutcomeUnknown, op).Problem.Final {
			t.Errorf("with %+v the client is to try again", sent)
		}
	}
	if got := f.want(success, get("a")).Record.Revision; got != first {
		t.Errorf("the key is at revision %d, want %d", got, first)
	}
	f.want(success, Operation{Command: &command.Acquire{Name: "l", TTL: time.Hour}, IdempotencyKey: "k", FirstSent: FirstSent{Ago: time.Hour}})
}

func grantOf(id kv.LeaseID) Operation {
	return Operation{Command: &command.GrantLease{ID: id, TTL: time.Hour}}
}

func TestALimitedCallerPutsKeysOnlyOnItsOwnLeases(t *testing.T) {
	f := newFixture(t)
	f.eventually("the rules are new", func() bool { return f.node.Store().Usage().Rules == kv.NewRules })
	makers := []fixture{f, f.within("a", "k"), f.within("b", "k"), f.within("", "k"), f.within("", "k", "l")}
	for i, maker := range makers {
		id := kv.LeaseID(i + 1)
		maker.want(success, grantOf(id))
		maker.want(success, Operation{Command: &command.RenewLease{ID: id}})
		attach := leased("k", id).Command.(*command.Single).Op
		for j, user := range makers {
			want := map[bool]Code{true: success, false: Forbidden}[j == i || j == 0]
			for _, op := range []Operation{leased("k", id), txn(attach, command.Op{Kind: command.Delete, Span: kv.Data.Key("k/").AsPrefix()})} {
				f.want(success, put("k", "on no lease"))
				user.want(want, op)
			}
		}
	}
	f.within("a", "other").want(success, leased("other", 2)) // Its grants have been edited.
}

func TestALeaseIsJudgedByTheKeysThatItHasWhenItChanges(t *testing.T) {
	f := newFixture(t)
	f.eventually("the rules are new", func() bool { return f.node.Store().Usage().Rules == kv.NewRules })
	tenant := f.within("", "a/", "c/")
	for i, foreign := range []string{"a", "b/k", "d"} {
		id := kv.LeaseID(i + 1)
		renew, revoke := Operation{Command: &command.RenewLease{ID: id}}, Operation{Command: &command.RevokeLease{ID: id}}
		tenant.want(success, grantOf(id))
		tenant.want(success, leased("a/k", id))
		tenant.want(success, leased("c/k", id))
		f.want(success, leased(foreign, id))
		tenant.want(Forbidden, renew)
		tenant.want(Forbidden, revoke)
		f.want(success, get(foreign))

		f.want(success, put(foreign, "on no lease"))
		if o := tenant.want(success, renew); o.Answer.TTL != time.Hour {
			t.Errorf("a renewal is for %v", o.Answer.TTL)
		}
		if o := tenant.want(success, revoke); o.Answer.Swept != 2 {
			t.Errorf("the revocation removed %d keys", o.Answer.Swept)
		}
		tenant.want(NotFound, renew)
	}
}
