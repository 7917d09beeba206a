package command

import (
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Pass names the records by which a write was let in. The node that did so may have been behind,
// so the one that decides the write checks them again. The zero Pass rests on no record.
type Pass struct {
	// At is the last change to the records of tenants that the first node knew of.
	At kv.Revision
	// Open is set if the caller is anybody at an open API. Otherwise Records has
	// the key of its user, and then those of its roles.
	Open    bool
	Records []kv.Key
}

func (p *Pass) code(c *codec.Coder) {
	codec.Uint(c, &p.At)
	codec.Bool(c, &p.Open)
	for i := range codec.Len(c, &p.Records) {
		if codec.String(c, &p.Records[i]); p.Records[i] == "" {
			c.Fail()
		}
	}
}

// HeedsAmendments reports whether w must wait until every earlier Amend is applied, for its pass or
// for the meters. An Amend that needs neither is ordered by its stripe, so that many can share an fsync.
func (w *Write) HeedsAmendments() bool {
	_, amends := w.Command.(*Amend)
	return !amends || w.Pass.Open || len(w.Pass.Records) > 0
}

// Check returns why the pass no longer holds, given the last change to the records of tenants.
func (p *Pass) Check(records kv.Reader, amended kv.Revision) Refusal {
	if amended <= p.At {
		return Accepted
	}
	if p.Open && kv.TenancyIn(records).Closed {
		return Revoked
	}
	for i, k := range p.Records {
		switch r := records.Head(k); {
		case !r.Exists() && i == 0:
			return Revoked
		case !r.Exists() || r.Created > p.At:
			return Narrowed
		}
	}
	return Accepted
}
