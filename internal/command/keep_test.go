package command

import (
	"iter"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestAPutThatKeepsTheOwnerLeavesTheTTLRunning(t *testing.T) {
	w := newWorld(t)
	w.do(&Single{Op: Op{Kind: Put, Key: "k", TTL: time.Minute}})
	w.do(&Single{Op: Op{Kind: Put, Key: "k", Value: []byte("new"), Leasing: Leasing{SameOwner: true}}})
	w.equal(w.records[kv.Data.Key("k")], kv.Record{Revision: 2, Created: 1, Version: 2, TTL: time.Minute, TimedAt: 1, Value: []byte("new")})
}

// emptySpans is a world in which no span has a key.
type emptySpans struct{ *world }

func (e emptySpans) Covered(s kv.Sweep) iter.Seq2[kv.Key, kv.Record] { return e.Heads(s.Span) }

func (emptySpans) Heads(kv.Span) iter.Seq2[kv.Key, kv.Record] {
	return func(func(kv.Key, kv.Record) bool) {}
}

func TestADeferredPutKeepsTheTTLOnlyUnderTheNewRules(t *testing.T) {
	for rules, want := range map[kv.Rules]time.Duration{kv.OldRules: 0, kv.NewRules: time.Minute} {
		w := newWorld(t)
		w.do(&Single{Op: Op{Kind: Put, Key: "k", TTL: time.Minute}})
		write := Write{Command: &Txn{Then: []Op{
			{Kind: Delete, Span: kv.Data.Key("other/").AsPrefix()},
			{Kind: Put, Key: "k", Leasing: Leasing{SameOwner: true}},
		}}}
		decided := write.Decide(Env{Records: w, Revision: 2, Rules: rules, RoomBytes: w.room})
		settled, _, err := Settle(decided.Update, emptySpans{w}, nil)
		w.equal(err, nil)
		w.apply(settled)
		w.equal(w.records[kv.Data.Key("k")].Version, kv.Version(2))
		w.equal(w.records[kv.Data.Key("k")].TTL, want)
	}
}
