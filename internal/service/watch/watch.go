// Package watch gives each watcher the changes to its keys, in order, with none
// lost or repeated.
//
// A watcher that keeps up gets events from a short queue, which the node fills
// as it applies updates. When that queue overflows it is thrown away, and the
// watcher reads the gap from the store's history at its own pace. So a slow
// watcher slows nobody, and costs bounded memory.
//
// Watchers share their work. Those that are behind share the decoded history, and a
// Feed renders an event once for all the watchers of a filter.
package watch

import (
	"bytes"
	"iter"
	"slices"
	"sync"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// maxQueuedBytes bounds a watcher's queue, and what it reads of the history at a time.
	maxQueuedBytes = 128 << 10
	// changeBytes is what a queued change takes beside its key and value.
	changeBytes = 128
	// Past maxAllQueuedBytes in all queues together, each is bounded by minQueuedBytes.
	maxAllQueuedBytes = 64 << 20
	minQueuedBytes    = 4 << 10
)

func sizeOf(c kv.Change) int { return changeBytes + len(c.Key) + len(c.Value) }

func sizeOfAll(changes []kv.Change) (bytes int) {
	for _, c := range changes {
		bytes += sizeOf(c)
	}
	return bytes
}

// A Hub is the watchers of one store. It is safe for concurrent use.
type Hub struct {
	history history

	mu        sync.Mutex
	published kv.Revision
	watchers  map[Filter]map[*Watcher]struct{}
	// lengths has the length of each prefix in watchers. A key is looked up once
	// for each different length, however many watchers there are.
	lengths []int
	// narrowed has the narrowed filters in watchers, by their prefixes.
	narrowed map[string][]Filter
	// queuedBytes is the sum over all watchers.
	queuedBytes int
}

// NewHub returns a hub that is to hear of every later update of s.
func NewHub(s *store.Store) *Hub {
	return &Hub{
		history: history{store: s}, published: s.Revision(),
		watchers: make(map[Filter]map[*Watcher]struct{}), narrowed: make(map[string][]Filter),
	}
}

