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
	"slices"
	"strings"
	"sync"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// maxQueuedBytes bounds a watcher's queue, and what it reads of the history at a time.
const maxQueuedBytes = 128 << 10

// A Filter selects one key, or all that begin with it.
type Filter struct {
	Key    string
	Prefix bool
}

func (f Filter) matches(key string) bool {
	return key == f.Key || f.Prefix && strings.HasPrefix(key, f.Key)
}

// narrow returns the part of an event that f selects.
func (f Filter) narrow(e kv.Event) kv.Event {
	other := func(c kv.Change) bool { return !f.matches(c.Key) }
	if slices.ContainsFunc(e.Changes, other) {
		e.Changes = slices.DeleteFunc(slices.Clone(e.Changes), other)
	}
	return e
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
	event := u.Event(outcome)
	var hit []Filter
	look := func(f Filter) {
		if h.watchers[f] != nil && !slices.Contains(hit, f) {
			hit = append(hit, f)
		}
	}
	for _, c := range event.Changes {
		look(Filter{Key: c.Key})
		for i := 0; i < len(h.lengths) && h.lengths[i] <= len(c.Key); {
			look(Filter{Key: c.Key[:h.lengths[i]], Prefix: true})
			i, _ = slices.BinarySearch(h.lengths, h.lengths[i]+1)
		}
	}
	if len(hit) > 0 {
		h.deliver(event, hit)
	}
}

func (h *Hub) deliver(event kv.Event, to []Filter) {
	for i, c := range event.Changes {
		event.Changes[i].Value = bytes.Clone(c.Value) // Or a queue would pin whole frames.
	}
	for _, f := range to {
		narrowed := f.narrow(event)
		for w := range h.watchers[f] {
			w.enqueue(narrowed)
		}
	}
}

// Skip reports that a snapshot has moved the store on to a revision.
func (h *Hub) Skip(to kv.Revision) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.published = to
	for _, set := range h.watchers {
		for w := range set {
			w.overflow(to)
		}
	}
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
}

// Watch returns a watcher of the changes after a revision. The caller closes it.
func (h *Hub) Watch(f Filter, after kv.Revision) *Watcher {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := &Watcher{hub: h, filter: f, wake: make(chan struct{}, 1), after: after}
	w.overflow(h.published)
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

func (w *Watcher) enqueue(e kv.Event) {
	const changeBytes = 96
	for _, c := range e.Changes {
		w.queuedBytes += changeBytes + len(c.Key) + len(c.Value)
	}
	if w.queuedBytes > maxQueuedBytes {
		w.overflow(e.Revision)
		return
	}
	w.queue = append(w.queue, e)
	w.signal()
}

func (w *Watcher) overflow(through kv.Revision) {
	w.gap, w.queue, w.queuedBytes = through, nil, 0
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
	if w.after >= gap {
		events, w.queue, w.queuedBytes = w.queue, nil, 0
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
		if e := w.filter.narrow(a.Update.Event(a.Outcome)); len(e.Changes) > 0 {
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
