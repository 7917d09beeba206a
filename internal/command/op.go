package command

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/internal/codec"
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
)

// An Op is one operation on one key.
type Op struct {
	Kind OpKind
	Key  string
	// Value, TTL and Bind belong to a Put. Bind ties the key to the holder of
	// the write's fence, which must be set.
	Value []byte
	TTL   time.Duration
	Bind  bool
	// By belongs to an Add.
	By int64
}

func (op *Op) run(d *draft) (Result, Refusal) {
	key := kv.Data.Key(op.Key)
	old := d.get(key)
	result := Result{Existed: old.Exists(), Revision: d.Revision}
	switch op.Kind {
	case Get:
		result.Revision, result.Value = old.Revision, old.Value
	case Put:
		d.put(key, op.record(d))
	case Delete:
		d.delete(key)
		result.Revision = 0
	case Add:
		sum, refusal := add(old, op.By)
		if refusal != Accepted {
			return Result{Existed: true, Revision: old.Revision}, refusal
		}
		old.Value = strconv.AppendInt(nil, sum, 10)
		d.put(key, old) // With its TTL and its lock.
		result.Value = old.Value
	}
	return result, Accepted
}

func (op *Op) record(d *draft) kv.Record {
	r := kv.Record{Value: op.Value, TTL: op.TTL}
	if op.TTL > 0 {
		r.TimedAt = d.Revision
	}
	if op.Bind {
		r.Lock = d.fence.Lock
		d.lock(r.Lock).bind()
	}
	return r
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
	codec.Bool(c, &op.Bind)
	codec.Int(c, &op.By)
}

// Single is a put, delete or add, if the key's revision allows.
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

func (s *Single) names(visit func(string)) { visit(s.Key) }

func (s *Single) decide(d *draft) Answer {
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
	d.sweep(kv.Data.Key(p.Prefix))
	return Answer{}
}

func (p *DeletePrefix) describe(c *codec.Coder) {
	codec.String(c, &p.Prefix)
}
