package election

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// phase is how far a node has come in the view that it has promised.
type phase uint8

const (
	idle phase = iota
	promising
	promised
	installing
	installed
	active
)

// A seat is this node's place in views. It is in one view at most, passes through
// that view's phases in order, and never returns to a view that it has left.
type seat struct {
	phase phase
	// view is nil in phase idle. served is the last one that was active in this run.
	view, served *cluster.View
	// giveUpAt is when view must be active.
	giveUpAt cluster.Instant
	// last is the latest view known to be over, and why the election began.
	last wire.End
	// over has the latest few such views. Rivals can share an epoch, so the
	// highest does not stand for them all.
	over []cluster.Ballot
}

// in reports whether this node is in the given view, and at whether in a given phase.
func (s *seat) in(b cluster.Ballot) bool          { return s.view != nil && s.view.Ballot == b }
func (s *seat) at(p phase, b cluster.Ballot) bool { return s.phase == p && s.in(b) }

// with reports whether this node is in a view with another.
func (s *seat) with(id cluster.NodeID) bool { return s.view != nil && s.view.Rank(id) >= 0 }

func (s *seat) become(next phase) {
	if next != s.phase+1 {
		invariant.Broken("phase %d follows phase %d, in view %+v", next, s.phase, s.view)
	}
	s.phase = next
}

func (s *seat) becomePromising(v *cluster.View, why cluster.Cause, giveUpAt cluster.Instant) {
	if v.Epoch <= s.served.Epoch {
		invariant.Broken("view %d is promised after view %d was active", v.Epoch, s.served.Epoch)
	}
	s.become(promising)
	s.view, s.last.Cause, s.giveUpAt = v, why, giveUpAt
}

// becomeInstalling takes the view with its Grace, and allows that long for leases.
func (s *seat) becomeInstalling(v *cluster.View) {
	s.become(installing)
	s.view, s.giveUpAt = v, s.giveUpAt.Add(v.Grace)
}

func (s *seat) becomeActive() {
	s.become(active)
	s.served = s.view
}

// becomeIdle leaves the view. The end of an active one is why the next election begins.
func (s *seat) becomeIdle(cause cluster.Cause) {
	if s.phase == active {
		s.last.Cause = cause
	}
	s.noteOver(s.view.Ballot)
	s.phase, s.last.Ballot, s.view = idle, s.view.Ballot, nil
}

func (s *seat) explain(why cluster.Cause) { s.last.Cause = why }

func (s *seat) waitUntil(giveUpAt cluster.Instant) { s.giveUpAt = giveUpAt }

// hearOf notes the end of a view that this node is not in, and reports whether it is news.
func (s *seat) hearOf(end *wire.End) bool {
	if slices.Contains(s.over, end.Ballot) {
		return false
	}
	s.noteOver(end.Ballot)
	if s.view == nil && end.Ballot.Epoch >= s.last.Ballot.Epoch && end.Ballot.Epoch > 0 {
		s.last = *end
	}
	return true
}

func (s *seat) noteOver(b cluster.Ballot) {
	s.over = append(s.over[max(len(s.over)-cluster.MaxVoters, 0):], b)
}
