package service

import (
	"context"
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/audit"
	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/watch"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// maxCutOff is how long streams outlast the majority. It rides out an election.
	maxCutOff  = 3 * time.Second
	cutOffPoll = 250 * time.Millisecond
)

var errCutOff = fmt.Errorf("this node has had no majority for %v, and may be missing changes", maxCutOff)

// A Watch asks for a stream of changes.
type Watch struct {
	watch.Filter
	// Resumes is set if the stream starts After a revision, and not now.
	Resumes     bool
	After       kv.Revision
	Consistency node.Consistency
	// Previous is set if the stream will be followed on a feed with previous records.
	Previous bool
}

// A Stream is a watch that has been admitted.
type Stream struct {
	s      *Service
	caller auth.Caller
	filter watch.Filter
	after  kv.Revision
}

// Watch admits a watch. The caller closes the stream.
func (s *Service) Watch(caller auth.Caller, w Watch) (*Stream, *Problem) {
	k := check{caller: caller}
	p := k.watch(w)
	s.record(audit.All, caller, "watch", w.Key, p)
	if p != nil {
		return nil, p
	}
	if p := s.enter(&s.limits.Watchers, w.Consistency); p != nil {
		return nil, p
	}
	after, p := s.startOf(w)
	if p != nil {
		s.limits.Watchers.Give(1)
		return nil, p
	}
	return &Stream{s, caller, w.Filter, after}, nil
}

// startOf returns the revision after which a watch begins.
func (s *Service) startOf(w Watch) (kv.Revision, *Problem) {
	now := s.node.Store().Usage()
	if !w.Resumes {
		return now.Revision, nil
	}
	// The update at which the history was compacted can still be watched.
	oldest := max(now.HistoryFloor, max(now.Compacted, 1)-1)
	if w.Previous {
		oldest = now.Oldest
	}
	var p *Problem
	switch {
	// This node has every revision that a client can have seen. To wait for a later
	// one would be to skip the changes until then.
	case w.After > now.Revision:
		p = HistoryGone.Because("revision %d is not in this cluster's history, which ends at %d; start again with initial=true", w.After, now.Revision)
	case w.After < oldest:
		p = ProblemOf(store.ErrHistoryGone)
	default:
		return w.After, nil
	}
	p.Oldest = &oldest
	return 0, p
}

// After returns the revision after which the stream's changes begin.
func (st *Stream) After() kv.Revision { return st.after }

// Close makes room for another watch.
func (st *Stream) Close() { st.s.limits.Watchers.Give(1) }

// Follow sends the changes until it cannot, and returns why.
func (st *Stream) Follow(client context.Context, feed *watch.Feed, sink watch.Sink) *Problem {
	ctx, end := until(client, st.s.life)
	defer end()
	ctx, end = until(ctx, *st.s.majority.Load())
	defer end()
	ctx, end = until(ctx, st.caller.Life())
	defer end()
	watcher := st.s.node.Watch(st.filter, st.after)
	defer watcher.Close()
	return ProblemOf(feed.Run(ctx, watcher, sink))
}

// watchMajority ends s.majority while the node is cut off, and each time puts a new
// one in its place. One timer thus serves every stream.
func (s *Service) watchMajority(end context.CancelCauseFunc) {
	for s.life.Err() == nil {
		if s.node.CutOffFor() > maxCutOff {
			end(errCutOff)
			end = s.renewMajority()
		}
		time.Sleep(cutOffPoll)
	}
}

func (s *Service) renewMajority() context.CancelCauseFunc {
	ctx, end := context.WithCancelCause(context.Background())
	s.majority.Store(&ctx)
	return end
}

// NewFeed returns the feed for all the streams of a front end that renders events so.
// With previous, each change has the record that it replaced.
func (s *Service) NewFeed(render func(kv.Event) []byte, previous bool) *watch.Feed {
	return watch.NewFeed(func(e kv.Event) (frame []byte, err error) {
		if previous {
			e, err = s.withPrevious(e)
		}
		if err != nil {
			return nil, err
		}
		return render(e), nil
	}, eventMemory{&s.limits.EventBytes})
}

// eventMemory lends to frames. One that is larger than the budget takes all of it,
// since the event of a prefix delete has no bound.
type eventMemory struct{ from *Budget }

func (m eventMemory) Take(bytes int) bool { return m.from.Take(min(bytes, int(m.from.Size))) == nil }
func (m eventMemory) Give(bytes int)      { m.from.Give(min(bytes, int(m.from.Size))) }
