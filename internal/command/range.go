package command

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Range asks for some of the records of a span. Its options apply in the order of their fields.
type Range struct {
	Span kv.Span
	// At, if not zero, is a past revision to read in a transaction. None of its effects show there.
	At kv.Revision
	// Modified and Created leave out the records whose revisions lie beyond them.
	Modified, Created Bounds
	// Among, if not zero, leaves out all but the lowest so many keys.
	Among int
	// By and Descending order the records. Ties stay in the order of their keys.
	By         Order
	Descending bool
	// Limit, if not zero, ends the records after so many, and MaxBytes after the one with which they take that much.
	Limit, MaxBytes int
	Detail          Detail
	// Counted asks how many keys the span has, whatever the other options leave of them.
	Counted bool
}

// Bounds are the least and the most that a number may be. A Most of zero is no bound.
type Bounds struct{ Least, Most int64 }

func (b Bounds) has(r kv.Revision) bool {
	return int64(r) >= b.Least && (b.Most == 0 || int64(r) <= b.Most)
}

// An Order is what records are sorted by.
type Order uint8

// The orders.
const (
	ByKey Order = iota
	ByVersion
	ByCreated
	ByModified
	ByValue
)

// Detail says how much of each record is wanted. Only Whole touches the values.
type Detail uint8

// The details. Each is less than the one before.
const (
	Whole Detail = iota
	Heads
	// Keys leaves out the owner too.
	Keys
	Nothing
)

// A Source is the records that a range is read from. A kv.Content is one.
type Source interface {
	Head(kv.Key) kv.Record
	Borrow(kv.Key) (r kv.Record, borrowed bool)
	Range(kv.Span) iter.Seq2[kv.Key, kv.Record]
	Heads(kv.Span) iter.Seq2[kv.Key, kv.Record]
	Count(kv.Span) int
}

// A Sink takes records as they are read. Once a method has returned false, what it was given is void.
type Sink interface {
	// Add must not keep the value.
	Add(kv.Key, kv.Record) bool
	// Len returns what all the records so far take.
	Len() int
	// Memory is asked for room for the keys that are being sorted.
	Memory
}

// A Selection is what a range has come to.
type Selection struct {
	// Begin and End are the sink's lengths before and after its records. Taken counts those, and Last is the last one's key.
	Begin, End, Taken int
	Last              kv.Key
	// More reports whether a limit has left any out.
	More  bool
	Count int
}

// Filtered reports whether r has bounds.
func (r *Range) Filtered() bool { return r.Modified != Bounds{} || r.Created != Bounds{} }

// Sorted reports whether r has another order than the store.
func (r *Range) Sorted() bool { return r.By != ByKey || r.Descending }

// Read gives r's records to a sink.
func (r *Range) Read(from Source, into Sink) Selection {
	s := Selection{Begin: into.Len()}
	for k, record := range r.Records(from, into) {
		s.More = r.Limit > 0 && s.Taken == r.Limit || r.MaxBytes > 0 && into.Len()-s.Begin >= r.MaxBytes
		if s.More {
			break
		}
		if r.Detail > Whole {
			record = record.Head()
		}
		if r.Detail > Heads {
			record.SetOwner(kv.Owner{})
		}
		if !into.Add(k, record) {
			return s
		}
		s.Taken, s.Last = s.Taken+1, k
	}
	s.End = into.Len()
	if sawAll := !s.More && !r.Filtered() && r.Among == 0 && r.Detail != Nothing; r.Counted && sawAll {
		s.Count = s.Taken
	} else if r.Counted {
		s.Count = from.Count(r.Span)
	}
	return s
}

// Records yields them in their order, without regard to the limits. It picks from the heads, so
// that a value which is left out is not touched.
func (r *Range) Records(from Source, memory Memory) iter.Seq2[kv.Key, kv.Record] {
	return func(yield func(kv.Key, kv.Record) bool) {
		fetch := func(k kv.Key) bool {
			record, _ := from.Borrow(k)
			return !record.Exists() || yield(k, record)
		}
		switch plain := !r.Filtered() && r.Among == 0; {
		case r.Detail == Nothing:
		case plain && r.Detail == Whole && r.Span.Single():
			fetch(r.Span.From)
		case r.Sorted():
			for _, c := range r.sorted(from, memory) {
				if r.Detail == Whole && !fetch(c.key) || r.Detail > Whole && !yield(c.key, from.Head(c.key)) {
					return
				}
			}
		case plain && r.Detail == Whole:
			from.Range(r.Span)(yield)
		default:
			r.admitted(from)(func(k kv.Key, head kv.Record) bool {
				return r.Detail == Whole && fetch(k) || r.Detail > Whole && yield(k, head)
			})
		}
	}
}

func (r *Range) admitted(from Source) iter.Seq2[kv.Key, kv.Record] {
	return func(yield func(kv.Key, kv.Record) bool) {
		admitted := 0
		for k, head := range from.Heads(r.Span) {
			if !r.Modified.has(head.Revision) || !r.Created.has(head.Created) {
				continue
			}
			if admitted++; !yield(k, head) || admitted == r.Among {
				return
			}
		}
	}
}

// A candidate is all that is kept of a record while it is sorted.
type candidate struct {
	key  kv.Key
	rank uint64
}

// candidateBytes is what one takes beside its key, in a list that grows.
const candidateBytes = 48

// sorted keeps little more than the limit, so the first few of many keys take little memory.
func (r *Range) sorted(from Source, memory Memory) (list []candidate) {
	compare := func(a, b candidate) int {
		order := cmp.Compare(a.rank, b.rank)
		switch r.By {
		case ByKey:
			order = cmp.Compare(a.key, b.key)
		case ByValue:
			first, _ := from.Borrow(a.key)
			second, _ := from.Borrow(b.key)
			order = bytes.Compare(first.Value, second.Value)
		}
		if r.Descending {
			order = -order
		}
		return cmp.Or(order, cmp.Compare(a.key, b.key))
	}
	size := 0
	for k, head := range r.admitted(from) {
		if size += candidateBytes + len(k); !memory.Hold(size) {
			return nil
		}
		ranks := [...]uint64{ByVersion: uint64(head.Version), ByCreated: uint64(head.Created), ByModified: uint64(head.Revision), ByValue: 0}
		if list = append(list, candidate{k, ranks[r.By]}); r.Limit > 0 && len(list)/2 > r.Limit {
			slices.SortFunc(list, compare)
			for ; len(list) > r.Limit+1; list = list[:len(list)-1] { // The one beyond shows that there are more.
				size -= candidateBytes + len(list[len(list)-1].key)
			}
		}
	}
	slices.SortFunc(list, compare)
	return list
}