// Publish passes on an update that the store has just applied. It never blocks.
func (h *Hub) Publish(u *kv.Update, outcome kv.Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.published = u.Revision
	if len(h.watchers) == 0 {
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
			s.bytes += sizeOf(c)
			if s.bytes > maxQueuedBytes {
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
	if outcome.Unlisted > 0 {
		h.leaveToHistory(u, outcome)
	}
}

// leaveToHistory has the watchers that a large delete may concern look its keys up.
func (h *Hub) leaveToHistory(u *kv.Update, outcome kv.Outcome) {
	for f, set := range h.watchers {
		if f.meets(u, outcome) {
			for w := range set {
				w.overflow(u.Revision-1, u.Revision)
			}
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
		for i := 0; i < len(h.lengths) && h.lengths[i] <= len(key); {
			prefix := key[:h.lengths[i]]
			if !offer(Filter{Key: prefix, Prefix: true}) {
				return
			}
			for _, f := range h.narrowed[prefix] {
				if f.matches(key) && !yield(f) {
					return
				}
			}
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
	// notify, if set, takes the place of wake.
	notify func()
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
	return h.add(&Watcher{hub: h, filter: f, wake: make(chan struct{}, 1), after: after})
}

// Notify is Watch for a goroutine that serves many watchers. In place of Wake, it
// calls notify, which must neither block nor use the hub.
func (h *Hub) Notify(f Filter, after kv.Revision, notify func()) *Watcher {
	return h.add(&Watcher{hub: h, filter: f, notify: notify, after: after})
}

func (h *Hub) add(w *Watcher) *Watcher {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := w.filter
	w.overflow(w.after, h.published)
	if h.watchers[f] == nil {
		h.watchers[f] = make(map[*Watcher]struct{})
		if i, _ := slices.BinarySearch(h.lengths, len(f.Key)); f.Prefix {
			h.lengths = slices.Insert(h.lengths, i, len(f.Key))
		}
		if f.Narrowed() {
			h.narrowed[f.Key] = append(h.narrowed[f.Key], f)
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
	w.takeQueue()
	delete(h.watchers[f], w)
	if len(h.watchers[f]) == 0 {
		delete(h.watchers, f)
		if i, _ := slices.BinarySearch(h.lengths, len(f.Key)); f.Prefix {
			h.lengths = slices.Delete(h.lengths, i, i+1)
		}
		h.narrowed[f.Key] = slices.DeleteFunc(h.narrowed[f.Key], func(other Filter) bool { return other == f })
		if len(h.narrowed[f.Key]) == 0 {
			delete(h.narrowed, f.Key)
		}
	}
}

func (w *Watcher) enqueue(e kv.Event, bytes int) {
	room := maxQueuedBytes
	if w.hub.queuedBytes > maxAllQueuedBytes {
		room = minQueuedBytes
	}
	if w.queuedBytes+bytes > room {
		w.overflow(e.Revision-1, e.Revision)
		return
	}
	w.queue = append(w.queue, e)
	w.queuedBytes += bytes
	w.hub.queuedBytes += bytes
	w.signal()
}

func (w *Watcher) takeQueue() []kv.Event {
	queue := w.queue
	w.hub.queuedBytes -= w.queuedBytes
	w.queue, w.queuedBytes = nil, 0
	return queue
}

func (w *Watcher) takeQueueUpTo(limit kv.Revision) []kv.Event {
	queue := w.takeQueue()
	n := len(queue)
	for n > 0 && queue[n-1].Revision > limit {
		n--
		w.queuedBytes += sizeOfAll(queue[n].Changes)
	}
	if n < len(queue) {
		w.queue = slices.Clone(queue[n:])
		w.hub.queuedBytes += w.queuedBytes
	}
	return queue[:n]
}

func (w *Watcher) overflow(after, through kv.Revision) {
	w.fallBehind(after, through)
	w.signal()
}

// fallBehind leaves to the history what is queued, and the updates in a range.
func (w *Watcher) fallBehind(after, through kv.Revision) {
	queue := w.takeQueue()
	if len(queue) > 0 {
		after = queue[0].Revision - 1
	}
	if w.live {
		w.quiet = after
	}
	w.gap, w.live = through, false
}

func (w *Watcher) signal() {
	if w.notify != nil {
		w.notify()
		return
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Wake receives when Poll may have something new.
func (w *Watcher) Wake() <-chan struct{} { return w.wake }

// Poll offers the next events, if there are any, to accept, which returns how many of
// them it takes. The next Poll offers the rest again, and no signal comes for them. The
// events are shared, so accept must not change them, and other watchers may be waiting
// for it, so it must not block.
//
// Poll returns the revision up to which the watcher has now had every event. Its error
// is store.ErrHistoryGone if the watcher is too far behind.
func (w *Watcher) Poll(accept func([]kv.Event) int) (through kv.Revision, err error) {
	return w.pollUpTo(kv.Present, accept)
}

// pollUpTo is Poll for the events up to a revision. No signal comes for those beyond it.
func (w *Watcher) pollUpTo(limit kv.Revision, accept func([]kv.Event) int) (through kv.Revision, err error) {
	h := w.hub
	h.mu.Lock()
	w.after = max(w.after, w.quiet)
	if gap := w.gap; w.after < gap {
		h.mu.Unlock()
		if w.after < limit {
			err = w.readGap(min(gap, limit), limit, accept)
		}
		return w.after, err
	}
	events, published := w.takeQueueUpTo(limit), min(h.published, limit)
	w.live = true
	h.mu.Unlock()
	w.offer(slices.DeleteFunc(events, func(e kv.Event) bool { return e.Revision <= w.after }), published, accept)
	return w.after, nil
}

func (w *Watcher) readGap(gap, limit kv.Revision, accept func([]kv.Event) int) error {
	history := &w.hub.history
	history.turn.Lock()
	defer history.turn.Unlock()
	page, err := history.page(w.after)
	if err != nil {
		return err
	}
	var events []kv.Event
	through := gap
	for _, e := range page.events {
		through = min(e.Revision, limit)
		if e.Revision <= w.after || e.Revision > limit {
			continue
		}
		changes, err := history.changes(page, e, w.filter)
		if err != nil {
			return err
		}
		if len(changes) > 0 {
			events = append(events, kv.Event{Revision: e.Revision, Changes: changes})
		}
	}
	if w.offer(events, through, accept) {
		w.signal()
	}
	return nil
}

// offer moves the watcher past the events that accept takes. They are all of its
// events up to a revision. It reports whether all were taken.
func (w *Watcher) offer(events []kv.Event, through kv.Revision, accept func([]kv.Event) int) bool {
	taken := 0
	if len(events) > 0 {
		taken = accept(events)
	}
	if taken == len(events) {
		w.after = max(w.after, through)
		return true
	}
	w.after = events[taken].Revision - 1
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.live, w.quiet = false, 0 // Both assumed that every event would be taken.
	w.fallBehind(w.after, max(through, w.hub.published))
	return false
}
