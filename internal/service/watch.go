package service

import (
	"context"
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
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
	// Key is the one key to watch or, with Prefix, the beginning of all. Span, if set, takes their place.
	Key    string
	Prefix bool
	Span   kv.Span
	// Resumes is set if the stream starts After a revision, and not now.
	Resumes bool
	After   kv.Revision
	// Time, if set, names the revision that takes the place of After.
	Time        time.Time
	Consistency node.Consistency
	// Previous is set if the stream will be followed on a feed with previous records.
	Previous bool
	// Etcd gives the watch the bounds of etcd's API: After may be still to come, and may not have been compacted.
	Etcd bool
}

func (w *Watch) span() kv.Span {
	switch k := kv.Data.Key(w.Key); {
	case w.Span != kv.Span{}:
		return w.Span
	case w.Prefix:
		return k.AsPrefix()
	default:
		return k.Only()
	}
}

// A Stream is a watch that has been admitted. It is followed by steps, within a context from Lasting.
type Stream struct {
	s       *Service
	caller  auth.Caller
	span    kv.Span
	after   kv.Revision
	etcd    bool
	place   budget.Loan
	watcher *watch.Watcher
}

// Watch admits a watch. Whenever Step may have something to send, notify is called, which
// must not block. The caller closes the stream.
func (s *Service) Watch(caller auth.Caller, w Watch, notify func()) (*Stream, *Problem) {
	caller = s.tokens.Current(caller) // One of etcd's streams opens watches for as long as it lasts.
	k := check{caller: caller}
	p := k.watch(w)
	if s.regranted(&caller, p) {
		k = check{caller: caller}
		p = k.watch(w)
	}
	s.record(audit.All, caller, "watch", k.subject, p)
	if p != nil {
		return nil, p
	}
	st := &Stream{s: s, caller: caller, span: w.span(), etcd: w.Etcd, place: s.limits.Watchers.Loan(caller.Name)}
	if p := s.enter(caller, &st.place, w.Consistency); p != nil {
		return nil, p
	}
	if st.after, p = s.startOf(w); p != nil {
		st.place.Repay()
		return nil, p
	}
	st.watcher = s.node.Hub().Watch(caller.Name, st.span, st.after, notify)
	return st, nil
}

// startOf returns the revision after which a watch begins.
func (s *Service) startOf(w Watch) (_ kv.Revision, p *Problem) {
	if w.After, p = s.revisionOf(kv.Moment{Revision: w.After, Time: w.Time}); p != nil {
		return 0, p
	}
	now := s.node.Store().Usage()
	if !w.Resumes {
		return now.Revision, nil
	}
	oldest := oldestWatchable(now, w.Etcd)
	if w.Previous {
		oldest = now.Oldest
	}
	switch {
	// This node has every revision that a client can have seen. To wait for a later
	// one would be to skip the changes until then.
	case w.After > now.Revision && !w.Etcd:
		p = HistoryGone.Because("revision %d is not in this cluster's history, which ends at %d; start again with initial=true", w.After, now.Revision)
	case w.After < oldest:
		p = ProblemOf(store.ErrHistoryGone)
	default:
		return w.After, nil
	}
	p.Oldest = &oldest
	return 0, p
}

// oldestWatchable returns the lowest revision after which a watch can begin. The update
// at which etcd's API was compacted can still be watched there.
func oldestWatchable(u store.Usage, etcd bool) kv.Revision {
	if etcd && u.Compacted > u.HistoryFloor {
		return u.Compacted - 1
	}
	return u.HistoryFloor
}

// After returns the revision after which the stream's changes begin.
func (st *Stream) After() kv.Revision { return st.after }

// Close makes room for another watch.
func (st *Stream) Close() {
	st.watcher.Close()
	st.place.Repay()
}

// Step is watch.Watcher.Step, with its error explained.
func (st *Stream) Step(feed *watch.Feed, limit kv.Revision, send func(frames [][]byte) error) (kv.Revision, *Problem) {
	through, err := st.watcher.Step(feed, limit, send)
	p := ProblemOf(err)
	if p != nil && p.Code == HistoryGone && st.etcd {
		p.Oldest = new(max(oldestWatchable(st.s.node.Store().Usage(), true), through+1))
	}
	return through, p
}

// Lasting returns the context for a request that has no bound of its own. It ends with
// the client's, when the node closes, when the caller is revoked and, if the request
// needs a majority or only the cluster knows the caller, when the node is cut off. ProblemOf explains its cause.
func (s *Service) Lasting(client context.Context, caller auth.Caller, needsMajority bool) (context.Context, context.CancelFunc) {
	if needsMajority || caller.Replicated() {
		return until(client, s.life, caller.Life(), *s.majority.Load())
	}
	return until(client, s.life, caller.Life())
}

// CutOff reports whether the node has been without a majority for longer than an election takes.
func (s *Service) CutOff() bool { return !s.node.Ready() && s.node.CutOffFor() > maxCutOff }

// watchMajority ends s.majority while the node is cut off, and each time puts a new
// one in its place. One timer thus serves every stream.
func (s *Service) watchMajority(end context.CancelCauseFunc) {
	for s.life.Err() == nil {
		if s.node.CutOffFor() > maxCutOff {
			end(errCutOff)
			end = s.renewMajority()
		}
		time.Sleep(max(maxCutOff-s.node.CutOffFor(), cutOffPoll))
	}
}

func (s *Service) renewMajority() context.CancelCauseFunc {
	ctx, end := context.WithCancelCause(context.Background())
	s.majority.Store(&ctx)
	return end
}

// Previous says whether the changes of a feed have the records that they replaced.
type Previous uint8

// The choices.
const (
	NoPrevious Previous = iota
	AllPrevious
	// UncompactedPrevious does without them in the update at which etcd's API was compacted, as etcd does.
	UncompactedPrevious
)

// NewFeed returns the feed for all the streams of a front end that renders events so.
func (s *Service) NewFeed(render func(kv.Event) []byte, previous Previous) *watch.Feed {
	return watch.NewFeed(func(e kv.Event) (frame []byte, err error) {
		if previous == AllPrevious || previous == UncompactedPrevious && e.Revision != s.node.Store().Usage().Compacted {
			e, err = s.withPrevious(e)
		}
		if err != nil {
			return nil, err
		}
		return render(e), nil
	}, s.limits.EventBytes)
}
