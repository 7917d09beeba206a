package store

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/naive"
)

// A model is what a store should hold, kept in the plainest way.
type model struct {
	revision  kv.Revision
	clock     kv.ServiceTime
	records   naive.Records
	past      naive.Past
	compacted kv.Revision
	ends      map[kv.Key]kv.ServiceTime
	receipts  map[kv.RequestID]Receipt
	history   []Applied
}

func (m model) clone() model {
	m.ends, m.receipts = maps.Clone(m.ends), maps.Clone(m.receipts)
	m.history, m.past = slices.Clone(m.history), slices.Clone(m.past)
	return m
}

func (m *model) apply(u *kv.Update) (outcome kv.Outcome) {
	m.revision = u.Revision
	if _, seen := m.receipts[u.Receipt.ID]; seen {
		return kv.Outcome{Verdict: kv.Duplicate}
	}
	if slices.ContainsFunc(u.Accesses, func(a kv.Access) bool { return m.records[a.Key].Revision != a.Read }) {
		return kv.Outcome{Verdict: kv.Void}
	}
	m.records, outcome.Swept = m.records.Apply(u)
	m.past, m.compacted = append(m.past, naive.State{Revision: u.Revision, Records: m.records}), max(m.compacted, u.Floor)
	for _, a := range u.Accesses {
		if a.Effect == kv.Put && a.Record.TimedAt == u.Revision {
			m.ends[a.Key] = m.clock.Add(a.Record.TTL)
		}
	}
	maps.DeleteFunc(m.ends, func(k kv.Key, _ kv.ServiceTime) bool { return m.records[k].TTL == 0 })
	if u.Receipt.Exists() {
		m.receipts[u.Receipt.ID] = Receipt{u.Receipt, u.Revision, len(outcome.Swept)}
	}
	maps.DeleteFunc(m.receipts, func(_ kv.RequestID, r Receipt) bool { return r.Revision <= u.Forget })
	return outcome
}

const (
	modelReceipts = 60
	// valueMarkBytes is the length of the random text that each value repeats.
	valueMarkBytes = 9
)

// A trial does the same random things to a store and to its model.
type trial struct {
	*fixture
	rand         *rand.Rand
	now, durable model
	rules        kv.Rules
	// erase is what the next update asks for.
	erase kv.Revision
}

var modelSeeds = flag.Int("seeds", 10, "how many trials to hold against the model")

func TestStoreAgreesWithModel(t *testing.T) {
	for seed := range uint64(*modelSeeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			empty := model{ends: map[kv.Key]kv.ServiceTime{}, receipts: map[kv.RequestID]Receipt{}}
			tr := &trial{fixture: newFixture(t), rand: rand.New(rand.NewPCG(seed, 0)), now: empty, durable: empty.clone()}
			steps := []func(){tr.work, tr.work, tr.purge, tr.slowFlush, tr.slowFlush, tr.flushOften, tr.crash, tr.holdCut, tr.catchUp, tr.restore, tr.rebuildMeanwhile, tr.scrubMeanwhile}
			for n := range 50 {
				tr.SetSlice([]int{1, 3, 10, defaultSlice}[tr.rand.IntN(4)])
				tr.SetGrain([]int{1, 100, int(defaultGrain)}[tr.rand.IntN(3)])
				if n == 4*int(seed%10) {
					tr.rules = kv.NewRules
				}
				steps[tr.rand.IntN(len(steps))]()
				tr.check()
			}
			tr.checkNothingLeaks()
		})
	}
}

func (tr *trial) chance(oneIn int) bool { return tr.rand.IntN(oneIn) == 0 }

func (tr *trial) key() kv.Key {
	space := []kv.Space{kv.Data, kv.Data, kv.Data, kv.Locks, kv.Waiters}[tr.rand.IntN(5)]
	return space.Key(tr.dice().Name() + "01"[:tr.rand.IntN(3)])
}

func (tr *trial) dice() naive.Dice { return naive.Dice{Rand: tr.rand} }

