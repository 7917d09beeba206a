package replica

import (
	"errors"
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica/admit"
	"github.com/latchkey-kv/latchkey/internal/replica/waiters"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

var errStray = fmt.Errorf("%w: this node passed the write on to a member, which has not said what became of it", ErrOutcomeUnknown)

// A Write is one attempt at a command. Its caller sets the exported fields.
type Write struct {
	command.Write
	// Done is called once, on the replica's goroutine. The error wraps
	// ErrNotApplied or ErrOutcomeUnknown.
	Done func(command.Answer, error)
	// HeldBack is set before that, if the write had to wait because its author had used up its share.
	HeldBack bool

	entry
	// ticket and hold are its places in the scheduler and in the tenures of the
	// view in which it last began.
	ticket admit.Ticket[*Write]
	hold   hold
	// waiter is set on an acquire, which makes other writes in its place.
	waiter *waiters.Waiter
}

func (w *Write) waitAs(waiter *waiters.Waiter) { w.waiter = waiter }

// An entry is what writes knows of one.
type entry struct {
	arrived      cluster.Instant
	older, newer *Write
	answered     bool
	// update is set while its fate is open. If it is applied, answer holds. It was
	// decided at the revision base.
	update *kv.Update
	answer command.Answer
	base   kv.Revision
	// errand is its last trip to a member, and strays counts the trips that may yet
	// be applied, or may have been.
	errand wire.Errand
	strays int
}

// writes follows this node's writes across views. Each is answered once, and has
// at most one update that could still be applied.
type writes struct {
	// oldest and newest end the list of those that have no answer yet.
	oldest, newest *Write
	count          int
	// sent holds those whose update's fate is open, answered or not, in revision order.
	sent []*Write
}

func (ws *writes) add(w *Write, now cluster.Instant) {
	w.arrived, w.older = now, ws.newest
	*ws.after(w.older), ws.newest = w, w
	ws.count++
}

// after and before return the link to the write that is next to w, or to an end.
func (ws *writes) after(w *Write) **Write {
	if w == nil {
		return &ws.oldest
	}
	return &w.newer
}

func (ws *writes) before(w *Write) **Write {
	if w == nil {
		return &ws.newest
	}
	return &w.older
}

// reply answers w, unless it has timed out before.
func (ws *writes) reply(w *Write, answer command.Answer, err error) {
	if w.answered {
		return
	}
	*ws.after(w.older), *ws.before(w.newer) = w.newer, w.older
	w.older, w.newer, w.answered = nil, nil, true
	ws.count--
	if w.strays > 0 && (errors.Is(err, ErrNotApplied) || answer.Refusal.Passing()) {
		answer, err = command.Answer{}, errStray
	}
	w.Done(answer, err)
}

func (ws *writes) noteSent(w *Write, u *kv.Update, answer command.Answer, base kv.Revision) {
	if w.update != nil || w.answered {
		invariant.Broken("update %d is sent for a write that has another (%t) or an answer (%t)", u.Revision, w.update != nil, w.answered)
	}
	w.update, w.answer, w.base = u, answer, base
	ws.sent = append(ws.sent, w)
}

// prepareErrand readies w for a trip to a member, on a node that has applied a revision.
func (ws *writes) prepareErrand(w *Write, errand wire.Errand, applied kv.Revision) {
	w.Write = w.Forwarded(errand.Boot, errand.Number, applied)
	w.errand = errand
}

// noteStray reports that w has left on its trip.
func (ws *writes) noteStray(w *Write) { w.strays++ }

// noteHarmless reports that w's last trip has had no effect, and never will.
func (ws *writes) noteHarmless(w *Write) { w.strays-- }

// takeSent returns the write of an update that has been applied, if it is this
// node's. Outside a view, others' updates may pass an own one that was dropped.
func (ws *writes) takeSent(u *kv.Update) *Write {
	i := slices.IndexFunc(ws.sent, func(w *Write) bool { return w.update.Revision >= u.Revision })
	if i < 0 || ws.sent[i].update.Revision != u.Revision || ws.sent[i].update.Epoch != u.Epoch {
		return nil
	}
	w := ws.sent[i]
	copy(ws.sent[1:], ws.sent[:i])
	w.update, ws.sent[0], ws.sent = nil, nil, ws.sent[1:]
	return w
}

// dropSent notes that a later view's starting history is applied. An update that
// was not in it will never be applied, so its write may be decided again.
func (ws *writes) dropSent() {
	for _, w := range ws.sent {
		w.update = nil
	}
	ws.sent = nil
}

// loseTrack answers the sent writes, whose fate a snapshot has hidden.
func (ws *writes) loseTrack(err error) {
	lost := ws.sent
	ws.dropSent()
	for _, w := range lost {
		ws.reply(w, command.Answer{}, err)
	}
}
