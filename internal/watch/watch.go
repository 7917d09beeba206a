// Package watch gives each watcher the changes to its keys, in order, with none
// lost or repeated.
//
// A watcher that keeps up gets events from a short queue, which the node fills
// as it applies updates. When that queue overflows it is thrown away, and the
// watcher reads the gap from the store's history at its own pace. So a slow
// watcher slows nobody, and costs bounded memory.
package watch

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// maxQueuedBytes bounds a watcher's queue, and what it reads of the history at a time.
	maxQueuedBytes = 128 << 10
	// changeBytes is what a queued change takes beside its key and value.
	changeBytes = 96
)

// A Filter selects one key, or all that begin with it.
type Filter struct {
	Key    string
	Prefix bool
}

func (f Filter) matches(key string) bool {
	return key == f.Key || f.Prefix && strings.HasPrefix(key, f.Key)
}

// A Hub is the watchers of one store. It is safe for concurrent use.
type Hub struct {
	store *store.Store

	mu        sync.Mutex
	published kv.Revision
	watchers  map[Filter]map[*Watcher]struct{}
	// lengths has the length of each prefix in watchers. A key is looked up once
	// for each different length, however many watchers there are.
	lengths []int
}

// NewHub returns a hub that is to hear of every later update of s.
func NewHub(s *store.Store) *Hub {
	return &Hub{store: s, published: s.Revision(), watchers: make(map[Filter]map[*Watcher]struct{})}
}

// Publish passes on an update that the store has just applied. It never blocks.
func (h *Hub) Publish(u *kv.Update, outcome kv.Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.published = u.Revision; len(h.watchers) == 0 {
		return
	}
	shares := make(map[Filter]*share)
	for _, c := range u.Event(outcome).Changes {
		owned := false
		for f := range h.filtersOf(c.Key) {
			if shares[f] == nil {
				shares[f] = new(share)
			}
			s := shares[f]
			if s.bytes += changeBytes + len(c.Key) + len(c.Value); s.bytes > maxQueuedBytes {
				continue // No queue can take it.
			}
			if !owned {
				c.Value, owned = bytes.Clone(c.Value), true // Or a queue would pin whole frames.
			}
			s.changes = append(s.changes, c)
		}
	}
	for f, s := range shares {
		for w := range h.watchers[f] {
			w.enqueue(kv.Event{Revision: u.Revision, Changes: s.changes}, s.bytes)
		}
	}
}

// A share is the part of one update that a filter selects.
type share struct {
	changes []kv.Change
	bytes   int
}

// filtersOf yields the watched filters that select a key.
func (h *Hub) filtersOf(key string) iter.Seq[Filter] {
	return func(yield func(Filter) bool) {
		offer := func(f Filter) bool { return h.watchers[f] == nil || yield(f) }
		if !offer(Filter{Key: key}) {
			return
		}
		for i := 0; i < len(h.lengths) && h.lengths[i] <= len(key) && offer(Filter{Key: key[:h.lengths[i]], Prefix: true}); {
			i, _ = slices.BinarySearch(h.lengths, h.lengths[i]+1)
		}
	}
}

// Skip reports that a snapshot has moved the store on to a revision.
func (h *Hub) Skip(to kv.Revision) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, set := range h.watchers {
		for w := range set {
			w.overflow(h.published, to)
		}
	}
	h.published = to
}

// A Watcher follows the keys of one filter. One goroutine at a time may use it.
type Watcher struct {
	hub    *Hub
	filter Filter
	wake   chan struct{}
	// after is the revision up to which Poll has returned everything.
	after kv.Revision

	// The hub's lock guards the rest. Events up to gap are to be read from the
	// history, and queue holds the later ones.
	gap         kv.Revision
	queue       []kv.Event
	queuedBytes int
	// live is set while the queue holds all that Poll has yet to return.
	live bool
	// quiet is a revision up to which there was nothing more to return. A watcher
	// of a quiet key thus needs no history from before its overflow.
	quiet kv.Revision
}

// Watch returns a watcher of the changes after a revision. The caller closes it.
func (h *Hub) Watch(f Filter, after kv.Revision) *Watcher {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := &Watcher{hub: h, filter: f, wake: make(chan struct{}, 1), after: after}
	w.overflow(after, h.published)
	if h.watchers[f] == nil {
		h.watchers[f] = make(map[*Watcher]struct{})
		if i, _ := slices.BinarySearch(h.lengths, len(f.Key)); f.Prefix {
			h.lengths = slices.Insert(h.lengths, i, len(f.Key))
		}
	}
	h.watchers[f][w] = struct{}{}
	return w
}

// Close ends the watch. Call it once.
func (w *Watcher) Close() {
	h, f := w.hub, w.filter
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.watchers[f], w); len(h.watchers[f]) == 0 {
		delete(h.watchers, f)
		if i, _ := slices.BinarySearch(h.lengths, len(f.Key)); f.Prefix {
			h.lengths = slices.Delete(h.lengths, i, i+1)
		}
	}
}

func (w *Watcher) enqueue(e kv.Event, bytes int) {
	if w.queuedBytes += bytes; w.queuedBytes > maxQueuedBytes {
		w.overflow(e.Revision-1, e.Revision)
		return
	}
	w.queue = append(w.queue, e)
	w.signal()
}

// overflow leaves to the history what is queued, and the updates in a range.
func (w *Watcher) overflow(after, through kv.Revision) {
	if len(w.queue) > 0 {
		after = w.queue[0].Revision - 1
	}
	if w.live {
		w.quiet = after
	}
	w.gap, w.queue, w.queuedBytes, w.live = through, nil, 0, false
	w.signal()
}

func (w *Watcher) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Wake receives when Poll may have something new.
func (w *Watcher) Wake() <-chan struct{} { return w.wake }

// Poll returns the next events, if any, and the revision up to which the watcher
// has now had them all. The events are shared, and must not be changed. It does
// not wait. Its error is store.ErrHistoryGone if the watcher is too far behind.
func (w *Watcher) Poll() (events []kv.Event, through kv.Revision, err error) {
	h := w.hub
	h.mu.Lock()
	gap, published := w.gap, h.published
	if w.after = max(w.after, w.quiet); w.after >= gap {
		events, w.queue, w.queuedBytes, w.live = w.queue, nil, 0, true
	}
	h.mu.Unlock()
	if w.after < gap {
		return w.readGap(gap)
	}
	events = slices.DeleteFunc(events, func(e kv.Event) bool { return e.Revision <= w.after })
	w.after = max(w.after, published)
	return events, w.after, nil
}

func (w *Watcher) readGap(gap kv.Revision) (events []kv.Event, through kv.Revision, err error) {
	list, more, err := w.hub.store.History(w.after, maxQueuedBytes)
	if err != nil {
		return nil, w.after, err
	}
	for _, a := range list {
		e := a.Update.Event(a.Outcome)
		if e.Changes = slices.DeleteFunc(e.Changes, func(c kv.Change) bool { return !w.filter.matches(c.Key) }); len(e.Changes) > 0 {
			events = append(events, e)
		}
		w.after = a.Update.Revision
	}
	if !more {
		w.after = max(w.after, gap)
	}
	w.signal()
	return events, w.after, nil
}
