package store

import (
	"bytes"
	"errors"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// ErrHistoryGone reports a revision from before the oldest that is kept.
var ErrHistoryGone = errors.New("that part of the history is gone")

// An Applied is an update as the history keeps it.
type Applied struct {
	Update *kv.Update
	kv.Outcome
	// Digest is the store's, just after the update.
	Digest kv.Digest
}

func (a *Applied) code(c *codec.Coder) {
	kv.CodeUpdate(c, &a.Update)
	codec.Uint(c, &a.Verdict)
	for i := range codec.Len(c, &a.Swept) {
		codec.String(c, &a.Swept[i])
	}
	codec.Uint(c, &a.Digest)
	if c.More(a.Unlisted > 0 || a.Settled != nil) {
		codec.Int(c, &a.Unlisted)
	}
	if c.More(a.Settled != nil) {
		kv.CodeUpdate(c, &a.Settled)
	}
}

func decodeApplied(item []byte) (a Applied, ok bool) {
	c := codec.TrustingDecoder(item)
	a.code(&c)
	return a, c.End() == nil
}

func (s *state) remember(u *kv.Update, outcome kv.Outcome) {
	a, c := Applied{Update: u, Outcome: outcome, Digest: s.digest}, s.encoder()
	a.code(c)
	s.history.append(s, u.Revision, 0, c.Buffer())
}

// History returns the updates that follow a revision, until they reach
// maxBytes, and reports whether there are more.
func (s *Store) History(after kv.Revision, maxBytes int) (list []Applied, more bool, err error) {
	// They are decoded without holding updates up.
	encoded, more, err := s.encodedHistory(after, maxBytes)
	if err != nil {
		return nil, false, err
	}
	list = make([]Applied, len(encoded))
	for i, item := range encoded {
		var ok bool
		list[i], ok = decodeApplied(item)
		if !ok {
			s.mu.RLock()
			defer s.mu.RUnlock()
			s.damage.report("an update after %d in the history is malformed", after)
			return nil, false, s.err()
		}
	}
	return list, more, nil
}

func (s *Store) encodedHistory(after kv.Revision, maxBytes int) (encoded [][]byte, more bool, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if after < s.floor {
		return nil, false, ErrHistoryGone
	}
	for _, item := range s.history.after(&s.state, after) {
		if maxBytes <= 0 {
			return encoded, true, s.err()
		}
		encoded, maxBytes = append(encoded, bytes.Clone(item)), maxBytes-len(item)
	}
	return encoded, false, s.err()
}

// trimHistory drops the oldest chunks. One stays if it is within keep.Bytes of the
// end, if it has the only durable copy of a record, or if a peer needs it.
func (s *state) trimHistory(keep Retention) {
	for len(s.history.chunks) > 1 {
		first := &s.history.chunks[0]
		rest := s.history.bytes - first.bytes
		if rest < keep.Bytes || first.last > s.settled || first.last > keep.Needed && rest < keep.NeededBytes {
			return
		}
		s.floor = max(s.floor, first.last) // A restore may have set it higher.
		s.history.dropFirst(s)
	}
}
