package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// operate returns the handler of one operation that comes as a request of its own.
func (a *API) operate(route Route) handler {
	return func(c *gin.Context, caller auth.Caller) *service.Problem {
		r, buffer, memory := c.Request, newScratch(), a.Limits.BodyBytes.Loan(caller.Name)
		defer buffer.free()
		defer memory.Repay()
		request := Request{Kind: route.Kind, Name: r.URL.Path[len(route.Path):], RawQuery: r.URL.RawQuery, Scratch: buffer.bytes}
		p := readHeaders(r.Header, &request)
		if p == nil && route.Kind.Writes() {
			request.Body, p = ReadBody(r, route.Kind.MaxBodyBytes(), &memory)
		}
		if p == nil && route.Kind == Txn && !memory.Hold(cap(request.Body)+decodedBytes(request.Body)) {
			p = service.NoRoom(&memory)
		}
		if p != nil {
			return p
		}
		var op service.Operation
		if p := request.Parse(&op); p != nil {
			return p
		}
		latency, began := a.metrics.latency[route.Kind], time.Now()
		if wait := op.Wait(); wait > 0 {
			latency = a.metrics.waitLatency
			if err := (stream{c.Writer}).allow(wait + TransferTimeout); err != nil {
				return service.ProblemOf(err)
			}
		}
		batch, p := a.Service.Start(caller, &op)
		if p != nil {
			return p
		}
		defer batch.Close()
		_, outcome := batch.Next(r.Context())
		result := Answer(outcome, buffer.bytes)
		took := time.Since(began)
		latency.Observe(took.Seconds())
		if a.Trail.IsSlow(took) && op.Wait() == 0 {
			call := audit.Call{Action: route.Kind.String(), Subject: cmp.Or(request.Name, c.Query("prefix"), c.Query("key")), Outcome: "ok"}
			if outcome.Problem != nil {
				call.Outcome = string(outcome.Problem.Code)
			}
			a.Trail.Slow(caller, call, took)
		}
		a.respond(c, &result)
		return nil
	}
}

func readHeaders(h http.Header, r *Request) *service.Problem {
	var match, noneMatch, key, sent *service.Problem
	r.IfMatch, match = singleHeader(h, "If-Match")
	r.IfNoneMatch, noneMatch = singleHeader(h, "If-None-Match")
	if !r.Kind.Writes() {
		return cmp.Or(match, noneMatch)
	}
	r.IdempotencyKey, key = singleHeader(h, "Idempotency-Key")
	r.FirstSent, sent = readFirstSent(h)
	return cmp.Or(match, noneMatch, key, sent, checkConditions(h, "If-Match", "If-None-Match"))
}

// singleHeader returns the value of a header, given in its canonical form, or ""
// if it is absent.
func singleHeader(h http.Header, name string) (string, *service.Problem) {
	switch values := h[name]; {
	case len(values) == 0:
		return "", nil
	case len(values) > 1:
		return "", service.BadRequest.Because("the header %s is repeated; give it once", name)
	case values[0] == "":
		return "", service.BadRequest.Because("the header %s is empty; give it a value, or leave it out", name)
	default:
		return values[0], nil
	}
}

// checkConditions refuses a write that its client believes to be narrower than it is.
func checkConditions(h http.Header, known ...string) *service.Problem {
	for name := range h {
		if (strings.HasPrefix(name, "If-") || name == "Content-Range") && !slices.Contains(known, name) {
			return service.BadRequest.Because("the header %.64q has no meaning here, so nothing was written; only a single key takes conditions: If-Match, If-None-Match or ?if_revision=N", name)
		}
	}
	return nil
}
