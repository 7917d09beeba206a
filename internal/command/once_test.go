package command

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func keyedAcquire(key string, sharing Sharing) *Acquire {
	request := Write{Command: &Acquire{Name: "job", TTL: time.Hour, Wait: time.Hour, Sharing: sharing}}.WithKey(key).WithOldKey("old " + key)
	return request.Command.(*Acquire).Begin(&request, Attempt{member(1), 1})
}

func TestARestoredTokenIsGoodOnlyForARelease(t *testing.T) {
	for _, sharing := range []Sharing{{}, {Limit: 2}} {
		w, acquire := newWorld(t), keyedAcquire("k", sharing)
		token := w.do(acquire).Holder.Token
		tie := &Single{Op: Op{Kind: Put, Key: "tied", Bind: true}}
		w.equal(w.write(Write{Command: tie, Fence: Fence{"job", token}}).Refusal, Accepted)

		w.restored, w.rules = w.revision, kv.NewRules
		w.equal(w.write(Write{Command: tie, Fence: Fence{"job", token}}).Refusal, LockLost)
		w.equal(w.do(&Renew{Name: "job", Token: token}).Refusal, LockLost)
		w.equal(w.do(acquire).Refusal, LockLost)
		w.equal(w.do(acquire.Repeat()).Refusal, LockLost)
		w.equal([]int{len(Inspect(w, "job").Holders), len(w.data())}, []int{1, 1})

		w.equal(w.do(&Release{Name: "job", Token: token}).Refusal, Accepted)
		w.equal(len(w.data()), 0)
		next := w.do(keyedAcquire("next", sharing)).Holder.Token
		w.equal(w.write(Write{Command: tie, Fence: Fence{"job", next}}).Refusal, Accepted)
	}
}

func TestATicketOutlastsTheSwitchOfRules(t *testing.T) {
	w, holder, waiter, later := newWorld(t), keyedAcquire("holder", Sharing{}), keyedAcquire("waiter", Sharing{}), keyedAcquire("later", Sharing{})
	token := w.do(holder).Holder.Token
	w.do(waiter)
	w.rules = kv.NewRules
	w.do(later)
	w.equal(w.records[WaiterKey("job", waiter.oldTicket)].Revision != 0 && w.records[WaiterKey("job", later.ticket)].Revision != 0, true)

	w.equal(w.do(holder).Holder.Token, token)
	w.equal(w.do(waiter).Queued, true)
	w.equal(len(Inspect(w, "job").Waiters), 2)
	for _, next := range []*Acquire{waiter, later} {
		w.do(&Release{Name: "job", Token: token})
		standing, answer := next.Standing(w)
		w.equal(standing, Granted)
		token = answer.Holder.Token
	}
}
