package watch

import (
	"sync"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// frameBytes is what a kept frame takes beside its content.
const frameBytes = 160

// A Feed renders events in one way, for the watchers of one hub. It renders an event once for
// all the watchers of a span, and charges the frame once for as long as any of them is sending
// it. It is safe for concurrent use.
type Feed struct {
	render   Renderer
	memory   *budget.Pool
	rendered *recent[frameID, []byte]

	mu   sync.Mutex
	held map[frameID]*frame
}

// A Renderer turns an event into a frame. Its error ends the watch, after the events before.
type Renderer func(kv.Event) ([]byte, error)

// A frameID determines a frame's content.
type frameID struct {
	span     kv.Span
	revision kv.Revision
}

type frame struct {
	id   frameID
	made sync.Once
	// content is nil if the update turns out not to concern the span.
	content []byte
	err     error
	// The feed's lock guards the rest.
	holders int
	memory  budget.Loan
}

// NewFeed returns a feed of the frames that render makes.
func NewFeed(render Renderer, memory *budget.Pool) *Feed {
	return &Feed{render: render, memory: memory, rendered: new(recent[frameID, []byte]), held: make(map[frameID]*frame)}
}

// hold returns a frame for w to send and release, or nil if there is no memory for it or it
// cannot be made. One of up to free bytes is not charged.
func (f *Feed) hold(w *Watcher, revision kv.Revision, free int) (*frame, error) {
	id := frameID{w.group.span, revision}
	f.mu.Lock()
	fr := f.held[id]
	if fr == nil {
		fr = &frame{id: id, memory: f.memory.Loan(w.caller)}
		f.held[id] = fr
	}
	fr.holders++
	f.mu.Unlock()
	fits := func() bool { return w.lacks <= free || f.charge(fr, w.lacks) }
	if !fits() { // It is not made again in vain.
		f.release(fr)
		return nil, nil
	}
	fr.made.Do(func() { fr.content, fr.err = f.make(w, id) })
	if w.lacks = frameBytes + len(fr.content); fr.err != nil || !fits() {
		f.release(fr)
		return nil, fr.err
	}
	w.lacks = 0
	return fr, nil
}

func (f *Feed) make(w *Watcher, id frameID) ([]byte, error) {
	if content, ok := f.rendered.get(id); ok {
		return content, nil
	}
	defer w.hub.events.turns.Turn(w.caller).Repay()
	changes, err := w.hub.events.changes(id.span, id.revision)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	content, err := f.render(kv.Event{Revision: id.revision, Changes: changes})
	if content != nil {
		f.rendered.put(id, content, frameBytes+cap(content))
	}
	return content, err
}

func (f *Feed) charge(fr *frame, bytes int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return fr.memory.Hold(bytes)
}

func (f *Feed) release(frames ...*frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fr := range frames {
		if fr.holders--; fr.holders == 0 {
			delete(f.held, fr.id)
			fr.memory.Repay()
		}
	}
}
