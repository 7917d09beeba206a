package replica

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A Write is one attempt at a command. Its caller sets the exported fields.
type Write struct {
	command.Write
	// Done is called once, on the replica's goroutine. The error wraps
	// ErrNotApplied or ErrOutcomeUnknown.
	Done func(command.Answer, error)

	state   writeState
	arrived cluster.Instant
	// prev and next link the writes that are not yet answered.
	prev, next *Write

	// size is that of its keys and values, and room what it has of its lane's share.
	size, room int

	stripes   []lockmgr.Stripe
	oneStripe [1]lockmgr.Stripe
	// held counts the stripes that it has, from the lowest.
	held int
	// after must be applied before it is decided, and base was when it was.
	after, base kv.Revision

	update *kv.Update
	answer command.Answer
	// replayed is set if answer comes from a receipt.
	replayed bool
	// probe is the heartbeat after which it must be vouched for, while confirming.
	probe cluster.Instant
	// claim is set on an acquire.
	claim *claim
}

type writeState uint8

const (
	// parked writes wait for a view.
	parked writeState = iota
	// heldBack writes are bulky, and wait for their turn.
	heldBack
	// queued writes wait for a stripe.
	queued
	// deciding writes hold their stripes, and wait for earlier updates.
	deciding
	// sent writes wait for their update to be applied or dropped.
	sent
	// confirming writes had no effect, and wait as reads do.
	confirming
	finished
)

// A writeList is a ring of writes, oldest first.
type writeList struct {
	root  Write
	count int
}

func (l *writeList) init() { l.root.prev, l.root.next = &l.root, &l.root }

func (l *writeList) push(w *Write) {
	w.prev, w.next = l.root.prev, &l.root
	w.prev.next, l.root.prev = w, w
	l.count++
}

func (l *writeList) remove(w *Write) {
	w.prev.next, w.next.prev = w.next, w.prev
	w.prev, w.next = nil, nil
	l.count--
}

func (l *writeList) all(yield func(*Write) bool) {
	for w := l.root.next; w != &l.root && yield(w); w = w.next {
	}
}

func (w *Write) answered() bool { return w.next == nil }

// Submit starts a write.
func (r *Replica) Submit(w *Write) {
	if acquire, ok := w.Command.(*command.Acquire); ok {
		r.startClaim(w, acquire)
		return
	}
	r.submit(w)
}

func (r *Replica) submit(w *Write) {
	if err := r.refusal(); err != nil {
		w.Done(command.Answer{}, err)
		return
	}
	w.arrived, w.size, w.stripes = r.now, w.Bytes(), w.Stripes(w.oneStripe[:0])
	r.writes.push(w)
	r.restart(w)
}

// refusal says why a new write need not wait to be turned away.
func (r *Replica) refusal() error {
	switch err := r.diskError(); {
	case r.leaving:
		return r.unavailable(ErrNotApplied)
	case err != nil && r.session != nil && !r.elector.Dispensable(): // No other node could take it either.
		return fmt.Errorf("%w: %w", ErrNotApplied, err)
	case err != nil, r.session == nil && r.elector.Removed():
		return r.unavailable(ErrNotApplied)
	}
	return nil
}

// restart sends a write that holds nothing back to its first step.
func (r *Replica) restart(w *Write) {
	w.state, w.update = parked, nil
	if s := r.serving(); s != nil && !w.answered() {
		r.begin(s, w)
	}
}

// parkWrites takes from every write what it had in the view that has ended.
func (r *Replica) parkWrites() {
	for w := range r.writes.all {
		if w.held, w.room, w.after = 0, 0, 0; w.state != sent {
			w.state = parked
		}
	}
	for _, w := range r.sent {
		w.held, w.room = 0, 0
	}
}

func (r *Replica) resumeWrites(s *session) {
	for w := range r.writes.all {
		r.begin(s, w)
	}
}

// reply answers w. If its update is pending, w lives on until that is settled.
func (r *Replica) reply(w *Write, answer command.Answer, err error) {
	if w.state != sent {
		w.state = finished
	}
	if !w.answered() {
		r.writes.remove(w)
		w.Done(answer, err)
	}
}

// expireWrites gives up on the writes that arrived before a time.
func (r *Replica) expireWrites(before cluster.Instant) {
	for w := r.writes.root.next; w != &r.writes.root && w.arrived <= before; w = r.writes.root.next {
		if w.state == sent {
			r.reply(w, command.Answer{}, r.unavailable(ErrOutcomeUnknown))
			continue
		}
		if s := r.session; s != nil {
			r.unlock(s, w)
		}
		r.reply(w, command.Answer{}, r.unavailable(ErrNotApplied))
	}
}

// settleSent acts on an applied update if it is this node's own.
func (r *Replica) settleSent(u *kv.Update, outcome kv.Outcome) {
	// Outside a view, an own update that others pass was dropped. It stays listed
	// until the next view says so.
	i := 0
	for i < len(r.sent) && r.sent[i].update.Revision < u.Revision {
		i++
	}
	if i == len(r.sent) || r.sent[i].update.Revision != u.Revision || r.sent[i].update.Epoch != u.Epoch {
		return
	}
	w := r.sent[i]
	copy(r.sent[1:], r.sent[:i])
	r.sent[0], r.sent = nil, r.sent[1:]
	if s := r.session; s != nil {
		s.unapplied -= len(w.update.Encoded())
		s.unspeculate(u)
		r.unlock(s, w)
	}
	w.state = finished
	switch {
	case outcome.Verdict == kv.Applied:
		w.answer.Swept = len(outcome.Swept)
		r.reply(w, w.answer, nil)
		return
	case outcome.Verdict == kv.Duplicate, r.excused > w.base, r.session == nil:
		r.excused = u.Revision // The writes decided on top of it are void too.
	default:
		r.host.Voided(u)
	}
	r.restart(w)
}

// loseTrack answers the sent writes, whose fate a snapshot has hidden.
func (r *Replica) loseTrack() {
	lost := r.sent
	r.sent = nil
	for _, w := range lost {
		w.state = finished
		r.reply(w, command.Answer{}, fmt.Errorf("%w: this node fell behind and caught up from a snapshot", ErrOutcomeUnknown))
	}
}
