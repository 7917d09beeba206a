package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// changeBytes is what a change takes beside its key and its values.
	changeBytes = 192
	// maxPreviousBytes bounds the replaced items in one event of a watch.
	maxPreviousBytes = 64 << 20
)

// A History asks for the updates that changed the key of a Read or, with Prefix, the keys
// that begin with it. They come newest first, each change with what it replaced.
type History struct {
	Prefix bool
	// Before, if not zero, leaves out the updates from that revision on.
	Before kv.Revision
	// The answer ends after Limit updates, or after the one with which it has MaxBytes.
	// An update whose own changes have more than that is truncated.
	Limit, MaxBytes int
	Into            EventSink
}

// An EventSink is a Sink for the updates of a history.
type EventSink interface {
	// AddEvent returns how many bytes the answer has with this event.
	AddEvent(e kv.Event, truncated bool) (answerBytes int)
}

func (s *Service) history(client context.Context, caller auth.Caller, o *Outcome, memory *budget.Loan) error {
	cut, err := s.scan(client, caller)
	if err != nil {
		return err
	}
	defer cut.Close()
	h, span := o.Read.History, o.Read.span()
	o.Revision, o.Oldest = cut.Revision(), cut.Oldest()
	before, events, answerBytes := h.Before, 0, 0
	if before == 0 {
		before = kv.Present
	}
	for round := min(h.Limit, maxHistoryRound) + 1; ; round = maxHistoryRound {
		revisions, err := cut.Revisions(span, before, round)
		if err != nil {
			return err
		}
		for _, r := range revisions {
			var e kv.Event
			var truncated bool
			cut.unbroken(func() { e, truncated, err = s.pastEvent(cut.Cut, r, span, h) })
			switch err = cmp.Or(cut.Stopped(), err); {
			case errors.Is(err, store.ErrHistoryGone): // It has been trimmed since the cut.
				o.Oldest = r
				return nil
			case err != nil:
				return err
			case len(e.Changes) == 0:
				continue
			case events == h.Limit || answerBytes >= h.MaxBytes:
				o.More = true
				return nil
			}
			events, answerBytes = events+1, h.Into.AddEvent(e, truncated)
			if !memory.Hold(answerBytes) {
				o.Problem = NoRoom(memory)
				return nil
			}
		}
		if len(revisions) < round {
			return nil
		}
		before = revisions[round-1]
	}
}

// maxHistoryRound is how many revisions are looked up at a time.
const maxHistoryRound = 4096

// pastEvent returns what the update of a revision did to the keys of a span.
func (s *Service) pastEvent(cut *store.Cut, r kv.Revision, span kv.Span, h *History) (e kv.Event, truncated bool, err error) {
	list, _, err := s.node.Store().History(r-1, 1)
	if err != nil || len(list) == 0 {
		return e, false, err
	}
	u, size := list[0].Update, 0
	e = kv.Event{Revision: r, Label: u.Label}
	err = cut.ReadAt(r-1, func(before kv.Content) {
		for c := range u.Changes(list[0].Outcome, span, before) {
			truncated = size >= h.MaxBytes
			if truncated {
				return
			}
			size += len(c.Value) + addPrevious(&c, before)
			e.Changes = append(e.Changes, c)
		}
	})
	return e, truncated, err
}

// addPrevious gives a change the record that it replaced, and returns the change's size
// without its new value.
func addPrevious(c *kv.Change, before kv.Reader) int {
	r := before.Record(kv.Data.Key(c.Key))
	if r.Exists() {
		c.Previous = &r
	}
	return changeBytes + len(c.Key) + len(r.Value)
}

var errPreviousTooLarge = fmt.Errorf("an update replaced more than %d MiB of the watched items", maxPreviousBytes>>20)

// withPrevious returns a copy of an event whose changes have the records that they replaced.
func (s *Service) withPrevious(e kv.Event) (kv.Event, error) {
	// The store is held up while it is read, so each read takes only a few.
	const changesPerRead = 64
	e.Changes = slices.Clone(e.Changes)
	size := 0
	for part := range slices.Chunk(e.Changes, changesPerRead) {
		_, err := s.node.Store().ReadAt(e.Revision-1, func(before kv.Content) {
			for i := 0; i < len(part) && size <= maxPreviousBytes; i++ {
				size += addPrevious(&part[i], before)
			}
		})
		if err != nil {
			return e, err
		}
		if size > maxPreviousBytes {
			return e, fmt.Errorf("at revision %d, %w", e.Revision, errPreviousTooLarge)
		}
	}
	return e, nil
}

// outOfHistory explains why a revision cannot be read.
func (s *Service) outOfHistory(r kv.Revision) *Problem {
	now := s.node.Store().Usage()
	p := HistoryGone.Because("revision %d is older than the history, which begins at %d; read that or a later one, and raise storage.history_age to keep more", r, now.Oldest)
	if r >= now.Oldest {
		p = HistoryGone.Because("revision %d has not been reached; give one from %d to %d", r, now.Oldest, now.Revision)
	}
	p.Oldest = &now.Oldest
	return p
}
