// Package logqueue keeps a log's reader from stopping the program that writes it.
// Lines wait in a bounded queue, and a goroutine of its own writes them.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxLines is how many lines may wait. Beyond it the oldest is dropped, since
	// the latest tell why a node is in its present state.
	maxLines = 4096
	// FlushTimeout is how long Flush waits for a reader.
	FlushTimeout = time.Second
)

// A Handler passes lines to another, in order, and never waits for it. That one
// formats them later, so a value must not be changed once it has been logged.
type Handler struct {
	next slog.Handler
	*queue
}

// New puts a queue in front of next, unless next is a Handler and so has one.
func New(next slog.Handler) Handler {
	if h, ok := next.(Handler); ok {
		return h
	}
	idle := make(chan struct{})
	close(idle)
	return Handler{next, &queue{notices: next, idle: idle}}
}

// Enabled implements slog.Handler.
func (h Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements slog.Handler. The result shares the queue.
func (h Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return Handler{h.next.WithAttrs(attrs), h.queue}
}

// WithGroup implements slog.Handler. The result shares the queue.
func (h Handler) WithGroup(name string) slog.Handler {
	return Handler{h.next.WithGroup(name), h.queue}
}

// Handle implements slog.Handler.
func (h Handler) Handle(ctx context.Context, r slog.Record) error {
	h.push(line{context.WithoutCancel(ctx), h.next, r.Clone()})
	return nil
}

type line struct {
	ctx    context.Context
	to     slog.Handler
	record slog.Record
}

// A queue has a writer goroutine only while it has lines, so it needs no closing.
type queue struct {
	// notices takes the lines that tell of dropped ones.
	notices slog.Handler
	dropped atomic.Uint64
	// told is how many dropped lines the log has been told of. Only the writer uses it.
	told uint64

	mu      sync.Mutex
	lines   []line
	writing bool
	// idle is closed when the latest writer ends.
	idle chan struct{}
}

func (q *queue) push(l line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == maxLines {
		q.lines = q.lines[1:]
		q.dropped.Add(1)
	}
	q.lines = append(q.lines, l)
	if !q.writing {
		q.writing, q.idle = true, make(chan struct{})
		go q.write()
	}
}

// pop returns the oldest line. If there is none, the writer must end.
func (q *queue) pop() (line, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == 0 {
		q.lines, q.writing = nil, false
		close(q.idle)
		return line{}, false
	}
	l := q.lines[0]
	q.lines = q.lines[1:]
	return l, true
}

func (q *queue) write() {
	for l, ok := q.pop(); ok; l, ok = q.pop() {
		q.tellOfDropped()
		if err := l.to.Handle(l.ctx, l.record); err != nil {
			q.dropped.Add(1)
		}
	}
}

// tellOfDropped marks a gap in the log, ahead of the first line after it.
func (q *queue) tellOfDropped() {
	ctx, dropped := context.Background(), q.dropped.Load()
	if dropped == q.told || !q.notices.Enabled(ctx, slog.LevelError) {
		return
	}
	notice := slog.NewRecord(time.Now(), slog.LevelError, "log lines were dropped, because the log's reader did not take them", 0)
	notice.AddAttrs(slog.Uint64("lines", dropped-q.told))
	if err := q.notices.Handle(ctx, notice); err == nil {
		q.told = dropped
	}
}

// Dropped returns how many lines were pushed out of the queue, or failed to be written.
func (q *queue) Dropped() uint64 { return q.dropped.Load() }

// Flush waits until the queue is empty, but no longer than FlushTimeout.
func (q *queue) Flush() {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	select {
	case <-idle:
	case <-time.After(FlushTimeout):
	}
}