func (tr *trial) owner() kv.Owner {
	return []kv.Owner{{Lock: "a"}, {Lock: "aa"}, {Lock: "a", Token: 7}, {Lease: 7}}[tr.rand.IntN(4)]
}

func (tr *trial) purge() {
	for range tr.rand.IntN(100) {
		tr.purgeOnce()
	}
}

func (tr *trial) access(k kv.Key, revision kv.Revision) kv.Access {
	old := tr.now.records[k]
	a := kv.Access{Key: k, Read: old.Revision, Effect: []kv.Effect{kv.Keep, kv.Put, kv.Put, kv.Put, kv.Delete}[tr.rand.IntN(5)]}
	if tr.chance(30) {
		a.Read++
	}
	if a.Effect == kv.Delete && !old.Exists() {
		a.Effect = kv.Keep
	}
	if a.Effect != kv.Put {
		return a
	}
	a.Record.Value = bytes.Repeat(fmt.Appendf(nil, "<%07x>", tr.rand.Uint32()>>4), []int{0, 1, 22, 22, 550}[tr.rand.IntN(5)])
	if tr.chance(3) {
		a.Record.TTL, a.Record.TimedAt = time.Duration(1+tr.rand.IntN(90))*time.Second, revision
	} else if tr.chance(2) {
		a.Record.TTL, a.Record.TimedAt = old.TTL, old.TimedAt
	}
	if k.Space() == kv.Data && tr.chance(3) {
		a.Record.SetOwner(tr.owner())
	}
	a.Record.Created, a.Record.Version = cmp.Or(old.Created, revision), old.Version+1
	return a
}

func (tr *trial) update() *kv.Update {
	u := &kv.Update{Epoch: 1, Rules: tr.rules, Revision: tr.now.revision + 1 + kv.Revision(tr.rand.IntN(40))}
	if u.Erase, tr.erase = tr.erase, 0; u.Erase != 0 {
		u.Seal()
		return u
	}
	for range tr.rand.IntN(6) {
		if k := tr.key(); !slices.ContainsFunc(u.Accesses, func(a kv.Access) bool { return a.Key == k }) {
			u.Accesses = append(u.Accesses, tr.access(k, u.Revision))
		}
	}
	switch tr.rand.IntN(25) {
	case 0, 1:
		for range 1 + tr.rand.IntN(2) {
			u.Sweeps = append(u.Sweeps, []kv.Sweep{{Span: tr.dice().Span()}, tr.owner().Sweep()}[tr.rand.IntN(2)])
		}
	case 3:
		u.Floor = tr.now.revision - min(tr.now.revision, kv.Revision(tr.rand.IntN(20000)))
	case 2:
		u.Forget = tr.now.revision - min(tr.now.revision, kv.Revision(tr.rand.IntN(800)))
	}
	if tr.chance(3) {
		u.Receipt = receiptNumber(tr.rand.IntN(modelReceipts))
	}
	u.Seal()
	return u
}

func (tr *trial) work() {
	for n := tr.rand.IntN(30); n > 0 || tr.erase != 0; n-- {
		passed := time.Duration(tr.rand.IntN(2000)) * time.Millisecond
		tr.Advance(passed)
		tr.now.clock = tr.now.clock.Add(passed)
		u := tr.update()
		got, err := tr.Apply(u)
		must(tr.t, err)
		want := tr.now.apply(u)
		if got.Unlisted > 0 {
			want.Swept, want.Unlisted = nil, len(want.Swept)
		}
		tr.equal("outcome", got, want)
		if tr.chance(4) {
			tr.purgeOnce()
		}
		tr.now.history = append(tr.now.history, Applied{u, got, tr.Usage().Digest})
	}
}

