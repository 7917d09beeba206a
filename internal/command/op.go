package command

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// OpKind says what an Op does.
type OpKind uint8

// The kinds of operation. Their numbers are part of the stored format.
const (
	Get OpKind = iota + 1
	Put
	Delete
	Add
	// Nest runs a transaction within another.
	Nest
	// Abort refuses the transaction, if its branch runs.
	Abort
	// Select only reads its Range. It is never stored or sent.
	Select
)

// An Op is one operation on one key, or on a span of them.
type Op struct {
	Kind OpKind
	Key  string
	// Span, if set, takes the place of Key in a transaction's Delete.
	Span kv.Span
	// Range, if set, is read before the operation has any effect. Only Txn.Evaluate takes one.
	Range *Range
	// Value, TTL and Bind belong to a Put. Bind ties the key to the holder of
	// the write's fence, which must be set.
	Value []byte
	TTL   time.Duration
	Bind  bool
	Leasing
	Report
	// By belongs to an Add, and Txn to a Nest.
	By  int64
	Txn *Txn
}

// Leasing holds the further options of a Put.
type Leasing struct {
	// Lease, if set, is to own the key.
	Lease kv.LeaseID
	// SameValue keeps the key's value, and SameOwner whatever ends it: its owner, or its
	// running TTL. With either, the key must exist.
	SameValue, SameOwner bool
}

// Report asks for the record that an operation on one key found. It is what the second
// release sends in place of a Range.
type Report struct{ Items, KeysOnly bool }

// Ranged reports whether op is about a span.
func (op *Op) Ranged() bool { return op.Span != kv.Span{} }

// Fetches reports whether op's result may hold stored values.
func (op *Op) Fetches() bool { return op.Items || op.Kind == Get }

func (op *Op) names(visit func(string)) {
	if op.Kind < Nest && !op.Ranged() {
		visit(op.Key)
	}
	if op.Lease != 0 {
		visit(op.Lease.Key().Name())
	}
}

func (op *Op) run(d *draft) (Result, Refusal) {
	if op.Range == nil || d.reading == nil {
		return op.act(d)
	}
	d.reading.Begin(op.Kind)
	selection, ok := d.read(op.Range)
	if !ok {
		return Result{}, Aborted
	}
	result, refusal := op.act(d)
	result.Selection = selection
	return result, refusal
}

func (op *Op) act(d *draft) (Result, Refusal) {
	switch {
	case op.Kind == Select:
		return Result{}, Accepted
	case op.Kind == Nest:
		return op.Txn.run(d)
	case op.Kind == Abort:
		return Result{}, Aborted
	case op.Ranged():
		return d.deleteAll(op.Span), Accepted
	}
	key := kv.Data.Key(op.Key)
	old := d.get(key)
	if d.overloaded() {
		return Result{}, NamesTooMuch
	}
	result := Result{Existed: old.Exists(), Revision: d.Revision}
	if old.Exists() && !op.report(d, &result, key, old) {
		return Result{}, AnswerTooLarge
	}
	switch op.Kind {
	case Get:
		result.Revision = old.Revision
		if !op.Items {
			result.Value = d.whole(key, old).Value
		}
	case Put:
		r, refusal := op.record(d, old)
		if refusal != Accepted {
			return Result{}, refusal
		}
		d.put(key, r)
	case Delete:
		d.delete(key)
		result.Revision = 0
	case Add:
		old = d.whole(key, old)
		sum, refusal := add(old, op.By)
		if refusal != Accepted {
			return Result{Existed: true, Revision: old.Revision}, refusal
		}
		old.Value = strconv.AppendInt(nil, sum, 10)
		d.put(key, old) // With its TTL and its owner.
		result.Value = old.Value
	}
	if !d.answers(len(result.Value)) {
		return Result{}, AnswerTooLarge
	}
	return result, Accepted
}

// report adds a record to the result if that is asked for, and reports whether the
// answer has room for it.
func (op *Op) report(d *draft, result *Result, k kv.Key, r kv.Record) bool {
	if !op.Items {
		return true
	}
	if op.KeysOnly {
		r.Value, r.Omitted = nil, 0
	}
	item := kv.Item{Key: k, Record: d.whole(k, r)}
	result.Items = append(result.Items, item)
	return d.answers(itemBytes(&item))
}

