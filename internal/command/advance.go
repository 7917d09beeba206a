package command

import (
	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Advance moves the revision past AtLeast, and compacts etcd's API there.
type Advance struct{ AtLeast kv.Revision }

func (*Advance) names(func(string)) {}
func (*Advance) cost() Cost         { return Cost{Records: 1} }
func (*Advance) tag() tag           { return tagAdvance }

func (a *Advance) describe(c *codec.Coder) { codec.Uint(c, &a.AtLeast) }

func (a *Advance) decide(d *draft) Answer {
	// An older node would drop its whole past at the floor. A write that began before the switch has made no jump.
	if d.Rules == kv.OldRules || d.Revision < a.AtLeast {
		return Answer{Refusal: NeedsUpgrade}
	}
	d.update.Floor, d.writes = a.AtLeast, true
	return Answer{}
}

// After returns a Lamport time that w's origin must witness before it stamps w's update. The
// other nodes take the jump from that stamp, as they take any other time.
func (w *Write) After(rules kv.Rules) clock.Time {
	if a, ok := w.Command.(*Advance); ok && rules != kv.OldRules {
		return a.AtLeast.Time()
	}
	return 0
}
