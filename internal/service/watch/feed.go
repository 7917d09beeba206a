package watch

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	// markInterval is how often a stream shows that it is alive.
	markInterval = 5 * time.Second
	// CrowdedPause is how long large events are put off while memory for them is short.
	CrowdedPause = 250 * time.Millisecond
	// freeBytes is how much a watcher may be sending without a charge. So however
	// many clients stall, small events get through.
	freeBytes = 8 << 10
	// frameBytes is what a kept frame takes beside its content.
	frameBytes = 160
)

// A Budget lends memory. Take does not wait, and reports whether it lent.
type Budget interface {
	Take(bytes int) bool
	Give(bytes int)
}

// A Sink is the way to one client. Its methods may block.
type Sink interface {
	// Send sends rendered events. They are shared, and must not be changed or kept.
	Send(frames [][]byte) error
	// Mark tells the client that it has been sent everything up to a revision.
	Mark(through kv.Revision) error
}

// A Feed sends events to the clients of one front end, from the watchers of one hub.
// It renders an event once for all the watchers of a filter, and charges the frame
// once for as long as any of them is sending it. It is safe for concurrent use.
type Feed struct {
	render Renderer
	budget Budget

	// mu is held while rendering, so only one frame at a time is not yet charged.
	mu       sync.Mutex
	rendered recent[frameID, []byte]
	charged  map[frameID]*chargedFrame
}

// A Renderer turns an event into a frame. Its error ends the watch, after the events before.
type Renderer func(kv.Event) ([]byte, error)

// A frameID determines a frame's content.
type frameID struct {
	filter   Filter
	revision kv.Revision
}

type chargedFrame struct {
	content []byte
	senders int
}

// NewFeed returns a feed of the frames that render makes.
func NewFeed(render Renderer, budget Budget) *Feed {
	return &Feed{render: render, budget: budget, charged: make(map[frameID]*chargedFrame)}
}

// Run sends a mark, and then w's events and further marks, until it cannot. Its
// error is the sink's, the watcher's, or the cause of the context's end.
func (f *Feed) Run(ctx context.Context, w *Watcher, sink Sink) error {
	marks := time.NewTicker(markInterval)
	defer marks.Stop()
	if err := sink.Mark(w.after); err != nil {
		return err
	}
	for markDue := false; ; {
		through, crowded, err := f.Step(w, kv.Present, sink.Send)
		if err == nil && markDue {
			err = sink.Mark(through)
		}
		if err != nil {
			return err
		}
		wake, retry := w.Wake(), (<-chan time.Time)(nil)
		if crowded {
			wake, retry = nil, time.After(CrowdedPause)
		}
		markDue = false
		select {
		case <-wake:
		case <-retry:
		case <-marks.C:
			markDue = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Step sends w's next events, as far as a revision, and returns up to which it has now
// sent all. If that limit holds events back, no signal comes for them. Step is crowded
// if other clients hold the memory that an event needs, which the history then keeps.
func (f *Feed) Step(w *Watcher, limit kv.Revision, send func(frames [][]byte) error) (through kv.Revision, crowded bool, err error) {
	var p parcel
	through, err = w.pollUpTo(limit, func(events []kv.Event) int {
		p = f.pack(w.filter, events)
		crowded = len(p.frames) < len(events)
		return len(p.frames)
	})
	if len(p.frames) > 0 {
		err = send(p.frames)
		f.release(p.charged)
	}
	return through, crowded, cmp.Or(err, p.err)
}

// A parcel is all that a watcher holds while it waits for its client.
type parcel struct {
	frames  [][]byte
	charged []frameID
	// err is why the event after the frames has none.
	err error
}

// pack returns the frames of as many events as there is memory for.
func (f *Feed) pack(filter Filter, events []kv.Event) (p parcel) {
	f.mu.Lock()
	defer f.mu.Unlock()
	free := freeBytes
	for _, e := range events {
		id := frameID{filter, e.Revision}
		frame, err := f.frame(id, e)
		switch {
		case err != nil:
			p.err = err
			return p
		case len(frame) <= free:
			free -= len(frame)
		case f.charge(id, frame):
			p.charged = append(p.charged, id)
		default:
			return p
		}
		p.frames = append(p.frames, frame)
	}
	return p
}

func (f *Feed) frame(id frameID, e kv.Event) ([]byte, error) {
	if c := f.charged[id]; c != nil {
		return c.content, nil
	}
	if frame, ok := f.rendered.get(id); ok {
		return frame, nil
	}
	frame, err := f.render(e)
	if err == nil {
		f.rendered.put(id, frame, frameBytes+cap(frame))
	}
	return frame, err
}

func (f *Feed) charge(id frameID, frame []byte) bool {
	if f.charged[id] == nil {
		if !f.budget.Take(frameBytes + cap(frame)) {
			return false
		}
		f.charged[id] = &chargedFrame{content: frame}
	}
	f.charged[id].senders++
	return true
}

func (f *Feed) release(ids []frameID) {
	if len(ids) == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		c := f.charged[id]
		c.senders--
		if c.senders == 0 {
			delete(f.charged, id)
			f.budget.Give(frameBytes + cap(c.content))
		}
	}
}
