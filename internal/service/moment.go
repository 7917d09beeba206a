package service

import (
	"errors"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/store"
)

// Resolve returns the revision that a moment names. Any caller may ask.
func (s *Service) Resolve(caller auth.Caller, m kv.Moment) (kv.Revision, *Problem) {
	if !m.Timed() {
		return m.Revision, nil
	}
	place := s.limits.Requests.Loan(caller.Name)
	if p := s.enter(caller, &place, node.Quorum); p != nil {
		return 0, p
	}
	defer place.Repay()
	return s.revisionOf(m)
}

// Resolve is that of the Service.
func (a Admin) Resolve(m kv.Moment) (kv.Revision, *Problem) { return a.s.Resolve(a.caller, m) }

// revisionOf is Resolve for a caller that has waited for the store to be up to date.
func (s *Service) revisionOf(m kv.Moment) (kv.Revision, *Problem) {
	if !m.Timed() {
		return m.Revision, nil
	}
	defer s.limits.Scans.Turn("").Repay()
	r, err := s.node.Store().RevisionAt(m.Time)
	switch {
	case errors.Is(err, store.ErrClocksDisagree):
		return 0, BadRequest.Because("%v names no one revision, since %v; give a revision from the history, and synchronize the nodes' clocks", m, err)
	case errors.Is(err, store.ErrHistoryGone):
		now := s.node.Store().Usage()
		p := HistoryGone.Because("the history has no update with a time yet; give a revision")
		if !now.OldestTime.IsZero() {
			p = HistoryGone.Because("%s is older than the history, which begins at %v; give that time or a later one, and raise storage.history_age to keep more",
				m.Time.UTC().Format(time.RFC3339), kv.Moment{Time: now.OldestTime})
		}
		p.Oldest = &now.Oldest
		return 0, p
	}
	return r, ProblemOf(err)
}

// resolve puts a revision in the place of a read's time.
func (s *Service) resolve(read *Read) *Problem {
	if read.Time.IsZero() {
		return nil
	}
	r, p := s.revisionOf(kv.Moment{Time: read.Time})
	if read.History != nil {
		read.History.Before = r + 1
	} else {
		read.At = &r
	}
	return p
}
