package replica

import (
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica/admit"
	"github.com/latchkey-kv/latchkey/internal/replica/upkeep"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// maxAsks bounds the questions that a follower has under way for its reads.
const maxAsks = 16

// A relay is a follower's part in serving through one member. It passes writes on,
// and asks how far reads must wait. Like a session it is dropped whole, and the
// requests in flight start again on whatever route comes next.
//
// No request is answered before the follower has applied all that the member had
// then, so a client sees its own writes in a stale read or a watch, as on a member.
type relay struct {
	r      inside
	member cluster.NodeID
	// declined is set once the member has turned a request down.
	declined bool

	scheduler *admit.Scheduler[*Write]
	// sent holds the writes that the member has yet to answer, and decided the rest.
	sent    map[wire.Errand]*Write
	decided []decided

	// next is the question that new reads need, and asked those under way, in order.
	next  *wire.Ask
	asked []question
	// confirmed is the last question that this node has caught up with the answer to.
	confirmed cluster.Instant
}

type decided struct {
	*Write
	result command.Answer
}

type question struct {
	sentAt cluster.Instant
	told   *wire.Told
}

// errands numbers what a node sends to members, so that a late answer from one relay
// is never taken for that of another.
type errands struct {
	write uint64
	ask   cluster.Instant
}

func (e *errands) nextWrite(boot cluster.BootID) wire.Errand {
	e.write++
	return wire.Errand{Boot: boot, Number: e.write}
}

func (e *errands) nextAsk(now cluster.Instant) cluster.Instant {
	e.ask = max(now, e.ask+1)
	return e.ask
}

func newRelay(r inside, member cluster.NodeID) *relay {
	return &relay{
		r: r, member: member, scheduler: admit.New[*Write](1), sent: make(map[wire.Errand]*Write), confirmed: cluster.LongAgo,
	}
}

// begin gives w its id first, so that it is charged for the receipt that it will leave.
func (y *relay) begin(w *Write) {
	r := y.r
	r.writes.prepareErrand(w, r.errands.nextWrite(r.config.Self.Boot), r.disk.Applied())
	y.scheduler.Enqueue(&w.ticket, w, w.Author, w.Cost(r), 0)
}

func (y *relay) release(w *Write) {
	delete(y.sent, w.errand)
	w.HeldBack = y.scheduler.Release(&w.ticket) || w.HeldBack
}

func (y *relay) reply(w *Write, answer command.Answer, err error) {
	y.release(w)
	y.r.writes.reply(w, answer, err)
}

func (y *relay) forward(w *Write) {
	r := y.r
	switch {
	case !w.Forwardable(): // An expiry, say, from when this node was a member.
		y.reply(w, command.Answer{}, ErrNotApplied)
	case y.outdated(w): // The member would say so too, but its answer casts doubt on it.
		y.reply(w, command.Answer{}, ErrOutdated)
	case !w.HoldEstimate(r): // Once the write has left, it is too late to refuse it.
		y.reply(w, command.Answer{Refusal: command.NoMemory}, nil)
	default:
		r.writes.noteStray(w)
		y.sent[w.errand] = w
		r.Send(y.member, &wire.Forward{Errand: w.errand, Write: w.Marshal()})
	}
}

func (y *relay) outdated(w *Write) bool {
	usage := y.r.store.Usage()
	if !w.Outdated(usage.Forgotten) {
		return false
	}
	_, found := y.r.receiptOf(w, usage.Rules)
	return !found
}

func (y *relay) onReply(m *wire.Reply) {
	w := y.sent[m.Errand]
	if w == nil {
		return
	}
	delete(y.sent, m.Errand)
	answer, malformed := command.UnmarshalAnswer(m.Answer)
	switch {
	case m.Fate == wire.Impossible:
		y.r.writes.noteHarmless(w)
		y.reply(w, command.Answer{}, fmt.Errorf("%w: node %d says: %s", ErrNotApplied, y.member, m.Reason))
	case m.Fate == wire.Declined:
		y.r.writes.noteHarmless(w)
		y.declined = true
	case m.Fate != wire.Decided || malformed != nil:
		y.declined = true
	case answer.Refusal.Passing():
		y.r.writes.noteHarmless(w)
		y.reply(w, answer, nil)
	case !w.HoldAnswer(&answer):
		y.reply(w, command.Answer{}, fmt.Errorf("%w: this node has no memory to spare for the answer", ErrOutcomeUnknown))
	default:
		y.decided = append(y.decided, decided{w, answer})
	}
}

// beginRead has a read wait for a question that is asked after it has arrived.
func (y *relay) beginRead(read *Read) {
	if y.next == nil {
		y.next = &wire.Ask{Boot: y.r.config.Self.Boot}
	}
	y.next.Quorum = y.next.Quorum || !read.TrustsClock
	read.await(0, y.r.errands.ask)
}

func (y *relay) onTold(m *wire.Told) {
	if i := slices.IndexFunc(y.asked, func(q question) bool { return q.sentAt == m.SentAt }); i >= 0 && m.Boot == y.r.config.Self.Boot {
		y.declined = y.declined || m.Failed
		y.asked[i].told = m
	}
}

func (y *relay) settle() {
	r, applied := y.r, y.r.disk.Applied()
	y.decided = slices.DeleteFunc(y.decided, func(w decided) bool {
		if !w.answered && w.result.Revision <= applied {
			y.reply(w.Write, w.result, nil)
		}
		return w.answered
	})
	y.settleReads(applied)
	r.keeper.Tidy(upkeep.Member)
	for again := true; again; again = y.scheduler.Changed() {
		y.scheduler.Admit(r.now, r.disk.Backlog(), y.forward)
	}
}

// settleReads takes the answers in the order of their questions, since a later one
// may have asked for less than a quorum.
func (y *relay) settleReads(applied kv.Revision) {
	for len(y.asked) > 0 {
		told := y.asked[0].told
		if told == nil || told.Failed || told.Applied > applied {
			break
		}
		y.confirmed, y.asked = told.SentAt, y.asked[1:]
	}
	y.r.reads.confirm(applied, y.confirmed)
	if y.next != nil && len(y.asked) < maxAsks {
		y.next.SentAt = y.r.errands.nextAsk(y.r.now)
		y.asked = append(y.asked, question{sentAt: y.next.SentAt})
		y.r.Send(y.member, y.next)
		y.next = nil
	}
}
