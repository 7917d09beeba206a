package server

import (
	"context"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/watch"
)

const (
	// markInterval is how often a stream shows that it is alive.
	markInterval = 5 * time.Second
	// maxCutOff is how long streams outlast the majority. It rides out an election.
	maxCutOff  = 3 * time.Second
	cutOffPoll = 250 * time.Millisecond
	// crowdedPause is how long large events are put off while memory for them is short.
	crowdedPause = 250 * time.Millisecond
)

// An alarm wakes all who listen at the time. One timer thus serves every watcher.
type alarm struct {
	mu   sync.Mutex
	next chan struct{}
}

func (a *alarm) listen() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next == nil {
		a.next = make(chan struct{})
	}
	return a.next
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next != nil {
		close(a.next)
		a.next = nil
	}
}

func (s *Server) checkCutOff() {
	if s.node.CutOffFor() > maxCutOff {
		s.cutOff.ring()
	}
}

// A feed sends one watcher's events to its client. While idle it holds no buffer.
type feed struct {
	*Server
	out     stream
	filter  watch.Filter
	watcher *watch.Watcher
	// sent is the revision up to which the client has been sent everything.
	sent kv.Revision
}

// run goes on until the client has gone, or else returns why it cannot.
func (f *feed) run(client context.Context) *operation.Problem {
	cutOff, marks := f.cutOff.listen(), time.NewTicker(markInterval)
	defer marks.Stop()
	if f.send(nil, true, f.sent) != nil {
		return nil
	}
	for mark := false; ; {
		events, through, err := f.watcher.Poll()
		if err != nil {
			return operation.ProblemOf(err)
		}
		wake, retry := f.watcher.Wake(), (<-chan time.Time)(nil)
		size := min(largeSize(events), int(f.limits.eventBytes.size)) // A sweep's event has no bound.
		if f.limits.eventBytes.take(size) != nil {
			// Other clients are slow. The history keeps these events meanwhile.
			f.watcher.Close()
			f.watcher, events, through, size = f.node.Watch(f.filter, f.sent), nil, f.sent, 0
			wake, retry = nil, time.After(crowdedPause)
		}
		err = f.send(events, mark, through)
		if f.limits.eventBytes.give(size); err != nil {
			return nil
		}

		select {
		case <-wake:
			mark = false
		case <-retry:
			mark = false
		case <-marks.C:
			mark = true
		case <-cutOff:
			return operation.NotApplied.Because("this node has had no majority for %v, and may be missing changes; resume on another node", maxCutOff)
		case <-f.life.Done():
			return operation.ProblemOf(errClosing)
		case <-client.Done():
			return nil
		}
	}
}

// largeSize returns about how many bytes some events have, or zero if they are few.
func largeSize(events []kv.Event) (size int) {
	for _, e := range events {
		for _, c := range e.Changes {
			size += len(c.Key) + len(c.Value)
		}
	}
	if size <= smallBytes {
		return 0
	}
	return size
}

func (f *feed) send(events []kv.Event, mark bool, through kv.Revision) error {
	frames := newScratch()
	defer frames.free()
	for _, e := range events {
		frames.bytes = operation.AppendEvent(frames.bytes, e)
	}
	if mark {
		frames.bytes = operation.AppendMark(frames.bytes, through)
	}
	if f.sent = through; len(frames.bytes) == 0 {
		return nil
	}
	_, err := f.out.Write(frames.bytes)
	f.out.w.Flush()
	return err
}
