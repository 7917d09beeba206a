package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// pausesOf applies an update, and returns how many pauses its reading took.
func (f *fixture) pausesOf(u kv.Update) (pauses int) {
	u.Revision = f.Revision() + 1
	u.Seal()
	for !f.Prepare(&u) {
		pauses++
	}
	_, err := f.Apply(&u)
	must(f.t, err)
	return pauses
}

func TestDeadRecordsAreNotWalkedAgain(t *testing.T) {
	owner, everything := kv.Owner{Lease: 7}, kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.All()}}}
	for name, killer := range map[string]kv.Sweep{"a range": everything.Sweeps[0], "an owner": owner.Sweep()} {
		f := newFixture(t)
		f.SetSlice(100)
		for i := range 5000 {
			f.put(fmt.Sprint(i), kv.Record{Lease: owner.Lease})
		}
		f.pausesOf(kv.Update{Sweeps: kv.Sweeps{killer}})
		if killer.Owner.Exists() {
			f.pausesOf(everything) // This walk finds them.
		}
		f.put("2500+", kv.Record{})
		if pauses := f.pausesOf(everything); pauses > 1 || f.Usage().Keys != 0 {
			t.Errorf("after the end of %s, a delete takes %d slices and leaves %d keys", name, pauses, f.Usage().Keys)
		}
	}
}

func TestGapsHideNoLiveRecord(t *testing.T) {
	for seed := range uint64(10) {
		f, dice := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		f.SetSlice(4)
		key := func() kv.Key { return kv.Data.Key(fmt.Sprintf("%03d", dice.IntN(300))) }
		want := map[kv.Key]kv.Record{}
		for range 60 {
			var u kv.Update
			if sweep := (kv.Sweep{Span: kv.Span{From: key(), To: key()}, Owner: kv.Owner{Lease: kv.LeaseID(dice.IntN(2))}}); !sweep.Span.Empty() {
				u.Sweeps = kv.Sweeps{sweep}
				maps.DeleteFunc(want, func(k kv.Key, r kv.Record) bool { return sweep.Covers(k, &r) })
			}
			for range 1 << dice.IntN(8) {
				if k := key(); !slices.ContainsFunc(u.Accesses, func(a kv.Access) bool { return a.Key == k }) {
					want[k] = kv.Record{Lease: kv.LeaseID(min(dice.IntN(20), 1))}
					u.Accesses = append(u.Accesses, f.putting(k.Name(), want[k]))
				}
			}
			f.apply(u)
			if dice.IntN(8) == 0 {
				f.flush(keepAll)
				f.purgeOnce()
			}
			var got []kv.Key
			_, err := f.ReadAt(kv.Present, func(c kv.Content) {
				for k := range c.Range(kv.Data.All()) {
					got = append(got, k)
				}
			})
			must(t, err)
			if !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
				t.Fatalf("seed %d, revision %d: the store has %q", seed, f.Revision(), got)
			}
		}
	}
}
