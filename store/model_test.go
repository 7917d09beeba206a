package store

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A model is what a store should hold, kept in the plainest way.
type model struct {
	revision kv.Revision
	clock    kv.ServiceTime
	records  map[kv.Key]kv.Record
	ends     map[kv.Key]kv.ServiceTime
	receipts map[kv.RequestID]Receipt
	history  []Applied
}

func (m model) clone() model {
	m.records, m.ends, m.receipts = maps.Clone(m.records), maps.Clone(m.ends), maps.Clone(m.receipts)
	m.history = slices.Clone(m.history)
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
	for _, a := range u.Accesses {
		switch a.Effect {
		case kv.Delete:
			delete(m.records, a.Key)
		case kv.Put:
			m.records[a.Key] = a.Record
			if a.Record.TimedAt == u.Revision {
				m.ends[a.Key] = m.clock.Add(a.Record.TTL)
			}
		}
	}
	for _, k := range slices.Sorted(maps.Keys(m.records)) {
		if lock := m.records[k].Lock; u.Sweep != "" && (u.Sweep.Space() == kv.Data && k.HasPrefix(u.Sweep) || kv.Locks.Key(lock) == u.Sweep) {
			outcome.Swept = append(outcome.Swept, k)
			delete(m.records, k)
		}
	}
	maps.DeleteFunc(m.ends, func(k kv.Key, _ kv.ServiceTime) bool { return m.records[k].TTL == 0 })
	if u.Receipt.Exists() {
		m.receipts[u.Receipt.ID] = Receipt{u.Receipt, u.Revision, len(outcome.Swept)}
	}
	maps.DeleteFunc(m.receipts, func(_ kv.RequestID, r Receipt) bool { return r.Revision <= u.Forget })
	return outcome
}

const modelReceipts = 60

// A trial does the same random things to a store and to its model.
type trial struct {
	*fixture
	rand         *rand.Rand
	now, durable model
}

func TestStoreAgreesWithModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			empty := model{records: map[kv.Key]kv.Record{}, ends: map[kv.Key]kv.ServiceTime{}, receipts: map[kv.RequestID]Receipt{}}
			tr := &trial{fixture: newFixture(t), rand: rand.New(rand.NewPCG(seed, 0)), now: empty, durable: empty.clone()}
			steps := []func(){tr.work, tr.work, tr.slowFlush, tr.slowFlush, tr.flushOften, tr.crash, tr.holdCut, tr.catchUp, tr.restore}
			for range 50 {
				steps[tr.rand.IntN(len(steps))]()
				tr.check()
			}
		})
	}
}

func (tr *trial) chance(oneIn int) bool { return tr.rand.IntN(oneIn) == 0 }

func (tr *trial) key() kv.Key {
	space := []kv.Space{kv.Data, kv.Data, kv.Data, kv.Locks, kv.Waiters}[tr.rand.IntN(5)]
	return space.Key(fmt.Sprintf("%o", tr.rand.IntN(150)))
}

func (tr *trial) access(k kv.Key, revision kv.Revision) kv.Access {
	old := tr.now.records[k]
	a := kv.Access{Key: k, Read: old.Revision, Effect: []kv.Effect{kv.Keep, kv.Put, kv.Put, kv.Put, kv.Delete}[tr.rand.IntN(5)]}
	if tr.chance(30) {
		a.Read++
	}
	if a.Effect != kv.Put {
		return a
	}
	a.Record.Value = bytes.Repeat([]byte{byte(revision)}, []int{0, 5, 200, 200, 5000}[tr.rand.IntN(5)])
	if tr.chance(3) {
		a.Record.TTL, a.Record.TimedAt = time.Duration(1+tr.rand.IntN(90))*time.Second, revision
	} else if tr.chance(2) {
		a.Record.TTL, a.Record.TimedAt = old.TTL, old.TimedAt
	}
	if k.Space() == kv.Data && tr.chance(4) {
		a.Record.Lock = "aab"[:1+tr.rand.IntN(3)]
	}
	return a
}

func (tr *trial) update() *kv.Update {
	u := &kv.Update{Epoch: 1, Revision: tr.now.revision + 1 + kv.Revision(tr.rand.IntN(40))}
	for range tr.rand.IntN(6) {
		if k := tr.key(); !slices.ContainsFunc(u.Accesses, func(a kv.Access) bool { return a.Key == k }) {
			u.Accesses = append(u.Accesses, tr.access(k, u.Revision))
		}
	}
	switch tr.rand.IntN(25) {
	case 0:
		u.Sweep = kv.Data.Key(tr.key().Name()[:1])
	case 1:
		u.Sweep = kv.Locks.Key("aab"[:1+tr.rand.IntN(3)])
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
	for range tr.rand.IntN(30) {
		passed := time.Duration(tr.rand.IntN(2000)) * time.Millisecond
		tr.Advance(passed)
		tr.now.clock = tr.now.clock.Add(passed)
		u := tr.update()
		got, err := tr.Apply(u)
		must(tr.t, err)
		tr.equal("outcome", got, tr.now.apply(u))
		tr.now.history = append(tr.now.history, Applied{u, got, tr.Usage().Digest})
	}
}

// slowFlush carries on at each stage of a flush, which may fail at first.
func (tr *trial) slowFlush() {
	flush, flushed := tr.BeginFlush(Retention{Bytes: tr.rand.IntN(2) << 16, Needed: tr.now.revision, Above: tr.rand.IntN(8)}), tr.now.clone()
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

// flushOften goes round the keys, and trims the history as far as it may.
func (tr *trial) flushOften() {
	for range tr.rand.IntN(2 * tourFlushes) {
		tr.work()
		tr.flush(Retention{Needed: tr.now.revision, Above: 1})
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
		tr.flush(keepAll)
		tr.durable = tr.now.clone()
	}
	tr.equal("the cut's revision", cut.Revision(), then.revision)
	must(tr.t, cut.Read(func(s kv.Scanner) { tr.checkRecords(s, &then) }))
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
	revision, err := tr.Read(func(s kv.Scanner) { tr.checkRecords(s, m) })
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
	tr.equal("the usage", []int64{usage.Keys, usage.Bytes, int64(usage.Timers), int64(usage.Receipts)},
		[]int64{keys, size, int64(len(m.ends)), int64(len(m.receipts))})
	for n := range modelReceipts {
		got, _ := tr.Receipt(receiptNumber(n).ID)
		tr.equal("a receipt", got, m.receipts[receiptNumber(n).ID])
	}
	for kind := range kv.TimerKinds {
		tr.checkTimers(kind)
	}
	tr.checkHistory(usage.HistoryFloor)
}

func (tr *trial) checkRecords(s kv.Scanner, m *model) {
	for _, prefix := range []kv.Key{"k", "l", "w", tr.key()} {
		after := []kv.Key{"", tr.key()}[tr.rand.IntN(2)]
		var got, want []kv.Key
		s.Scan(prefix, after, func(k kv.Key, r kv.Record) bool {
			got = append(got, k)
			ends, _ := s.Ends(k)
			tr.equal("a scanned record", r, m.records[k])
			tr.equal("a timer", ends, m.ends[k])
			return true
		})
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