func (op *Op) record(d *draft, old kv.Record) (kv.Record, Refusal) {
	r := kv.Record{Value: op.Value, TTL: op.TTL}
	if op.TTL > 0 {
		r.TimedAt = d.Revision
	}
	if op.Lease != 0 && d.cut == nil {
		switch lease := d.get(op.Lease.Key()); {
		case !lease.Exists():
			return r, NoLease
		case old.Lease != op.Lease && d.limited() && !d.caller.mayHaveMade(lease):
			return r, ForeignLease
		}
	}
	if (op.SameValue || op.SameOwner) && !old.Exists() {
		return r, NoKey
	}
	if op.SameValue {
		r.Value = d.whole(kv.Data.Key(op.Key), old).Value
	}
	switch {
	case op.SameOwner:
		r.SetOwner(old.Owner())
		// The old rules drop the TTL, which binds us only where every node decides for itself.
		if d.Rules >= kv.NewRules || d.ranges == nil {
			r.TTL, r.TimedAt = old.TTL, old.TimedAt
		}
	case op.Bind:
		r.SetOwner(d.lock(d.fence.Lock).bind(d.fence.Token))
	case op.Lease != 0:
		r.SetOwner(kv.Owner{Lease: op.Lease})
	}
	return r, Accepted
}

func add(r kv.Record, by int64) (int64, Refusal) {
	if !r.Exists() {
		return by, Accepted
	}
	n, err := strconv.ParseInt(string(r.Value), 10, 64)
	switch sum := n + by; {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, NotANumber
	case err != nil, (sum < n) != (by < 0):
		return 0, Overflow
	default:
		return sum, Accepted
	}
}

func (op *Op) describe(c *codec.Coder) {
	codec.Uint(c, &op.Kind)
	codec.String(c, &op.Key)
	codec.Bytes(c, &op.Value)
	codec.Int(c, &op.TTL)
	if codec.BoolAndMore(c, &op.Bind, op.Ranged() || op.Leasing != Leasing{} || op.Report != Report{} || op.Txn != nil) {
		op.Span.Code(c)
		codec.Uint(c, &op.Lease)
		codec.Bool(c, &op.SameValue)
		codec.Bool(c, &op.SameOwner)
		codec.Bool(c, &op.Items)
		codec.Int(c, new(int)) // The second release has a limit here, and never sets it.
		codec.Bool(c, &op.KeysOnly)
		if codec.Optional(c, &op.Txn) {
			op.Txn.describe(c)
		}
	}
	codec.Int(c, &op.By)
	if c.Decoding() && op.Kind == Nest && op.Txn == nil {
		c.Fail()
	}
}

// Single is a put, delete or add of one key, if the key's revision allows.
type Single struct {
	Op
	// Match, if set, must match the key's revision. NoneMatch must not.
	Match, NoneMatch *Revisions
}

// Revisions is a set of revisions, in which zero stands for an absent key.
type Revisions struct {
	// Any adds every revision of a key that exists.
	Any  bool
	List []kv.Revision
}

// Has reports whether r is in the set.
func (s *Revisions) Has(r kv.Revision) bool { return s.Any && r != 0 || slices.Contains(s.List, r) }

func (s *Single) decide(d *draft) Answer { return s.answer(d) }

func (s *Single) answer(d *draft) Answer {
	if s.Match != nil || s.NoneMatch != nil {
		r := d.get(kv.Data.Key(s.Key)).Revision
		if s.Match != nil && !s.Match.Has(r) || s.NoneMatch != nil && s.NoneMatch.Has(r) {
			return Answer{Refusal: ConditionFailed, Results: []Result{{Existed: r != 0, Revision: r}}}
		}
	}
	d.metered = true
	result, refusal := s.run(d)
	return Answer{Refusal: refusal, Results: []Result{result}}
}

func (s *Single) describe(c *codec.Coder) {
	s.Op.describe(c)
	for _, set := range []**Revisions{&s.Match, &s.NoneMatch} {
		if codec.Optional(c, set) {
			codec.Bool(c, &(*set).Any)
			codec.Uints(c, &(*set).List)
		}
	}
}

// DeletePrefix removes every key that begins with Prefix.
type DeletePrefix struct{ Prefix string }

// A sweep takes no stripes for the keys that it removes.
func (*DeletePrefix) names(func(string)) {}

func (p *DeletePrefix) decide(d *draft) Answer {
	d.sweep(kv.Sweep{Span: kv.Data.Key(p.Prefix).AsPrefix()})
	return Answer{}
}

func (p *DeletePrefix) describe(c *codec.Coder) {
	codec.String(c, &p.Prefix)
}