// slowFlush carries on at each stage of a flush, which may fail at first.
func (tr *trial) slowFlush() {
	flush, flushed := tr.BeginFlush(Retention{Bytes: tr.rand.IntN(2) << 18, Needed: tr.now.revision, Above: tr.rand.IntN(8)}), tr.now.clone()
	tr.work()
	tr.disk.full = tr.chance(3)
	if tr.disk.full {
		wantError(tr.t, flush.Commit(), syscall.ENOSPC)
		tr.holdCut()
	}
	tr.check()
	tr.disk.full, tr.disk.committed = false, tr.holdCut
	must(tr.t, flush.Commit())
	tr.disk.committed, tr.durable = nil, flushed
}

// flushOften goes round the keys, and may trim the history as far as it can.
func (tr *trial) flushOften() {
	keep := tr.rand.IntN(2) << 18
	for range tr.rand.IntN(2 * tourFlushes) {
		tr.work()
		tr.flush(Retention{Bytes: keep, Room: tr.rand.IntN(2) << 30, Needed: tr.now.revision, Above: 1})
		tr.durable = tr.now.clone()
	}
}

func (tr *trial) crash() {
	tr.reopen()
	tr.now = tr.durable.clone()
}

func (tr *trial) holdCut() {
	cut, err := tr.Cut()
	must(tr.t, err)
	defer cut.Close()
	then := tr.now.clone()
	tr.work()
	if tr.flushing.Len() == 0 {
		for range 1 + tr.rand.IntN(3) {
			tr.flush(Retention{Bytes: tr.rand.IntN(2) << 30, Needed: tr.now.revision})
		}
		tr.durable = tr.now.clone()
	}
	tr.equal("the cut's revision", cut.Revision(), then.revision)
	must(tr.t, cut.Read(func(s kv.Content) { tr.checkRecords(s, &then) }))
	tr.checkPast(cut, &then)
}

// rebuildMeanwhile does other things between the steps of a rebuild, which a crash may cut short.
func (tr *trial) rebuildMeanwhile() {
	path := filepath.Join(tr.t.TempDir(), "copy")
	to, err := openDisk(path)
	must(tr.t, err)
	rebuild := tr.BeginMove(to)
	for done := false; !done; {
		if tr.chance(2) {
			tr.slowFlush()
		}
		done, err = rebuild.Step(1 << (15 + tr.rand.IntN(6)))
		must(tr.t, err)
	}
	to.full = tr.chance(4)
	tr.slowFlush()
	if to.full || tr.chance(4) {
		_, err := rebuild.Finish(func() error { return syscall.ENOSPC })
		wantError(tr.t, err, syscall.ENOSPC)
		must(tr.t, rebuild.Abandon())
		tr.crash()
		return
	}
	cut, err := tr.Cut()
	must(tr.t, err)
	flush, then := tr.BeginFlush(keepAll), tr.now.clone()
	old, err := rebuild.Finish(func() error { tr.path, tr.disk = path, to; return nil })
	must(tr.t, err)
	must(tr.t, flush.Commit())
	tr.durable = then.clone()
	tr.work()
	tr.checkPast(cut, &then)
	cut.Close()
	must(tr.t, old.Close())
}

// scrubMeanwhile erases up to some revision, beside writes and crashes, and looks for what was gone by then.
func (tr *trial) scrubMeanwhile() {
	oldest := tr.Usage().Oldest
	end := oldest + kv.Revision(tr.rand.IntN(int(tr.now.revision-oldest)+1))
	if tr.rules == kv.OldRules || end == 0 {
		return
	}
	for tr.erase = end; tr.Usage().Scrubbed < end; {
		if tr.erase != 0 || tr.chance(3) {
			tr.work()
		}
		tr.purge()
		tr.flush(Retention{Bytes: 1 << 30, Above: tr.rand.IntN(30), End: end})
		if tr.durable = tr.now.clone(); tr.chance(8) {
			tr.crash()
		}
	}
	tr.equal("the floor", tr.Usage().HistoryFloor, end)
	gone := map[string]bool{}
	for _, a := range tr.now.history {
		for _, access := range a.Update.Accesses {
			if v := access.Record.Value; len(v) > 0 && a.Update.Revision <= end && access.Key.Space() == kv.Data &&
				!bytes.Equal(tr.now.past.At(end)[access.Key].Value, v) {
				gone[string(v[:valueMarkBytes])] = true
			}
		}
	}
	disk := imageLayers(tr.image, tr.damage)
	for _, space := range spaces {
		for k, e := range disk.span(space.All()) {
			for i := range len(e) - valueMarkBytes + 1 {
				if e[i] == '<' && gone[string(e[i:i+valueMarkBytes])] {
					tr.t.Fatalf("%q holds a value that was gone by %d", k, end)
				}
			}
		}
	}
}

