package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/watch"
)

const (
	// maxCutOff is how long streams outlast the majority. It rides out an election.
	maxCutOff  = 3 * time.Second
	cutOffPoll = 250 * time.Millisecond
)

var errCutOff = fmt.Errorf("this node has had no majority for %v, and may be missing changes", maxCutOff)

// An alarm tells all who listen at the time. One timer thus serves every watcher.
type alarm struct {
	mu   sync.Mutex
	next context.Context
	end  context.CancelFunc
}

// listen returns a context that ends at the next ring.
func (a *alarm) listen() context.Context {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next == nil {
		a.next, a.end = context.WithCancel(context.Background())
	}
	return a.next
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next != nil {
		a.end()
		a.next = nil
	}
}

func (s *Server) checkCutOff() {
	if s.node.CutOffFor() > maxCutOff {
		s.cutOff.ring()
	}
}

// follow sends the changes after a revision until it cannot, and returns why.
func (s *Server) follow(client context.Context, filter watch.Filter, after kv.Revision, sink watch.Sink) error {
	ctx, end := context.WithCancelCause(client)
	defer end(nil)
	defer context.AfterFunc(s.life, func() { end(errClosing) })()
	defer context.AfterFunc(s.cutOff.listen(), func() { end(errCutOff) })()
	watcher := s.node.Watch(filter, after)
	defer watcher.Close()
	return s.feed.Run(ctx, watcher, sink)
}

// eventMemory lends to frames. One that is larger than the budget takes all of it,
// since the event of a prefix delete has no bound.
type eventMemory struct{ from *budget }

func (m eventMemory) Take(bytes int) bool { return m.from.take(min(bytes, int(m.from.size))) == nil }
func (m eventMemory) Give(bytes int)      { m.from.give(min(bytes, int(m.from.size))) }

// An eventStream is the sink of a client of Server-Sent Events.
type eventStream struct{ out stream }

func (e eventStream) Send(frames [][]byte) error { return e.out.send(frames...) }

func (e eventStream) Mark(through kv.Revision) error {
	return e.out.send(operation.AppendMark(nil, through))
}
