package server

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

const (
	// maxFetches is how many transactions that get values one batch runs at once.
	// Their answers are made by the event loop, and wait in memory for the client.
	maxFetches = 16
	// entryBytes is about what an operation of a batch holds beside its body.
	entryBytes = 512
)

var errHungUp = errors.New("the client hung up")

// A batch runs the operations of one request, all on that request's goroutine.
// A read takes its value from the store only when its turn to be sent has come,
// so a slow client holds one value at a time.
type batch struct {
	*Server
	out     stream
	began   time.Time
	entries []entry
	// ready has the index of each entry whose result can be sent. It has room for
	// all, so the event loop never blocks on it.
	ready chan int
	// fetches are the transactions that wait for one of the maxFetches places.
	fetches []int

	// pending is the results that are not yet written, and body the JSON of one.
	pending, body *scratch
	// gone is set once the client has stopped listening.
	gone bool
}

type entry struct {
	operation.Operation
	// problem is set if the operation never started.
	problem *operation.Problem
	// write is set once the operation has been submitted as one.
	write  *replica.Write
	answer command.Answer
	err    error
}

func (s *Server) batch(c *gin.Context, grant auth.Grant) *operation.Problem {
	if c.Request.Header["Idempotency-Key"] != nil {
		return operation.BadRequest.Because("a batch as a whole takes no Idempotency-Key; give each operation its own, after its length")
	}
	body, borrowed, p := s.limits.readBody(c.Request, operation.MaxBatchBytes)
	defer s.limits.bodyBytes.give(borrowed)
	if p != nil {
		return p
	}
	frames, p := operation.SplitBatch(make([]operation.Frame, 0, 64), body)
	if p != nil {
		return p
	}
	if overhead := len(frames) * entryBytes; overhead > smallBytes {
		if p := s.limits.bodyBytes.take(overhead); p != nil {
			return p
		}
		defer s.limits.bodyBytes.give(overhead)
	}
	// A batch keeps its place while its client reads, so it takes none from requests.
	if p := s.limits.batches.take(1); p != nil {
		return p
	}
	defer s.limits.batches.give(1)

	b := &batch{
		Server: s, out: stream{c.Writer}, began: time.Now(), entries: make([]entry, len(frames)),
		ready: make(chan int, len(frames)), pending: newScratch(), body: newScratch(),
	}
	defer b.pending.free()
	defer b.body.free()
	setType(c.Writer.Header(), batchType)
	b.start(frames, grant)
	b.finish(c.Request.Context())
	s.metrics.batched.Add(float64(len(frames)))
	s.metrics.batchLatency.Observe(time.Since(b.began).Seconds())
	return nil
}

func (b *batch) start(frames []operation.Frame, grant auth.Grant) {
	var writes []*replica.Write
	fetching := 0
	for i := range frames {
		e := &b.entries[i]
		if e.problem = e.ParseFrame(&frames[i], grant); e.problem == nil {
			e.problem = b.limits.admitFetch(&e.Operation)
		}
		switch {
		case e.problem != nil:
			b.ready <- i
		case !e.Kind.Writes():
			b.startRead(i)
		case e.Fetches() && fetching == maxFetches:
			b.fetches = append(b.fetches, i)
		case e.Fetches():
			fetching++
			fallthrough
		default:
			writes = append(writes, b.prepareWrite(i))
		}
	}
	if writes != nil {
		b.node.Submit(writes...) // Together, so that they share a frame and an fsync.
	}
}

func (b *batch) startRead(i int) {
	e := &b.entries[i]
	if b.node.Readable(e.Scope(), e.Consistency) {
		b.ready <- i
		return
	}
	b.node.StartSync(e.Scope(), e.Consistency, func(err error) {
		e.err = err
		b.ready <- i
	})
}

func (b *batch) prepareWrite(i int) *replica.Write {
	e := &b.entries[i]
	e.write = &replica.Write{Write: e.Write, Done: func(answer command.Answer, err error) {
		e.answer, e.err = answer, err
		b.ready <- i
	}}
	return e.write
}

// startNextFetch passes on the place of a fetch that has been sent. The next one
// is refused if it might end later than a request of its own would have.
func (b *batch) startNextFetch() {
	const lastStart = 5*time.Second - replica.RequestTimeout
	i := b.fetches[0]
	if b.fetches = b.fetches[1:]; b.gone || time.Since(b.began) > lastStart {
		b.entries[i].problem = operation.Overloaded.Because(
			"a batch runs %d transactions with gets at a time, and this one's turn did not come in %v; send it again", maxFetches, lastStart)
		b.ready <- i
		return
	}
	b.node.Submit(b.prepareWrite(i))
}

// finish sends the results as they come. It flushes only when it would otherwise
// wait, and never after the last, which thus leaves with the end of the response.
func (b *batch) finish(ctx context.Context) {
	for range b.entries {
		if len(b.ready) == 0 && b.unflushed() {
			runtime.Gosched() // The event loop is likely amid a run of answers.
			if len(b.ready) == 0 {
				b.writePending()
				b.out.w.Flush()
			}
		}
		i := <-b.ready
		e := &b.entries[i]
		// Only here is a grant sure to be unheard of: part of a failed write may arrive.
		if e.Kind == operation.Acquire && e.write != nil && (b.gone || ctx.Err() != nil) {
			e.err = b.node.Cancel(e.write, errHungUp)
		}
		if !b.gone {
			b.send(i)
		}
		e.answer, e.write = command.Answer{}, nil
		if len(b.fetches) > 0 && e.Fetches() && (e.problem == nil || e.problem.Code == operation.Overloaded) {
			b.startNextFetch()
		}
	}
	if !b.out.w.Written() {
		b.out.w.Header()["Content-Length"] = []string{strconv.Itoa(len(b.pending.bytes))}
	}
	b.writePending()
}

func (b *batch) result(e *entry) (result operation.Result) {
	switch scratch := b.body.bytes; {
	case e.problem != nil:
		return e.problem.Result(scratch)
	case e.Kind.Writes():
		return e.Answer(&e.answer, e.err, scratch)
	case e.err != nil:
		return operation.ProblemOf(e.err).Result(scratch)
	default:
		return e.Read(b.node.Store(), scratch)
	}
}

func (b *batch) send(index int) {
	e := &b.entries[index]
	r := b.result(e)
	defer b.limits.answerBytes.give(b.limits.holdAnswer(e.Kind, &r))
	b.metrics.count(r.Code)
	out := &b.pending.bytes
	*out = operation.AppendResultHead(*out, index, &r)
	if len(*out)+len(r.Body) < pieceBytes {
		*out = append(*out, r.Body...)
	} else {
		b.writePending()
		b.transmit(r.Body)
	}
	*out = append(*out, '\n')
}

// unflushed relies on send, which always leaves at least a line feed pending.
func (b *batch) unflushed() bool { return len(b.pending.bytes) > 0 }

func (b *batch) writePending() {
	b.transmit(b.pending.bytes)
	b.pending.bytes = b.pending.bytes[:0]
}

func (b *batch) transmit(piece []byte) {
	if !b.gone {
		_, err := b.out.Write(piece)
		b.gone = err != nil
	}
}
