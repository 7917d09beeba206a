package store

import (
	"errors"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestHistoryIsKeptByAgeBetweenAFloorAndACeiling(t *testing.T) {
	const each = maxChunkWorth
	f := newFixture(t)
	for range 40 {
		f.Advance(time.Minute)
		f.put("a", kv.Record{Value: make([]byte, each)})
	}
	for _, step := range []struct {
		keep  Retention
		floor kv.Revision
	}{
		{Retention{Age: time.Hour, Room: 50 * each}, 0},
		{Retention{Age: 30 * time.Minute, Room: 50 * each}, 10},
		{Retention{Age: time.Hour, Bytes: 5 * each, Room: 16 * each}, 20},
		{Retention{Age: time.Minute, Bytes: 10 * each, Room: 50 * each}, 30},
		{Retention{Age: time.Hour, Bytes: 5 * each}, 35}, // The disk is full.
	} {
		f.settle(keepAll)
		f.reopen()
		if before := f.Usage().Oldest; f.Outlived(step.keep) != (step.floor > before) {
			t.Errorf("with %+v, a flush is not due as it should be", step.keep)
		}
		f.settle(step.keep)
		if u := f.Usage(); u.Oldest != step.floor || u.HistoryFloor != step.floor {
			t.Fatalf("with %+v the past begins at %d and the history at %d, want %d", step.keep, u.Oldest, u.HistoryFloor, step.floor)
		}
		_, err := f.ReadAt(step.floor, func(c kv.Content) {
			if r := c.Record("ka"); r.Revision != step.floor || r.Exists() && len(r.Value) != each {
				t.Errorf("the oldest revision, %d, has %+v", step.floor, r.Head())
			}
		})
		must(t, err)
	}
}

func TestErasStayFewAndSumUp(t *testing.T) {
	var es eras
	for r := range kv.Revision(100 * maxEras) {
		es.begin(&kv.Update{Revision: r + 1})
		es.extend(r+1, 0, int(r%1000), 1)
	}
	if len(es.list) > maxEras {
		t.Errorf("%d eras", len(es.list))
	}
	for last := kv.Revision(0); len(es.list) > 0; last = es.dropFirst() {
		if e := es.list[0]; e.first != last+1 || e.held != int(e.last-last) {
			t.Fatalf("%+v follows %d", e, last)
		}
	}
	if es.bytes != 0 || es.held != 0 {
		t.Errorf("%+v are left", es)
	}
}

func TestATimeNamesTheLastUpdateMadeByThen(t *testing.T) {
	const updates, start = 3000, 1_000_000
	f := newFixture(t)
	expect := func(milli int64, want kv.Revision, wantErr error) {
		t.Helper()
		if got, err := f.RevisionAt(time.UnixMilli(start + milli)); got != want || !errors.Is(err, wantErr) {
			t.Errorf("at %d ms: %d, %v; want %d, %v", milli, got, err, want, wantErr)
		}
	}
	expect(0, 0, ErrHistoryGone)
	for r := int64(1); r <= updates; r++ {
		// One clock is a little slow for one update, and very slow for another.
		milli := start + 100*r - map[int64]int64{1500: 550, 2000: 5000}[r]
		f.apply(kv.Update{Accesses: []kv.Access{f.putting("a", large("v"))}, Label: kv.Label{UnixMilli: milli}})
		if r == updates/2 {
			f.flush(keepAll)
		}
	}
	expect(99, 0, ErrHistoryGone)
	expect(100, 1, nil)
	for r := int64(2); r < 1400; r += 37 {
		expect(100*r+50, kv.Revision(r), nil)
	}
	expect(149_400, 1494, nil)
	expect(149_500, 1500, nil)
	expect(197_000, 0, ErrClocksDisagree)
	expect(200_100, 2001, nil)
	expect(1e9, updates, nil)

	f.settle(Retention{Bytes: 700_000})
	u := f.Usage()
	first := u.OldestTime.UnixMilli() - start
	if u.Oldest < 2000 || first != 100*int64(u.Oldest+1) {
		t.Errorf("the history begins after %d, at %d ms", u.Oldest, first)
	}
	expect(first-1, 0, ErrHistoryGone)
	expect(first, u.Oldest+1, nil)
}
