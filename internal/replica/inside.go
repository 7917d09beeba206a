package replica

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica/waiters"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// inside is a Replica as its parts see it: the host of each, through which what
// one does reaches the others.
type inside struct{ *Replica }

func (r inside) Now() cluster.Instant                           { return r.now }
func (r inside) Notify(event election.Event)                    { r.host.Elected(event) }
func (r inside) Restore(from cluster.NodeID, above kv.Revision) { r.host.Restore(from, above) }
func (r inside) Tail() []*kv.Update                             { return slices.Clone(r.disk.Tail()) }
func (r inside) Install(m *wire.Install, tail []*kv.Update)     { r.learner.Install(m, tail) }
func (r inside) Served(d time.Duration)                         { r.store.Advance(d) }
func (r inside) Chore(c command.Command)                        { r.keeper.Add(c) }
func (r inside) Uncertain() error                               { return r.unavailable(ErrOutcomeUnknown) }

func (r inside) Send(to cluster.NodeID, body wire.Body) {
	m := wire.Message{Body: body}
	if r.session != nil {
		m.Epoch, m.Time = r.session.view.Epoch, r.lamport.Now()
	}
	r.host.Send(to, m)
}

func (r inside) Fail(err error) {
	r.err = err
	r.gate.close(r.now)
}

func (r inside) Record(k kv.Key) kv.Record { return r.found(r.store.Get(k)) }
func (r inside) Head(k kv.Key) kv.Record   { return r.found(r.store.Head(k)) }

func (r inside) found(record kv.Record, _ kv.Revision, err error) kv.Record {
	if err != nil {
		r.Fail(err)
	}
	return record
}

func (r inside) Write(step command.Write, done func(waiters.Result)) {
	w := &Write{Write: step}
	w.Done = func(answer command.Answer, err error) {
		result := waiters.Result{Answer: answer, Err: err, Uncertain: errors.Is(err, ErrOutcomeUnknown)}
		if result.Uncertain && w.strays > 0 {
			result.Stray = &w.Write
		}
		done(result)
	}
	r.submit(w)
}

func (r inside) runChore(c command.Command, done func(error)) {
	r.submit(&Write{Write: command.Write{Command: c}, Done: func(_ command.Answer, err error) { done(err) }})
}

// Hindmost keeps the history for the peers that are catching up. Followers hold none back.
func (r inside) Hindmost() kv.Revision {
	needed := r.escort.Hindmost(r.disk.Applied())
	for n := range r.elector.Linked() {
		if n.Source == 0 {
			needed = min(needed, n.Applied)
		}
	}
	return needed
}

func (r inside) Promise(b cluster.Ballot) { r.disk.Promise(b.Epoch, func() { r.elector.Promised(b) }) }

// Activate applies the view's starting history, and starts every request again.
func (r inside) Activate(v *cluster.View) {
	r.stopServing()
	r.disk.ApplyWhile(func(kv.Revision) bool { return true })
	r.lamport.Witness(r.disk.Applied().Time())
	r.writes.dropSent()
	r.gate.reset()
	r.learner.Rest(r.now)
	s, err := newSession(r, v)
	if err != nil {
		r.Fail(fmt.Errorf("view %d: %w; upgrade this node", v.Epoch, err))
	}
	if r.err != nil {
		return
	}
	r.session = s
	if s.serves {
		r.startServing(s, r.disk.Applied())
	}
}

// End gives up a view. A follower whose way into one has failed goes on following.
func (r inside) End() {
	r.learner.CallOff()
	if r.session != nil {
		r.stopServing()
	}
}

func (r inside) Applied(u *kv.Update, outcome kv.Outcome) {
	r.gate.reach(u.Revision)
	r.host.Applied(u, outcome)
	r.feed.Applied(u)
	w := r.writes.takeSent(u)
	if r.session != nil {
		r.escort.Applied(u, r.now)
		r.session.scheduler.SlowUntil(r.escort.FreeAt())
		r.session.applied(u, outcome, w)
	}
	switch {
	case w == nil:
		r.keeper.Witness(u)
	case outcome.Verdict == kv.Applied:
		answer := w.answer
		if err := answer.Conclude(outcome); err != nil {
			invariant.Broken("the answer of update %d: %v", u.Revision, err)
		}
		r.writes.reply(w, answer, nil)
	case !w.answered:
		if outcome.Verdict == kv.Void {
			w.NoteVoid()
		}
		r.begin(w)
	}
	if outcome.Verdict == kv.Applied {
		r.waiters.Applied(u)
	}
}
