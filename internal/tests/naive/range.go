package naive

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Cut is a store at one moment.
type Cut interface {
	Revision() kv.Revision
	Oldest() kv.Revision
	ReadAt(kv.Revision, func(kv.Content)) error
}

// CheckReading evaluates a transaction with ranges of every kind at a revision of a cut, and
// compares that with what it should answer.
func (p Past) CheckReading(d Dice, cut Cut, at kv.Revision) error {
	txn, got := d.Txn(at), reading{cut: cut}
	d.addRanges(txn, cut)
	var answer command.Answer
	if err := cut.ReadAt(at, func(records kv.Content) { answer = txn.Evaluate(records, at+1, &got) }); err != nil {
		return err
	}
	run := txnRun{before: p.At(at), now: Records{}, at: at + 1, past: p}
	maps.Copy(run.now, run.before)
	for op := range txn.Ops() {
		if op.Lease != 0 {
			run.now[op.Lease.Key()] = kv.Record{Revision: 1}
		}
	}
	want, refusal := run.txn(txn)
	switch result := (command.Result{Succeeded: answer.Succeeded, Results: answer.Results}); {
	case answer.Refusal != refusal:
		return fmt.Errorf("a reading at %d has the refusal %d, want %d", at, answer.Refusal, refusal)
	case refusal == command.Accepted && fmt.Sprint(result) != fmt.Sprint(want):
		return fmt.Errorf("a reading at %d answers\n%v, want\n%v", at, result, want)
	case !slices.EqualFunc(got.items, run.selected, sameItem):
		return fmt.Errorf("a reading at %d selects\n%.2000s, want\n%.2000s", at, fmt.Sprint(got.items), fmt.Sprint(run.selected))
	}
	return nil
}

// addRanges gives half of a transaction's operations a range, or has one take their place.
func (d Dice) addRanges(txn *command.Txn, cut Cut) {
	sometimes := func(n int) int { return d.IntN(n+1) * d.IntN(2) * d.IntN(2) }
	bounds := func() command.Bounds {
		return command.Bounds{Least: int64(sometimes(int(cut.Revision()))), Most: int64(sometimes(int(cut.Revision())))}
	}
	for op := range txn.Ops() {
		if op.Kind == command.Nest || d.OneIn(2) {
			continue
		}
		r := &command.Range{Span: d.Span(), Among: sometimes(6), Limit: d.IntN(4), MaxBytes: sometimes(4), Detail: command.Detail(d.IntN(2) * d.IntN(4)), Counted: !d.OneIn(4)}
		if d.OneIn(3) {
			r.Modified, r.Created = bounds(), bounds()
		}
		if d.OneIn(2) {
			r.By, r.Descending = command.Order(d.IntN(5)), d.OneIn(2)
		}
		if d.OneIn(4) {
			r.At = cut.Oldest() + kv.Revision(d.Uint64N(uint64(cut.Revision()-cut.Oldest())+1))
		}
		if op.Range = r; d.OneIn(2) {
			*op = command.Op{Kind: command.Select, Range: r}
		}
	}
}

// A reading lists what it is given. Each record has a length of one.
type reading struct {
	cut   Cut
	items []kv.Item
}

func (r *reading) Add(k kv.Key, record kv.Record) bool {
	record.Value = bytes.Clone(record.Value)
	r.items = append(r.items, kv.Item{Key: k, Record: record})
	return true
}

func (r *reading) Len() int           { return len(r.items) }
func (*reading) Hold(int) bool        { return true }
func (*reading) Begin(command.OpKind) {}
func (*reading) Over() bool           { return false }

func (r *reading) ReadAt(at kv.Revision, read func(kv.Content)) bool {
	return r.cut.ReadAt(at, read) == nil
}

func (run *txnRun) read(r *command.Range) (s command.Selection) {
	items := run.now.In(r.Span)
	if r.At != 0 {
		items = run.past.At(r.At).In(r.Span)
	}
	if r.Counted {
		s.Count = len(items)
	}
	beyond := func(b command.Bounds, n kv.Revision) bool {
		return int64(n) < b.Least || b.Most != 0 && int64(n) > b.Most
	}
	items = slices.DeleteFunc(items, func(item kv.Item) bool {
		return r.Detail == command.Nothing || beyond(r.Modified, item.Record.Revision) || beyond(r.Created, item.Record.Created)
	})
	items = items[:min(cmp.Or(r.Among, len(items)), len(items))]
	slices.SortStableFunc(items, func(a, b kv.Item) int {
		if r.Descending {
			a, b = b, a
		}
		return map[command.Order]int{
			command.ByKey: cmp.Compare(a.Key, b.Key), command.ByValue: bytes.Compare(a.Record.Value, b.Record.Value),
			command.ByVersion: cmp.Compare(a.Record.Version, b.Record.Version), command.ByCreated: cmp.Compare(a.Record.Created, b.Record.Created),
			command.ByModified: cmp.Compare(a.Record.Revision, b.Record.Revision),
		}[r.By]
	})
	taken := min(len(items), cmp.Or(r.Limit, len(items)), cmp.Or(r.MaxBytes, len(items)))
	s.Begin, s.End, s.Taken, s.More = len(run.selected), len(run.selected)+taken, taken, taken < len(items)
	for _, item := range items[:taken] {
		if r.Detail != command.Whole {
			item.Record = item.Record.Head()
		}
		if r.Detail == command.Keys {
			item.Record.SetOwner(kv.Owner{})
		}
		run.selected, s.Last = append(run.selected, item), item.Key
	}
	return s
}
