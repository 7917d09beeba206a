package store

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestSizesLevelOff(t *testing.T) {
	f := newFixture(t)
	written := 0
	churn := func(rounds int) (int64, Usage) {
		for range rounds {
			for range 100 {
				written++
				r := kv.Record{Value: make([]byte, 200+written%2*1000), TTL: time.Hour, TimedAt: f.Revision() + 1, Lock: fmt.Sprint(written)}
				f.apply(kv.Update{Accesses: []kv.Access{f.putting(fmt.Sprint(written%300), r)}, Receipt: receiptNumber(written)})
			}
			f.Advance(30 * time.Second)
			f.apply(kv.Update{Forget: f.StaleReceipts()})
			f.flush(Retention{Bytes: 64 << 10, NeededBytes: 256 << 10}) // With a peer that never catches up.
		}
		info, err := os.Stat(f.path)
		must(t, err)
		return info.Size(), f.Usage()
	}
	earlyBytes, early := churn(50)
	lateBytes, late := churn(200)
	if lateBytes > earlyBytes*3/2 || late.Receipts > early.Receipts || late.Timers != 300 || late.HistoryBytes > 256<<10+maxChunkWorth {
		t.Errorf("grew from %d bytes, %+v\nto %d bytes, %+v", earlyBytes, early, lateBytes, late)
	}
}

func TestHistoryWaitsForALaggingPeerUpToALimit(t *testing.T) {
	const keepBytes = 4 * maxChunkWorth
	f := newFixture(t)
	for range 40 {
		f.put("a", kv.Record{Value: make([]byte, maxChunkWorth)})
	}
	for _, step := range []struct{ needed, floor kv.Revision }{{0, 24}, {30, 30}, {40, 36}} {
		f.flush(Retention{Bytes: keepBytes, Needed: step.needed, NeededBytes: 4 * keepBytes})
		if got := f.Usage().HistoryFloor; got != step.floor {
			t.Errorf("with a peer at %d the floor is %d, want %d", step.needed, got, step.floor)
		}
	}
}

func TestReceiptsGoStaleOnlyAfterTheirLifetime(t *testing.T) {
	f := newFixture(t)
	f.apply(kv.Update{Receipt: receiptNumber(1)})
	f.Advance(time.Minute)
	f.apply(kv.Update{Receipt: receiptNumber(2)})
	f.flush(keepAll)
	f.reopen()
	for want, wait := range []time.Duration{receiptLifetime - time.Minute - 1, 1, time.Minute} {
		f.Advance(wait)
		if f.StaleReceipts() != kv.Revision(want) {
			t.Errorf("at %v receipts are stale through %d, want %d", time.Duration(f.Clock()), f.StaleReceipts(), want)
		}
	}
}

func TestReadersSeeWholeUpdates(t *testing.T) {
	f := newFixture(t)
	var done atomic.Bool
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer done.Store(true)
	pair := func(s kv.Content) {
		a := s.Record("ka")
		for _, b := range s.Range(kv.Key("kb").AsPrefix()) {
			if a.Revision != b.Revision {
				t.Errorf("saw a at %d and b at %d", a.Revision, b.Revision)
			}
		}
	}
	for _, read := range []func() error{
		func() error { _, err := f.Read(pair); return err },
		func() error { _, _, err := f.Get("ka"); return err },
		func() error { _, _, err := f.History(f.Revision()/2, 1<<10); return err },
		func() error {
			cut, err := f.Cut()
			if err != nil {
				return err
			}
			defer cut.Close()
			return cut.Read(pair)
		},
	} {
		tasks.Go(func() {
			for i := 0; i < 20_000 && !done.Load(); i++ {
				if err := read(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 40 {
		flush, flushed := f.BeginFlush(keepAll), make(chan error, 1)
		go func() { flushed <- flush.Commit() }()
		for range 20 {
			f.apply(kv.Update{Accesses: []kv.Access{f.putting("a", kv.Record{}), f.putting("b", kv.Record{})}})
		}
		must(t, <-flushed)
	}
}

func TestAClosedStoreRefuses(t *testing.T) {
	f := newFixture(t)
	must(t, f.Close())
	_, _, getErr := f.Get("ka")
	_, readErr := f.Read(func(kv.Content) {})
	_, cutErr := f.Cut()
	_, _, historyErr := f.History(0, 1)
	_, applyErr := f.Apply(&kv.Update{Revision: 1})
	for _, err := range []error{getErr, readErr, cutErr, historyErr, applyErr} {
		wantError(t, err, ErrClosed)
	}
}

// Keys that only ever grow stay ahead of a tour, which must end all the same.
func TestATourEndsWhateverIsWritten(t *testing.T) {
	f := newFixture(t)
	const perFlush = 20
	for i := range 4 * tourFlushes * perFlush {
		f.put(fmt.Sprintf("%06d", i), kv.Record{})
		if i%perFlush == 0 {
			f.flush(Retention{Above: 1})
		}
		if behind := f.applied - f.settled; behind > 2*tourFlushes*perFlush {
			t.Fatalf("after %d keys, the disk's records are %d updates behind", i, behind)
		}
	}
	if f.Usage().Settled {
		t.Fatal("no record was left for a later flush")
	}
	for range 2 * tourFlushes {
		f.flush(Retention{Above: 1})
	}
	if !f.Usage().Settled || f.active.Len() > 0 {
		t.Errorf("two idle tours left %d entries in the overlay", f.active.Len())
	}
}

func TestATourGoesOnAfterARestart(t *testing.T) {
	f := newFixture(t)
	for i := range 10 * tourFlushes {
		f.put(fmt.Sprint(i), kv.Record{})
	}
	for range tourFlushes {
		f.flush(Retention{Above: 1})
		f.reopen()
	}
	if !f.Usage().Settled {
		t.Errorf("the disk's records are at %d of %d", f.settled, f.applied)
	}
}

func TestRevisionBeforeShowsWhetherAReceiptMayHaveGoneSince(t *testing.T) {
	f := newFixture(t)
	f.apply(kv.Update{Receipt: receiptNumber(1)})
	first := f.Revision()
	f.Advance(receiptLifetime)
	f.apply(kv.Update{Forget: f.StaleReceipts()})
	f.apply(kv.Update{Receipt: receiptNumber(2)})
	second := f.Revision()
	f.Advance(time.Second)
	check := func(wants map[time.Duration]kv.Revision) {
		t.Helper()
		for age, want := range wants {
			if got := f.RevisionBefore(age); got != want {
				t.Errorf("the revision before %v is %d, want %d", age, got, want)
			}
		}
	}
	check(map[time.Duration]kv.Revision{time.Second: second, time.Minute: first, time.Hour: 0})
	for id := range halfID(maxReceipts) { // So many that the first may have gone early.
		f.receipts.index[id] = second
	}
	check(map[time.Duration]kv.Revision{time.Second: second, time.Minute: 0})
}
