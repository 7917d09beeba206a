package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// answerTimeout is how long a node waits for higher ids to answer, and
	// coordinatorTimeout how long for the proposal of one that has.
	answerTimeout      = 100 * time.Millisecond
	coordinatorTimeout = 200 * time.Millisecond
	// retryDelay parts rivals whose proposals have blocked each other.
	retryDelay = 10 * time.Millisecond
	// compromiseDelay gives a majority of trouble-free nodes the first chance.
	compromiseDelay = 150 * time.Millisecond
)

// bully is the state of one round of the bully algorithm.
type bully struct {
	// challenging is set from sending ELECTION until this node stands or defers.
	challenging bool
	// unanswered lists the higher ids that have yet to answer.
	unanswered []cluster.NodeID
	// deferredTo is the higher id that has taken over.
	deferredTo cluster.NodeID
	// until ends the present wait, of which checked saw the latest moment.
	until, checked cluster.Instant
	// compromiseAt is when a flawed plan becomes good enough.
	compromiseAt cluster.Instant
}

// forget stops waiting for a node.
func (b *bully) forget(id cluster.NodeID) {
	b.unanswered = slices.DeleteFunc(b.unanswered, func(other cluster.NodeID) bool { return other == id })
	if b.deferredTo == id {
		b.deferredTo, b.until = 0, 0
	}
}

func (e *Elector) runBully() {
	b := &e.bully
	b.checked = e.now
	if e.phase != idle {
		return
	}
	if !b.challenging && e.now >= b.until {
		e.challenge()
	}
	if b.challenging && (len(b.unanswered) == 0 || e.now >= b.until) {
		b.challenging, b.until = false, e.jitter(heartbeatInterval)
		if plan := e.usable(e.plan(lowerIDs)); plan != nil {
			e.propose(plan)
		}
	}
}

// challenge sends ELECTION to the higher ids, if a view is possible at all.
func (e *Elector) challenge() {
	b := &e.bully
	plan := e.plan(allIDs)
	switch {
	case plan == nil:
		b.compromiseAt = cluster.Never
		return
	case b.compromiseAt == cluster.Never:
		b.compromiseAt = e.now.Add(compromiseDelay)
	}
	if e.usable(plan) == nil {
		return
	}
	b.challenging, b.deferredTo, b.unanswered, b.until = true, 0, nil, e.now.Add(answerTimeout)
	for n := range e.Linked() {
		if n.ID > e.Self.ID && (plan.flawed || e.now >= e.peer(n.ID).shunnedTill) {
			b.unanswered = append(b.unanswered, n.ID)
			e.send(n.ID, &wire.Election{After: e.last})
		}
	}
}

// usable returns a plan unless it is too early to settle for it.
func (e *Elector) usable(p *plan) *plan {
	if p == nil || p.flawed && e.now < e.bully.compromiseAt {
		return nil
	}
	return p
}

func (e *Elector) onElection(from cluster.NodeID, m *wire.Election) {
	e.onEnd(&m.After)
	takesOver := e.proposal != nil && e.view.Rank(from) >= 0
	if e.phase == idle {
		takesOver = e.usable(e.plan(lowerIDs)) != nil
		e.changed = true
	}
	e.send(from, &wire.Answer{OK: takesOver})
}

func (e *Elector) onAnswer(from cluster.NodeID, m *wire.Answer) {
	b := &e.bully
	if !b.challenging || !slices.Contains(b.unanswered, from) {
		return
	}
	b.forget(from)
	if e.changed = true; m.OK {
		b.challenging, b.deferredTo, b.until = false, from, e.jitter(coordinatorTimeout)
	}
}
