package store

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/naive"
)

// decide has a write decided on the store as it is, and returns its update as a peer gets it.
func (f *fixture) decide(w command.Write) (u *kv.Update, answer command.Answer) {
	_, err := f.Read(func(records kv.Content) {
		d := w.Decide(command.Env{Records: records, Revision: f.applied + 1, RoomBytes: 1 << 30})
		d.Update.Seal()
		u, answer = d.Update, d.Answer
	})
	must(f.t, err)
	u, err = kv.DecodeUpdate(u.Encoded())
	must(f.t, err)
	return u, answer
}

func TestTransactionsAgreeWithANaiveModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			f, dice := newFixture(t), naive.Dice{Rand: rand.New(rand.NewPCG(seed, 0))}
			f.SetSlice(1 + dice.IntN(12))
			var past naive.Past
			for n := range 500 {
				id := dice.Lease()
				f.SetGrain(1 + dice.IntN(3))
				w := command.Write{Command: []command.Command{
					&command.RevokeLease{ID: id}, &command.GrantLease{ID: id, TTL: time.Hour}, &command.GrantLease{ID: id, TTL: time.Hour},
					dice.Txn(f.Revision()),
				}[min(dice.IntN(25), 3)]}.WithKey(fmt.Sprint(n))
				u, answer := f.decide(w)
				for !f.Prepare(u) && dice.OneIn(2) {
					f.purgeOnce()
					f.flush(keepAll)
				}
				outcome, err := f.Apply(u)
				must(t, err)
				must(t, answer.Conclude(outcome))
				after, _ := past.At(u.Revision).Apply(u.Effective(outcome))
				past = append(past, naive.State{Revision: u.Revision, Records: after})
				if txn, ok := w.Command.(*command.Txn); ok {
					must(t, past.CheckTxn(txn, u.Revision, answer))
					receipt, _ := f.Receipt(w.ID)
					replayed, err := w.Replay(receipt.Receipt, receipt.Revision, receipt.Swept)
					must(t, err)
					must(t, past.CheckTxn(txn, replayed.Revision, replayed))
				}
				cut, err := f.Cut()
				must(t, err)
				must(t, past.CheckReading(dice, cut, max(cut.Oldest(), u.Revision-min(u.Revision, kv.Revision(dice.IntN(3))))))
				cut.Close()
				if dice.OneIn(50) {
					f.flush(Retention{Bytes: 1 << 30, Above: 1})
					f.reopen()
					f.SetSlice(1 + dice.IntN(12))
				}
				_, err = f.ReadAt(kv.Present, func(got kv.Content) { must(t, after.Check(got, kv.Data.All(), id.Key())) })
				must(t, err)
			}
		})
	}
}

func TestReplacingLargeValuesLeadsToAPause(t *testing.T) {
	f, next := newFixture(t), new(kv.Update)
	f.SetGrain(2 * maxReplacedBytes) // Only a record of an earlier format holds so much itself.
	for name, size := range map[string]int{"small": 100, "large": maxReplacedBytes} {
		f.put(name, kv.Record{Value: make([]byte, size)})
		f.put(name, kv.Record{})
		if paused := !f.Prepare(next); paused != (name == "large") || !f.Prepare(next) {
			t.Errorf("after replacing a %s value, pausing once is %v", name, paused)
		}
	}
}