func (tr *trial) catchUp() {
	other := loaded(tr.t, tr.dump((*Cut).WriteSnapshot), 0)
	tr.equal("the snapshot's floor", other.Usage().HistoryFloor, tr.Usage().HistoryFloor)
	tr.adopt(other)
}

func (tr *trial) restore() {
	skip := kv.Revision(tr.rand.IntN(2) * 1000)
	other := loaded(tr.t, tr.dump((*Cut).WriteBackup), skip)
	tr.now.revision += skip
	tr.equal("the backup's floor", other.Usage().HistoryFloor, tr.now.revision)
	tr.adopt(other)
}

func (tr *trial) adopt(other *fixture) {
	tr.equal("the copy's digest", other.Usage().Digest, tr.Usage().Digest)
	tr.Replace(other.Store)
	must(tr.t, other.Close())
	tr.path, tr.disk, tr.durable = other.path, other.disk, tr.now.clone()
}

func (tr *trial) equal(what string, got, want any) {
	tr.t.Helper()
	if !reflect.DeepEqual(got, want) {
		tr.t.Fatalf("at revision %d, %s is\n%.300s, want\n%.300s", tr.now.revision, what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (tr *trial) check() {
	m := &tr.now
	revision, err := tr.Read(func(s kv.Content) { tr.checkRecords(s, m) })
	must(tr.t, err)
	tr.equal("the revision", revision, m.revision)
	tr.equal("the clock", tr.Clock(), m.clock)

	var keys, size int64
	for k, r := range m.records {
		size += r.Size(k)
		if k.Space() == kv.Data {
			keys++
		}
	}
	usage := tr.Usage()
	tr.equal("the usage", []int64{usage.Keys, usage.Bytes, int64(usage.Receipts), int64(usage.Compacted)},
		[]int64{keys, size, int64(len(m.receipts)), int64(m.compacted)})
	for n := range modelReceipts {
		got, _ := tr.Receipt(receiptNumber(n).ID)
		tr.equal("a receipt", got, m.receipts[receiptNumber(n).ID])
	}
	if !usage.Purging { // Until then dead records keep their timers, whose ends do nothing.
		tr.equal("the number of timers", usage.Timers, len(m.ends))
		for kind := range kv.TimerKinds {
			tr.checkTimers(kind)
		}
	}
	tr.checkHistory(usage.HistoryFloor)
	must(tr.t, tr.Verify(tr.t.Context()))
	cut, err := tr.Cut()
	must(tr.t, err)
	defer cut.Close()
	tr.checkPast(cut, m)
}

// checkNothingLeaks holds the ledgers against the refs, once all that can be is reclaimed.
func (tr *trial) checkNothingLeaks() {
	for tr.flush(keepNothing); tr.Usage().Purging || !tr.Usage().Settled; tr.flush(keepNothing) {
		tr.purgeOnce()
	}
	needed, r := 0, tr.reader()
	r.at = 0
	for _, e := range r.span(kv.Data.All()) {
		needed += refIn(e.payload()).size
	}
	for _, next := range r.seekPast("") {
		for v := next(); v.key != ""; v = next() {
			needed += refIn(v.payload).size
		}
	}
	held, dead := tr.valueBytes()
	tr.equal("the size of the values that no ledger calls dead", held-dead, needed)
	tr.check()
}

func (tr *trial) checkPast(cut *Cut, m *model) {
	oldest := cut.Oldest()
	wantError(tr.t, cut.ReadAt(m.revision+1, nil), ErrHistoryGone)
	if oldest > 0 {
		wantError(tr.t, cut.ReadAt(oldest-1, nil), ErrHistoryGone)
	}
	for i := range 6 {
		at, span := oldest+kv.Revision(min(i, 1)*tr.rand.IntN(int(m.revision-oldest)+1)), tr.dice().Span()
		must(tr.t, cut.ReadAt(at, func(got kv.Content) { must(tr.t, m.past.At(at).Check(got, span, kv.Data.Key(tr.dice().Name()))) }))
		before, limit := at+kv.Revision(tr.rand.IntN(2000)), 1+tr.rand.IntN(8)
		got, err := cut.Revisions(span, before, limit)
		must(tr.t, err)
		tr.equal("a span's history", got, m.past.Revisions(span, oldest, before, limit))
		for _, r := range got {
			tr.checkChanges(cut, m, r, span)
		}
	}
}

func (tr *trial) checkChanges(cut *Cut, m *model, r kv.Revision, span kv.Span) {
	a := m.history[slices.IndexFunc(m.history, func(a Applied) bool { return a.Update.Revision == r })]
	var keys []kv.Key
	must(tr.t, cut.ReadAt(r-1, func(before kv.Content) {
		for c := range a.Update.Changes(a.Outcome, span, before) {
			keys = append(keys, kv.Data.Key(c.Key))
		}
	}))
	slices.Sort(keys)
	tr.equal("an update's changes", keys, m.past.Changed(r, span))
}

func (tr *trial) checkRecords(s kv.Content, m *model) {
	for _, prefix := range []kv.Key{"k", "l", "w", tr.key()} {
		after := []kv.Key{"", tr.key()}[tr.rand.IntN(2)]
		var got, want []kv.Key
		for k, r := range s.Range(prefix.AsPrefix().Above(after)) {
			got = append(got, k)
			ends, _ := s.Ends(k)
			tr.equal("a scanned record", r, m.records[k])
			tr.equal("a timer", ends, m.ends[k])
		}
		for _, k := range slices.Sorted(maps.Keys(m.records)) {
			if k.HasPrefix(prefix) && k > after {
				want = append(want, k)
			}
		}
		tr.equal("a scan", got, want)
		k := tr.key()
		tr.equal("a record", s.Record(k), m.records[k])
	}
}

func (tr *trial) checkTimers(kind kv.TimerKind) {
	const age, limit = 3 * time.Second, 8
	m := &tr.now
	timed := slices.SortedFunc(maps.Keys(m.ends), func(a, b kv.Key) int { return cmp.Or(cmp.Compare(m.ends[a], m.ends[b]), cmp.Compare(a, b)) })
	timed = slices.DeleteFunc(timed, func(k kv.Key) bool { return k.TimerKind() != kind })
	var want []kv.Timer
	for _, k := range timed {
		if m.ends[k].Add(age) <= m.clock && len(want) < limit {
			want = append(want, kv.Timer{Key: k, TimedAt: m.records[k].TimedAt})
		}
	}
	tr.equal("what has expired", tr.Expired(kind, age, limit), want)
	if left, ok := tr.NextExpiry(kind); ok {
		tr.equal("the next expiry", m.clock.Add(left), m.ends[timed[0]])
	}
}

func (tr *trial) checkHistory(floor kv.Revision) {
	if floor > 0 {
		_, _, err := tr.History(floor-1, 1)
		wantError(tr.t, err, ErrHistoryGone)
	}
	want := slices.DeleteFunc(slices.Clone(tr.now.history), func(a Applied) bool { return a.Update.Revision <= floor })
	for after, more := floor, true; more; {
		var page []Applied
		var err error
		page, more, err = tr.History(after, 20<<10)
		must(tr.t, err)
		for _, a := range page {
			tr.equal("an update in the history", a, want[0])
			after, want = a.Update.Revision, want[1:]
		}
	}
	tr.equal("the number of updates lost", len(want), 0)
}
