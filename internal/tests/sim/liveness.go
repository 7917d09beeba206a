package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/health"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	// recoveryLimit leaves room for a silent link to time out, and for the longest
	// backoff after that.
	recoveryLimit = 20 * time.Second
	// returnLimit leaves room for the elections that let a node in once its probation is over.
	returnLimit = 10 * time.Second
	// peace is how long there must be no election. It outlasts the timeout for a
	// silent member.
	peace = 900 * time.Millisecond
)

func (w *world) heal(machines []*machine) {
	for _, m := range machines {
		m.disk.heal(w)
		m.steady()
		if p := m.process; p != nil && p.leaving {
			p.exit(reset)
		}
		m.start()
		m.resume()
		for _, other := range machines {
			w.mend(m, other)
		}
	}
}

func (w *world) healAll() {
	w.tell("all faults end")
	w.heal(w.machines)
}

// healMajority heals just enough machines, and leaves the rest with the faults
// that they have, and perhaps some more.
func (w *world) healMajority() (healthy []*machine) {
	healthy = slices.Clone(w.machines)
	w.rand.Shuffle(len(healthy), func(i, j int) { healthy[i], healthy[j] = healthy[j], healthy[i] })
	for len(healthy) > 1 && w.enough(healthy[1:]) {
		lame := healthy[0]
		healthy = healthy[1:]
		for _, other := range w.machines {
			if w.oneIn(5) {
				w.cut(lame, other)
			}
		}
		w.tell("n%d stays faulty", lame.id)
		if w.oneIn(2) {
			w.strike(pick(w.rand, farNode, thinLinks, stuttering, slowFlushes, slowDisk), lame, lame)
		}
	}
	w.heal(healthy)
	return healthy
}

// enough reports whether machines are a majority of every roster that may matter.
func (w *world) enough(machines []*machine) bool {
	o := &w.oracle
	among := func(v cluster.Voter) bool { return w.intact(v) && slices.Contains(machines, w.machines[v.ID-1]) }
	return o.latest != nil && !w.operator && !slices.ContainsFunc(o.proposed, func(v *cluster.View) bool {
		return v.Epoch >= o.latest.Epoch && !bothMajorities(v.Roster, among)
	})
}

// settled reports whether the latest view has long been active on all its members.
func (w *world) settled() bool {
	v := w.oracle.latest
	return v != nil && w.now-w.oracle.lastElection >= peace && !slices.ContainsFunc(v.Members, func(m cluster.Member) bool {
		p := w.machines[m.ID-1].process
		return p == nil || p.view == nil || p.view.Epoch != v.Epoch
	})
}

// awaitPeace requires one view of the whole roster, and every request answered.
func (w *world) awaitPeace() {
	w.oracle.lastElection = w.now
	whole := func() bool {
		v := w.oracle.latest
		return w.settled() && !v.Roster.Joint() && slices.Equal(v.IDs(), v.Roster.IDs())
	}
	idle := func() bool {
		return w.clients.busy == 0 && !slices.ContainsFunc(w.machines, func(m *machine) bool {
			p := m.process
			return p.unanswered > 0 || (p.view != nil || m.neverVotes()) && p.applied != w.oracle.revision() || m.neverVotes() && !p.serves()
		})
	}
	done := func() bool { return whole() && idle() && w.timersEnded() }
	// A client may try one node off the roster after another, and wait on each.
	if w.runThroughProbation(done) || whole() && w.runUntil(5*recoveryLimit, done) {
		return
	}
	switch {
	case !whole():
		w.failf("progress: no lasting view has the whole roster%s", w.reasons())
	case !idle():
		w.failf("progress: %d clients have not finished, or a node lacks update %d%s", w.clients.busy, w.oracle.revision(), w.reasons())
	default:
		w.failf("progress: a lock or a key has outlived its TTL")
	}
}

// runThroughProbation lets time pass until done, and reports whether that was within
// recoveryLimit. Rule H5 adds a laggard's term to that, but only for as long as one runs,
// and only if it began in time: a sound cluster that goes on dropping members earns none.
func (w *world) runThroughProbation(done func() bool) bool {
	due := w.now + recoveryLimit
	end, latest := due, due+health.MaxLaggardTerm
	for !w.runUntil(time.Second, done) {
		if slices.ContainsFunc(w.machines, (*machine).shunsAny) {
			end = min(max(end, w.now+returnLimit), latest)
		}
		if w.now >= end || w.oracle.lastBlame > due {
			return false
		}
	}
	return true
}

func (m *machine) shunsAny() bool {
	return slices.ContainsFunc(m.process.replica.Report().Peers, func(p election.PeerReport) bool { return p.Shunned })
}

// timersEnded reports whether all that is left are the places of parked waiters.
func (w *world) timersEnded() bool {
	s := w.coordinator().store
	timers := slices.Concat(s.Expired(kv.LockTimer, -command.MaxTTL, 1<<10), s.Expired(kv.LeaseTimer, -command.MaxTTL, 1<<10), s.Expired(kv.KeyTimer, -command.MaxTTL, 1))
	return !slices.ContainsFunc(timers, func(t kv.Timer) bool { return t.Key.Space() != kv.Waiters })
}

func (w *world) coordinator() *process { return w.machines[w.oracle.latest.Coordinator-1].process }

func (w *world) reasons() string {
	var text strings.Builder
	for _, m := range w.machines {
		if p := m.process; p != nil {
			r := p.replica.Report()
			fmt.Fprintf(&text, "\n\tn%d: log epoch %d, revision %d, %d unanswered: %s", m.id, r.View.Epoch, p.applied, p.unanswered, r.Reason)
		}
	}
	return text.String()
}

func (w *world) checkEnd() {
	w.paths[pathDropped] += len(w.oracle.unapplied)
	w.checkRegisters()
	w.checkLocks()
}
