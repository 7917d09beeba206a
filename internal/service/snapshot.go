package service

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

// A Snapshot reads some spans of keys, all from one state of the store. It is for a front
// end whose reads have more options than a Read. Its owner charges what it keeps to
// AnswerBytes, and closes it before waiting for a client.
type Snapshot struct {
	s     *Service
	spans []kv.Span
	place budget.Loan
	// cut is taken by the first Read, unless only one key is read.
	cut      *scan
	revision kv.Revision
}

// Snapshot admits one Read for each of the spans. Unless c is node.Stale, the snapshot has
// every write that was answered before the call, to whatever key.
func (s *Service) Snapshot(caller auth.Caller, spans []kv.Span, c node.Consistency) (Snapshot, *Problem) {
	k := check{caller: caller}
	for _, span := range spans {
		k.span(span, auth.Read)
	}
	p, place := k.problem(), s.limits.Requests.Loan(caller.Name)
	if p == nil {
		p = s.enter(&place, c)
	}
	s.record(audit.All, caller, "range", k.subject, p)
	if p != nil {
		return Snapshot{}, p
	}
	return Snapshot{s: s, spans: spans, place: place, revision: s.Revision()}, nil
}

// Revision returns that of the state which has been read.
func (v *Snapshot) Revision() kv.Revision { return v.revision }

// Read shows look the records of an admitted span, at a revision or at kv.Present. They come
// in key order, and each value is valid until the next. If Read fails, what look has seen is void.
func (v *Snapshot) Read(span kv.Span, at kv.Revision, look func(iter.Seq2[kv.Key, kv.Record])) *Problem {
	if !slices.Contains(v.spans, span) {
		invariant.Broken("the span %q was not admitted", span)
	}
	err := v.read(at, func(records kv.Content) { look(recordsOf(records, span)) })
	if errors.Is(err, store.ErrHistoryGone) {
		return v.s.outOfHistory(at)
	}
	return ProblemOf(err)
}

func (v *Snapshot) read(at kv.Revision, read func(kv.Content)) (err error) {
	if len(v.spans) == 1 && v.spans[0].Single() {
		r, err := v.s.node.Store().ReadAt(at, read)
		v.revision = max(v.revision, r)
		return err
	}
	if v.cut != nil && v.s.Closing() { // The store cannot close under a cut, and a transaction may have thousands of reads.
		return context.Cause(v.s.life)
	}
	if v.cut == nil {
		v.cut, err = v.s.scan()
		if err != nil {
			return err
		}
		v.revision = v.cut.Revision()
	}
	v.cut.giveWay()
	return v.cut.ReadAt(at, read)
}

// Readable returns a problem if a Read at a revision would fail now, or if etcd's API has been compacted past it.
func (v *Snapshot) Readable(at kv.Revision) *Problem {
	if now := v.s.node.Store().Usage(); at != kv.Present && (at < max(now.Oldest, now.Compacted) || at > now.Revision) {
		return v.s.outOfHistory(at)
	}
	return nil
}

// Close gives back all that the snapshot holds.
func (v *Snapshot) Close() {
	if v.cut != nil {
		v.cut.Close()
	}
	v.place.Repay()
}

func recordsOf(content kv.Content, span kv.Span) iter.Seq2[kv.Key, kv.Record] {
	if !span.Single() {
		return content.Range(span)
	}
	return func(yield func(kv.Key, kv.Record) bool) {
		if r, _ := content.Borrow(span.From); r.Exists() {
			yield(span.From, r)
		}
	}
}
