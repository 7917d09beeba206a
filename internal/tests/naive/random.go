package naive

import (
	"fmt"
	"math/rand/v2"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Dice make up requests about a few keys, which begin with Prefix, and a few leases.
type Dice struct {
	*rand.Rand
	Prefix string
}

// OneIn reports true once in n calls.
func (d Dice) OneIn(n int) bool { return d.IntN(n) == 0 }

// Name returns that of a key. Many are prefixes of others, and have the bytes that
// encodings of keys treat specially.
func (d Dice) Name() string {
	name := []byte(d.Prefix)
	for range 1 + d.IntN(3) {
		name = append(name, "\x00a\xff"[d.IntN(3)])
	}
	return string(name)
}

// Span returns a prefix, a single key, or any two keys, which may be out of order.
func (d Dice) Span() kv.Span {
	from := kv.Data.Key(d.Name())
	return []kv.Span{from[:1+len(d.Prefix)].AsPrefix(), from.AsPrefix(), from.AsPrefix(), from.Only(), {From: from, To: kv.Data.Key(d.Name())}}[d.IntN(5)]
}

// Lease returns one of three.
func (d Dice) Lease() kv.LeaseID { return kv.LeaseID(0xff00 + d.IntN(3)) }

// Txn returns a transaction whose conditions compare with revisions up to now.
func (d Dice) Txn(now kv.Revision) *command.Txn { return d.txn(now, d.OneIn(2), 2) }

func (d Dice) txn(now kv.Revision, ranged bool, depth int) *command.Txn {
	txn := new(command.Txn)
	for range d.IntN(3) {
		c := command.Condition{
			Key: d.Name(), Field: command.Field(d.IntN(4)), Is: command.Relation(d.IntN(4)),
			Revision: kv.Revision(d.IntN(2)) * kv.Revision(d.Uint64N(uint64(now)+1)), Number: int64(d.IntN(3)),
		}
		if d.OneIn(4) {
			c.ByValue, c.Value = true, d.value()
		}
		if ranged && d.OneIn(2) {
			c.Key, c.Span = "", d.Span()
		}
		txn.If = append(txn.If, c)
	}
	for _, branch := range []*[]command.Op{&txn.Then, &txn.Else} {
		for range d.IntN(9) {
			*branch = append(*branch, d.op(now, ranged, depth))
		}
	}
	return txn
}

func (d Dice) value() []byte {
	if d.OneIn(20) {
		return []byte("text")
	}
	return fmt.Append(nil, d.IntN(4))
}

func (d Dice) op(now kv.Revision, ranged bool, depth int) command.Op {
	op := command.Op{Key: d.Name(), Report: command.Report{Items: d.OneIn(2), KeysOnly: d.OneIn(4)}}
	switch roll := d.IntN(12); {
	case roll == 0 && depth > 0:
		return command.Op{Kind: command.Nest, Txn: d.txn(now, ranged, depth-1)}
	case roll <= 1:
		op.Kind, op.By = command.Add, 1
	case roll <= 4:
		op.Kind = []command.OpKind{command.Get, command.Get, command.Delete}[roll-2]
		if ranged && op.Kind == command.Delete && !d.OneIn(3) {
			op.Key, op.Span, op.Report = "", d.Span(), command.Report{}
		}
	default:
		op.Kind, op.Value, op.SameValue, op.SameOwner = command.Put, d.value(), d.OneIn(30), d.OneIn(30)
		if d.OneIn(6) {
			op.Lease = d.Lease()
		}
	}
	return op
}
