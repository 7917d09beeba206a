package watch

import (
	"cmp"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// crowdedPause is how long a large event is put off while memory for it is short.
	crowdedPause = 250 * time.Millisecond
	// publishTime is about how long an applied update takes to reach the watchers.
	publishTime = time.Millisecond
)

// A Watcher follows the keys of one span. One goroutine at a time may use it.
type Watcher struct {
	hub    *Hub
	group  *group
	caller string
	notify func()
	// lacks is the size of the next frame, if there was no memory for it.
	lacks int
	retry *time.Timer

	// The hub's lock guards the rest. after is the revision up to which everything has been sent.
	after kv.Revision
	due   bool
}

// Watch returns a watcher of the changes after a revision, whose memory a caller borrows. The hub
// calls notify, which must neither block nor use the hub, whenever Step may have something to send.
func (h *Hub) Watch(caller string, span kv.Span, after kv.Revision, notify func()) *Watcher {
	h.mu.Lock()
	defer h.mu.Unlock()
	g := h.groups[span]
	if g == nil {
		g = &group{span: span, watchers: make(map[*Watcher]struct{}), floor: h.inbox.subscribe(true), level: make(map[*Watcher]struct{})}
		h.groups[span] = g
		h.spans.Insert(intervalOf(span), g)
	}
	w := &Watcher{hub: h, group: g, caller: caller, notify: notify, after: after}
	g.watchers[w] = struct{}{}
	w.rest()
	return w
}

// Close ends the watch. Call it once. A notification may still come.
func (w *Watcher) Close() {
	h, g := w.hub, w.group
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(g.level, w)
	if delete(g.watchers, w); len(g.watchers) == 0 {
		delete(h.groups, g.span)
		h.spans.Delete(intervalOf(g.span))
		h.inbox.subscribe(len(h.groups) > 0)
	}
}

// rest has w woken as soon as it is not level. Its caller holds the hub's lock, as does that of wake.
func (w *Watcher) rest() {
	if w.after < w.group.last() {
		w.wake()
	} else {
		w.group.level[w] = struct{}{}
	}
}

func (w *Watcher) wake() {
	if !w.due {
		w.due = true
		w.hub.due.Push(w.caller, w)
		w.hub.work.Ring()
	}
}

// Step sends some of the next events as a feed renders them, as far as a limit, and returns the
// revision up to which it has now sent all. The frames are shared, and must not be changed or kept.
// No notification comes for events beyond the limit. The error is that of send or of the
// feed's renderer, or store.ErrHistoryGone if the watcher is too far behind.
func (w *Watcher) Step(feed *Feed, limit kv.Revision, send func(frames [][]byte) error) (through kv.Revision, err error) {
	revisions, through, err := w.next(limit)
	var held []*frame
	var frames [][]byte
	for size := 0; len(revisions) > 0 && size < pageBytes && err == nil; revisions = revisions[1:] {
		var f *frame
		if f, err = feed.hold(w, revisions[0], budget.SmallBytes-size); f == nil {
			break
		}
		held, size = append(held, f), size+len(f.content)
		if f.content != nil {
			frames = append(frames, f.content)
		}
	}
	if len(frames) > 0 {
		err = cmp.Or(send(frames), err)
	}
	feed.release(held...)
	if len(revisions) > 0 {
		through = revisions[0] - 1
	}
	return w.advance(through, limit, len(revisions) > 0 && len(held) == 0), err
}

// next returns updates that may concern w. They are all that do up to some revision.
func (w *Watcher) next(limit kv.Revision) (revisions []kv.Revision, through kv.Revision, err error) {
	h, g := w.hub, w.group
	h.mu.Lock()
	if _, level := g.level[w]; level {
		delete(g.level, w)
		w.after = max(w.after, min(h.inbox.taken(), limit))
	}
	if after, floor := w.after, min(g.floor, limit); after < floor {
		h.mu.Unlock()
		return h.events.search(w.caller, g.span, after, floor)
	}
	defer h.mu.Unlock()
	through = max(w.after, min(h.inbox.taken(), limit))
	from, _ := slices.BinarySearch(g.noted, w.after+1)
	to, _ := slices.BinarySearch(g.noted, through+1)
	return slices.Clone(g.noted[from:to]), through, nil
}

// advance ends a step, and sees to it that another follows if one is needed.
func (w *Watcher) advance(through, limit kv.Revision, crowded bool) kv.Revision {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	w.after = max(w.after, through)
	switch {
	case crowded:
		w.retryIn(crowdedPause)
	case limit != kv.Present && w.after < limit && w.after >= w.group.last():
		w.retryIn(publishTime) // An update that concerns others wakes nobody.
		w.rest()
	case w.after < limit || w.after >= w.group.last():
		w.rest()
	}
	return w.after
}

func (w *Watcher) retryIn(d time.Duration) {
	if w.retry != nil {
		w.retry.Stop()
	}
	w.retry = time.AfterFunc(d, func() {
		w.hub.mu.Lock()
		defer w.hub.mu.Unlock()
		w.wake()
	})
}
