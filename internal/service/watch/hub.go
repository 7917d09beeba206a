// Package watch gives each watcher the changes to its keys, in order, with none
// lost or repeated.
//
// The event loop only leaves a notice of each update. The hub's own goroutine finds the spans
// that it concerns, notes its revision for each, and wakes their watchers a few at a time. So
// watchers never crowd out writes, and the more there are, the more events each takes at once.
//
// A watcher holds no event, only its place. What it sends comes from the recent events, or
// else from the store's history, so a slow one slows nobody. A Feed renders an event once
// for all the watchers of a span.
package watch

import (
	"bytes"
	"context"
	"runtime"
	"slices"
	"sync"

	"go.etcd.io/etcd/pkg/v3/adt"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// maxNoticeBytes bounds the notices that wait. Past it, they are left to the history.
	maxNoticeBytes = 16 << 20
	// maxNoted is how many revisions a group notes. Past it, the older half is left to the history.
	maxNoted = 1024
	// One round of the hub takes up to roundNotices, and wakes as many watchers and roundWakes more.
	roundNotices, roundWakes = 256, 16
	// An update of up to fewKeys is looked up key by key.
	fewKeys = 8
)

// A Hub is the watchers of one store. It is safe for concurrent use.
type Hub struct {
	events *events
	inbox  inbox
	work   Bell

	mu     sync.Mutex
	groups map[kv.Span]*group
	// spans has the same groups, by the keys that they cover.
	spans adt.IntervalTree
	// due are the watchers that are to be woken.
	due budget.Line[*Watcher]
}

// A group is the watchers of one span.
type group struct {
	span     kv.Span
	watchers map[*Watcher]struct{}
	// noted are the updates after floor that may concern the span, as far as the hub has looked.
	floor kv.Revision
	noted []kv.Revision
	// level are the watchers that have had all of those.
	level map[*Watcher]struct{}
}

// An inbox is all that the hub shares with the event loop.
type inbox struct {
	mu      sync.Mutex
	watched bool
	latest  kv.Revision
	notices []notice
	bytes   int
}

// A notice tells of the updates after one revision, up to its event.
type notice struct {
	after kv.Revision
	kv.Event
	bytes int
	// unlisted are the deletes whose keys the event lacks.
	unlisted kv.Sweeps
	// lost is set if it stands for updates that only the history has.
	lost bool
}

// NewHub returns a hub that is to hear of every later update of s.
func NewHub(s *store.Store) *Hub {
	return &Hub{events: newEvents(s), inbox: inbox{latest: s.Revision()}, work: NewBell(), groups: make(map[kv.Span]*group), spans: adt.NewIntervalTree()}
}

// Publish tells of an update that the store has just applied. It waits for no watcher.
func (h *Hub) Publish(u *kv.Update, outcome kv.Outcome) {
	h.post(u.Revision, func() notice {
		n := notice{Event: u.Event(outcome)}
		if outcome.Unlisted > 0 {
			n.unlisted = u.Effective(outcome).Sweeps
		}
		n.bytes = sizeOf(n.Changes)
		return n
	})
}

// Skip tells that a snapshot has moved the store on to a revision.
func (h *Hub) Skip(to kv.Revision) { h.post(to, func() notice { return notice{lost: true} }) }

func (h *Hub) post(revision kv.Revision, write func() notice) {
	in := &h.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	after := in.latest
	in.latest = revision
	if !in.watched {
		return
	}
	n := write()
	if in.bytes > maxNoticeBytes {
		after, n, in.notices, in.bytes = in.notices[0].after, notice{lost: true}, nil, 0
	}
	if n.lost || n.unlisted != nil || len(n.Changes) > 0 {
		n.after, n.Revision = after, revision
		in.notices, in.bytes = append(in.notices, n), in.bytes+n.bytes
		h.work.Ring()
	}
}

func (in *inbox) take() (n notice, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.notices) == 0 {
		return n, false
	}
	n, in.notices[0] = in.notices[0], n
	in.notices, in.bytes = in.notices[1:], in.bytes-n.bytes
	return n, true
}

// taken returns the revision up to which no notice waits.
func (in *inbox) taken() kv.Revision {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.notices) > 0 {
		return in.notices[0].after
	}
	return in.latest
}

// subscribe says whether notices are wanted from now on, and returns the latest revision.
func (in *inbox) subscribe(watched bool) kv.Revision {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watched = watched
	return in.latest
}

// Run does rounds until ctx ends. Between them, whoever has been woken gets to run.
func (h *Hub) Run(ctx context.Context) {
	for {
		select {
		case <-h.work:
		case <-ctx.Done():
			return
		}
		for h.Round() {
			runtime.Gosched()
		}
	}
}

// Round takes some notices and wakes some watchers. It reports whether there may be more to do.
func (h *Hub) Round() bool {
	taken := 0
	for taken < roundNotices && h.takeNotice() {
		taken++
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.due.Serve(roundWakes+taken, func(w *Watcher) bool {
		w.due = false
		w.notify()
		return true
	})
	return taken == roundNotices || !h.due.Empty()
}

func (h *Hub) takeNotice() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	n, ok := h.inbox.take()
	if !ok {
		return false
	}
	watched := false
	h.concerned(&n, func(g *group) {
		watched = true
		g.note(&n)
	})
	if watched && !n.lost && n.unlisted == nil && n.bytes <= pageBytes {
		for i := range n.Changes {
			n.Changes[i].Value = bytes.Clone(n.Changes[i].Value) // Or it would pin a whole frame.
		}
		h.events.recent.put(n.Revision, n.Event, n.bytes)
	}
	return true
}

// concerned visits the groups that a notice concerns, each at most fewKeys times.
func (h *Hub) concerned(n *notice, visit func(*group)) {
	keys := make([]kv.Key, 0, fewKeys)
	for _, c := range n.Changes {
		keys = append(keys, kv.Data.Key(c.Key))
	}
	slices.Sort(keys)
	among := func(span kv.Span) {
		h.spans.Visit(intervalOf(span), func(found *adt.IntervalValue) bool {
			g := found.Val.(*group)
			if i, _ := slices.BinarySearch(keys, g.span.From); i < len(keys) && keys[i] < g.span.To || n.lost || n.unlisted.Meeting(g.span) != nil {
				visit(g)
			}
			return true
		})
	}
	if n.lost || n.unlisted != nil || len(keys) > fewKeys {
		among(kv.Data.All())
		return
	}
	for _, k := range keys {
		among(k.Only())
	}
}

func intervalOf(span kv.Span) adt.Interval {
	return adt.NewStringInterval(string(span.From), string(span.To))
}

func (g *group) note(n *notice) {
	switch {
	case n.Revision <= g.last():
		return
	case n.lost:
		g.floor, g.noted = n.Revision, nil
	case len(g.noted) == maxNoted:
		g.floor, g.noted = g.noted[maxNoted/2-1], slices.Delete(g.noted, 0, maxNoted/2)
		fallthrough
	default:
		g.noted = append(g.noted, n.Revision)
	}
	for w := range g.level {
		w.after = max(w.after, n.after) // So a watcher of a quiet key needs no history from before.
		w.wake()
	}
	if len(g.level) > 0 {
		clear(g.level)
	}
}

// last returns the revision that a watcher must have reached in order to be level.
func (g *group) last() kv.Revision {
	if len(g.noted) == 0 {
		return g.floor
	}
	return g.noted[len(g.noted)-1]
}

// A Bell receives once it has been rung, however many times that was.
type Bell chan struct{}

// NewBell returns one that has not been rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
