package server

import (
	"runtime"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

func (s *Server) batch(c *gin.Context, caller auth.Caller) *service.Problem {
	if c.Request.Header["Idempotency-Key"] != nil {
		return service.BadRequest.Because("a batch as a whole takes no Idempotency-Key; give each operation its own, after its length")
	}
	sent, p := readFirstSent(c.Request.Header)
	if p != nil {
		return p
	}
	memory := s.limits.BodyBytes.Loan()
	defer memory.Repay()
	body, p := httpapi.ReadBody(c.Request, httpapi.MaxBatchBytes, &memory)
	if p != nil {
		return p
	}
	frames, p := httpapi.SplitBatch(make([]httpapi.Frame, 0, 64), body)
	if p != nil {
		return p
	}
	began := time.Now()
	run, p := s.service.StartBatch(caller, len(frames), func(i int, op *service.Operation) *service.Problem {
		p := frames[i].Parse(op)
		op.FirstSent = sent
		return p
	})
	if p != nil {
		return p
	}
	defer run.Close()
	setType(c.Writer.Header(), batchType)
	s.sendResults(c, run, len(frames))
	s.trail.Count(caller, max(len(frames)-1, 0)) // The request itself has counted as one.
	s.metrics.batched.Add(float64(len(frames)))
	s.metrics.batchLatency.Observe(time.Since(began).Seconds())
	return nil
}

// sendResults sends the results as they come. It flushes only when it would otherwise
// wait, and never after the last, which thus leaves with the end of the response.
func (s *Server) sendResults(c *gin.Context, run *service.Run, count int) {
	out, body := gatherer{to: stream{c.Writer}, pending: newScratch()}, newScratch()
	defer out.pending.free()
	defer body.free()
	for range count {
		if !run.Ready() && len(out.pending.bytes) > 0 {
			runtime.Gosched() // The event loop is likely amid a series of answers.
			if !run.Ready() {
				out.drain()
				c.Writer.Flush()
			}
		}
		if out.err != nil {
			return
		}
		index, outcome := run.Next(c.Request.Context())
		result := httpapi.Answer(outcome, body.bytes)
		s.metrics.count(result.Problem)
		out.pending.bytes = httpapi.AppendResultHead(out.pending.bytes, index, &result)
		_ = result.Send(&out) // out keeps the error.
		out.pending.bytes = append(out.pending.bytes, '\n')
	}
	if !c.Writer.Written() {
		c.Writer.Header()["Content-Length"] = []string{strconv.Itoa(len(out.pending.bytes))}
	}
	out.drain()
}

// A gatherer joins small writes to a stream into pieces.
type gatherer struct {
	to      stream
	pending *scratch
	// err is the first write's that failed. Nothing is written after it.
	err error
}

func (g *gatherer) Write(b []byte) (int, error) {
	if len(g.pending.bytes)+len(b) < pieceBytes {
		g.pending.bytes = append(g.pending.bytes, b...)
	} else {
		g.drain()
		g.send(b)
	}
	return len(b), g.err
}

func (g *gatherer) drain() {
	g.send(g.pending.bytes)
	g.pending.bytes = g.pending.bytes[:0]
}

func (g *gatherer) send(b []byte) {
	if g.err == nil {
		_, g.err = g.to.Write(b)
	}
}
