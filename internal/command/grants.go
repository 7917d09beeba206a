package command

import (
	"crypto/sha256"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Grants are the keys that a caller may use, as spans in key order that do not touch.
// Nil Grants set no limit.
type Grants []kv.Span

// Reach reports whether all the keys of a lease lie within g. It seeks once for each gap
// between the spans.
func (g Grants) Reach(id kv.LeaseID, records Settling) bool {
	if g == nil {
		return true
	}
	all := kv.Data.All()
	from := all.From
	for _, span := range append(g[:len(g):len(g)], kv.Span{From: all.To}) {
		for range records.Covered(kv.Sweep{Span: kv.Span{From: from, To: span.From}, Owner: kv.Owner{Lease: id}}) {
			return false
		}
		from = span.To
	}
	return true
}

// Foreign reports whether a lease is none of the business of the caller with these grants and
// this name: another has made it, and it has no key by which grants could reach it.
func (g Grants) Foreign(name string, id kv.LeaseID, lease kv.Record, records Settling) bool {
	if g == nil || (caller{name, g}).mayHaveMade(lease) {
		return false
	}
	for range records.Covered(kv.Owner{Lease: id}.Sweep()) {
		return false
	}
	return true
}

func (g *Grants) code(c *codec.Coder) {
	limited := *g != nil
	if codec.Bool(c, &limited); !limited {
		return
	}
	for i := range codec.Len(c, g) {
		(*g)[i].Code(c)
	}
	if *g == nil { // No span at all is a limit too.
		*g = Grants{}
	}
}

// A caller is the one for whom a write is made.
type caller struct {
	name   string
	grants Grants
}

// limited reports whether the draft is to be held to grants. The old rules know of none.
func (d *draft) limited() bool { return d.caller.grants != nil && d.Rules >= kv.NewRules }

// mark returns what the record of a lease or a lock keeps of its maker: a digest of its name or, if it
// has none, of its grants. Neither changes when its token is replaced.
func (c caller) mark() Maker {
	coder := codec.Encoder(nil)
	codec.String(&coder, &c.name)
	if c.name == "" {
		c.grants.code(&coder)
	}
	sum := sha256.Sum256(coder.Buffer())
	return Maker(sum[:])
}

func (c caller) mayHaveMade(lease kv.Record) bool {
	return !KnowsMaker(lease) || Maker(lease.Value) == c.mark()
}

// KnowsMaker reports whether the record of a lease says who made it, as those of the old
// rules do not.
func KnowsMaker(lease kv.Record) bool { return len(lease.Value) > 0 }
