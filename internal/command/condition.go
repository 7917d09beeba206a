package command

import (
	"bytes"
	"cmp"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Condition compares a key's value if ByValue is set, and else one of its numbers.
// An absent key has zero for each number, and fails every comparison of values.
type Condition struct {
	Key string
	// Span, if set, takes the place of Key. The condition must then hold for every
	// key in it or, if it has none, for an absent key.
	Span kv.Span
	// Field picks the number. It is compared with Revision if it is one, and else with Number.
	Field    Field
	Revision kv.Revision
	Number   int64
	ByValue  bool
	Value    []byte
	// Is says how the key's side must compare with the condition's.
	Is Relation
}

// A Field is one of a record's numbers.
type Field uint8

// The fields. Their numbers are part of the stored format.
const (
	Modified Field = iota
	Created
	Version
	Lease
)

// A Relation is the result that a comparison must have.
type Relation uint8

// The relations. Their numbers are part of the stored format.
const (
	Equal Relation = iota
	Unequal
	Less
	Greater
)

func (r Relation) accepts(order int) bool {
	switch r {
	case Unequal:
		return order != 0
	case Less:
		return order < 0
	case Greater:
		return order > 0
	default:
		return order == 0
	}
}

// Ranged reports whether c tests a span.
func (c *Condition) Ranged() bool { return c.Span != kv.Span{} }

// holds looks at the records as they were before the transaction began.
func (c *Condition) holds(d *draft) bool {
	compared := func(k kv.Key, r kv.Record) kv.Record {
		if c.ByValue && !d.overloaded() {
			return d.whole(k, r)
		}
		return r
	}
	if !c.Ranged() {
		k := kv.Data.Key(c.Key)
		return c.fits(compared(k, d.before(k)))
	}
	empty := true
	for k, r := range d.ranges.Heads(c.Span) {
		if !d.effort.visit(&r) { // The transaction is refused.
			break
		}
		if empty = false; !c.fits(compared(k, r)) {
			return false
		}
	}
	return !empty || c.fits(kv.Record{})
}

func (c *Condition) fits(r kv.Record) bool {
	switch {
	case c.ByValue:
		return r.Exists() && c.Is.accepts(bytes.Compare(r.Value, c.Value))
	case c.Field == Created:
		return c.Is.accepts(cmp.Compare(r.Created, c.Revision))
	case c.Field == Version:
		return c.Is.accepts(cmp.Compare(int64(r.Version), c.Number))
	case c.Field == Lease:
		return c.Is.accepts(cmp.Compare(int64(r.Lease), c.Number))
	default:
		return c.Is.accepts(cmp.Compare(r.Revision, c.Revision))
	}
}

func (c *Condition) describe(coder *codec.Coder) {
	codec.String(coder, &c.Key)
	codec.Uint(coder, &c.Revision)
	if codec.BoolAndMore(coder, &c.ByValue, c.Ranged() || c.Field != Modified || c.Is != Equal) {
		c.Span.Code(coder)
		codec.Uint(coder, &c.Field)
		codec.Int(coder, &c.Number)
		codec.Uint(coder, &c.Is)
	}
	codec.Bytes(coder, &c.Value)
}
