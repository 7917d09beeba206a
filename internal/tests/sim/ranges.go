package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/naive"
	"github.com/latchkey-kv/latchkey/store"
)

const rangePrefix = "range/"

func (w *world) dice() naive.Dice { return naive.Dice{Rand: w.rand, Prefix: rangePrefix} }

// model adds an update that has been applied for the first time to the naive past. It
// returns the outcome with every swept key listed, as the model has them.
func (w *world) model(u *kv.Update, outcome kv.Outcome) kv.Outcome {
	if outcome.Verdict != kv.Applied || w.oracle.unmodelled {
		return outcome
	}
	o := &w.oracle
	w.checkGrants(u.Effective(outcome), u.Label, u.Rules)
	after, swept := o.past.At(u.Revision).Apply(u.Effective(outcome))
	o.past = append(o.past, naive.State{Revision: u.Revision, Records: after})
	if len(swept) != outcome.SweptCount() {
		w.failf("ranges: update %d sweeps %d keys, and should sweep %q", u.Revision, outcome.SweptCount(), swept)
	}
	if outcome.Unlisted > 0 {
		w.paths[pathTombstone]++
	}
	if outcome.Settled != nil {
		w.paths[pathDeferred]++
	}
	outcome.Swept, outcome.Unlisted = swept, 0
	return outcome
}

// useRanges sends transactions of every shape, and the leases that their keys may have.
func (w *world) useRanges(done func()) {
	dice := w.dice()
	var c command.Command = dice.Txn(w.oracle.revision())
	if dice.OneIn(4) {
		grant := &command.GrantLease{ID: dice.Lease(), TTL: command.MinTTL + w.upTo(3*time.Second)}
		c = pick[command.Command](w.rand, grant, grant, grant, grant, &command.RenewLease{ID: grant.ID}, &command.RevokeLease{ID: grant.ID},
			&command.Compact{Floor: w.oracle.revision() / 2})
	}
	write := command.Write{Command: c}
	if dice.OneIn(2) {
		write.Author, write.Grants = tenant, tenantGrants(dice.Prefix)
	}
	w.write(write, func(answer command.Answer) {
		if txn, ok := c.(*command.Txn); ok {
			if err := w.oracle.past.CheckTxn(txn, answer.Revision, answer, w.foreignLeases(&write, answer.Revision)...); err != nil {
				w.failf("ranges: %v", err)
			}
		}
		done()
	})
}

// readPast holds any node to the model, at any revision that it claims to have.
func (w *world) readPast(done func()) {
	defer done()
	p := pick(w.rand, w.machines...).process
	if p == nil {
		return
	}
	cut, err := p.store.Cut()
	w.must(err)
	defer cut.Close()
	dice, oldest := w.dice(), cut.Oldest()
	at, span := oldest+kv.Revision(w.rand.Uint64N(uint64(cut.Revision()-oldest)+1)), dice.Span()
	var differs error
	w.must(cut.ReadAt(at, func(got kv.Content) { differs = w.oracle.past.At(at).Check(got, span, kv.Data.Key(dice.Name())) }))
	if differs != nil {
		w.failf("past reads: on n%d at revision %d, %v", p.id, at, differs)
	}
	if err := w.oracle.past.CheckReading(dice, cut, at); err != nil {
		w.failf("past reads: on n%d, %v", p.id, err)
	}
	const limit = 3
	got, err := cut.Revisions(span, at+1, limit)
	w.must(err)
	if want := w.oracle.past.Revisions(span, oldest, at+1, limit); !slices.Equal(got, want) {
		w.failf("history: n%d has %q change at %d, want %d", p.id, span, got, want)
	}
	if oldest > 0 && errors.Is(cut.ReadAt(oldest-1, nil), store.ErrHistoryGone) {
		w.paths[pathPastGone]++
	}
}
