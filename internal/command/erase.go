package command

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Erase asks every node to end its history at a revision, and to rid its files of the values
// that had been replaced or deleted by then. Each does so in its own time.
type Erase struct{ Through kv.Revision }

func (*Erase) names(func(string)) {}
func (*Erase) cost() Cost         { return Cost{Records: 1} }
func (*Erase) tag() tag           { return tagErase }

func (e *Erase) describe(c *codec.Coder) { codec.Uint(c, &e.Through) }

func (e *Erase) decide(d *draft) Answer {
	switch {
	case d.Rules == kv.OldRules:
		return Answer{Refusal: NeedsUpgrade}
	case e.Through >= d.Revision:
		return Answer{Refusal: OutOfHistory}
	}
	d.update.Erase, d.writes = e.Through, true
	return Answer{}
}

// Redact replaces a receipt's answer by the refusal Erased if it has any value, and reports whether it did.
func Redact(r *kv.Receipt) bool {
	var a Answer
	c := codec.Decoder(r.Answer)
	if a.code(&c); !slices.ContainsFunc(a.Results, hasValue) {
		return false
	}
	r.Answer = (&Answer{Refusal: Erased}).encode()
	return true
}

func hasValue(r Result) bool {
	return len(r.Value) > 0 || slices.ContainsFunc(r.Results, hasValue) ||
		slices.ContainsFunc(r.Items, func(item kv.Item) bool { return len(item.Record.Value) > 0 })
}
