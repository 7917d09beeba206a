package server

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/operation"
)

// operate returns the handler of one operation that comes as a request of its own.
func (s *Server) operate(route operation.Route) handler {
	return func(c *gin.Context, grant auth.Grant) *operation.Problem {
		r := c.Request
		request := operation.Request{Kind: route.Kind, Name: r.URL.Path[len(route.Path):], RawQuery: r.URL.RawQuery, Grant: grant}
		p := readHeaders(r.Header, &request)
		if p == nil && route.Kind.Writes() {
			var borrowed int
			request.Body, borrowed, p = s.limits.readBody(r, route.Kind.MaxBodyBytes())
			defer s.limits.bodyBytes.give(borrowed)
		}
		if p != nil {
			return p
		}
		var op operation.Operation
		if p := op.Parse(&request); p != nil {
			return p
		}
		return s.run(c, &op)
	}
}

func (s *Server) run(c *gin.Context, op *operation.Operation) *operation.Problem {
	slots, latency := &s.limits.requests, s.metrics.latency[op.Kind]
	if op.Wait > 0 {
		slots, latency = &s.limits.waiters, s.metrics.waitLatency
	}
	if p := s.limits.admitFetch(op); p != nil {
		return p
	}
	if p := slots.take(1); p != nil {
		return p
	}
	buffer, began := newScratch(), time.Now()
	defer buffer.free()
	var result operation.Result
	if op.Kind.Writes() {
		answer, err := s.write(c, op)
		result = op.Answer(&answer, err, buffer.bytes)
	} else {
		result = s.read(op, buffer.bytes)
	}
	slots.give(1) // Before the answer is sent, which takes as long as the client likes.
	latency.Observe(time.Since(began).Seconds())
	defer s.limits.answerBytes.give(s.limits.holdAnswer(op.Kind, &result))
	s.respond(c, &result)
	return nil
}

func (s *Server) read(op *operation.Operation, scratch []byte) operation.Result {
	if err := s.node.Sync(op.Scope(), op.Consistency); err != nil {
		return operation.ProblemOf(err).Result(scratch)
	}
	if op.Lists() {
		s.limits.scans <- struct{}{}
		defer func() { <-s.limits.scans }()
	}
	return op.Read(s.node.Store(), scratch)
}

func (s *Server) write(c *gin.Context, op *operation.Operation) (command.Answer, error) {
	if op.Kind != operation.Acquire {
		return s.node.Write(op.Write)
	}
	ctx := c.Request.Context()
	if op.Wait > 0 {
		var end context.CancelCauseFunc
		ctx, end = context.WithCancelCause(ctx)
		defer end(nil)
		defer context.AfterFunc(s.life, func() { end(errClosing) })()
		if err := (stream{c.Writer}).allow(op.Wait + transferTimeout); err != nil {
			return command.Answer{}, err
		}
	}
	return s.node.Acquire(ctx, op.Write)
}

func readHeaders(h http.Header, r *operation.Request) (p *operation.Problem) {
	if r.IfMatch, p = singleHeader(h, "If-Match"); p != nil {
		return p
	}
	if r.IfNoneMatch, p = singleHeader(h, "If-None-Match"); p != nil || !r.Kind.Writes() {
		return p
	}
	if r.IdempotencyKey, p = singleHeader(h, "Idempotency-Key"); p != nil {
		return p
	}
	return checkConditions(h, "If-Match", "If-None-Match")
}

// singleHeader returns the value of a header, given in its canonical form, or ""
// if it is absent.
func singleHeader(h http.Header, name string) (string, *operation.Problem) {
	switch values := h[name]; {
	case len(values) == 0:
		return "", nil
	case len(values) > 1:
		return "", operation.BadRequest.Because("the header %s is repeated; give it once", name)
	case values[0] == "":
		return "", operation.BadRequest.Because("the header %s is empty; give it a value, or leave it out", name)
	default:
		return values[0], nil
	}
}

// checkConditions refuses a write that its client believes to be narrower than it is.
func checkConditions(h http.Header, known ...string) *operation.Problem {
	for name := range h {
		if (strings.HasPrefix(name, "If-") || name == "Content-Range") && !slices.Contains(known, name) {
			return operation.BadRequest.Because("the header %.64q has no meaning here, so nothing was written; only a single key takes conditions: If-Match, If-None-Match or ?if_revision=N", name)
		}
	}
	return nil
}
