package httpapi

import (
	"bytes"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// The limits of a batch.
const (
	MaxBatchOperations = 1024
	MaxBatchBytes      = 4 << 20
)

// A Frame is one request of a batch:
//
//	METHOD SP path?query SP body-length [SP idempotency-key] LF body LF
type Frame struct {
	method, target, idempotencyKey string
	body                           []byte
}

// SplitBatch appends the frames of a batch to dst. They alias the batch.
func SplitBatch(dst []Frame, batch []byte) ([]Frame, *service.Problem) {
	for i := 0; len(batch) > 0; i++ {
		if i == MaxBatchOperations {
			return dst, service.TooLarge.Because("the batch has more than %d operations; split it up", MaxBatchOperations)
		}
		head, rest, _ := bytes.Cut(batch, []byte{'\n'})
		method, line, _ := strings.Cut(string(head), " ")
		target, line, _ := strings.Cut(line, " ")
		length, key, keyed := strings.Cut(line, " ")
		n, err := strconv.ParseUint(length, 10, 31)
		if err != nil || method == "" || target == "" || keyed && key == "" {
			return dst, service.BadRequest.Because("operation %d begins with %.64q; write METHOD PATH BODY-LENGTH [IDEMPOTENCY-KEY] and a bare line feed", i, head)
		}
		if int(n) >= len(rest) || rest[n] != '\n' {
			return dst, service.BadRequest.Because("the body of operation %d is not %d bytes and a line feed; correct its length", i, n)
		}
		dst, batch = append(dst, Frame{method, target, key, rest[:n:n]}), rest[n+1:]
	}
	return dst, nil
}

// Parse sets op, which is zero, to what f asks for.
func (f *Frame) Parse(op *service.Operation) *service.Problem {
	escaped, rawQuery, _ := strings.Cut(f.target, "?")
	path, err := url.PathUnescape(escaped)
	if err != nil {
		return service.BadRequest.Because("the path has an %v; write a percent sign as %%25", err)
	}
	for _, route := range Routes {
		name, found := strings.CutPrefix(path, route.Path)
		if !found || route.Method != f.method || name != "" && !route.Named() || !route.Kind.Writes() && route.Kind != Get {
			continue
		}
		r := Request{Kind: route.Kind, Name: name, RawQuery: rawQuery, IdempotencyKey: f.idempotencyKey, Body: f.body}
		return r.Parse(op)
	}
	return service.BadRequest.Because("%.16q %.64q cannot be part of a batch; send it as a request of its own", f.method, path)
}

// AppendResultHead appends the line that comes before a result's body:
//
//	index SP status SP body-length SP revision SP etag-revision LF
func AppendResultHead(dst []byte, index int, r *Result) []byte {
	return buffer(dst).count("", index).count(" ", r.Status).count(" ", r.Len()).
		revision(" ", r.Revision).revision(" ", r.ETag).raw("\n")
}

func (a *API) batch(c *gin.Context, caller auth.Caller) *service.Problem {
	if c.Request.Header["Idempotency-Key"] != nil {
		return service.BadRequest.Because("a batch as a whole takes no Idempotency-Key; give each operation its own, after its length")
	}
	sent, p := readFirstSent(c.Request.Header)
	if p != nil {
		return p
	}
	memory := a.Limits.BodyBytes.Loan(caller.Name)
	defer memory.Repay()
	body, p := ReadBody(c.Request, MaxBatchBytes, &memory)
	if p != nil {
		return p
	}
	frames, p := SplitBatch(make([]Frame, 0, 64), body)
	if p != nil {
		return p
	}
	held := cap(body)
	for _, f := range frames {
		if f.method == http.MethodPost {
			held += decodedBytes(f.body)
		}
	}
	if !memory.Hold(min(held, max(cap(body), memory.Pool().Size/2))) { // Even the largest must get through.
		return service.NoRoom(&memory)
	}
	began := time.Now()
	batch, p := a.Service.StartBatch(caller, len(frames), func(i int, op *service.Operation) *service.Problem {
		p := frames[i].Parse(op)
		op.FirstSent = sent
		return p
	})
	if p != nil {
		return p
	}
	defer batch.Close()
	setType(c.Writer.Header(), batchType)
	a.sendResults(c, batch, len(frames))
	a.Trail.Count(caller, max(len(frames)-1, 0)) // The request itself has counted as one.
	a.metrics.batched.Add(float64(len(frames)))
	took := time.Since(began)
	a.metrics.batchLatency.Observe(took.Seconds())
	if a.Trail.IsSlow(took) {
		a.Trail.Slow(caller, audit.Call{Action: "batch", Outcome: "ok"}, took)
	}
	return nil
}

// sendResults sends the results as they come. It flushes only when it would otherwise
// wait, and never after the last, which thus leaves with the end of the response.
func (a *API) sendResults(c *gin.Context, batch *service.Batch, count int) {
	out, body := gatherer{to: stream{c.Writer}, pending: newScratch()}, newScratch()
	defer out.pending.free()
	defer body.free()
	for range count {
		if !batch.Ready() && len(out.pending.bytes) > 0 {
			runtime.Gosched() // The event loop is likely amid a series of answers.
			if !batch.Ready() {
				out.drain()
				c.Writer.Flush()
			}
		}
		if out.err != nil {
			return
		}
		index, outcome := batch.Next(c.Request.Context())
		result := Answer(outcome, body.bytes)
		a.metrics.count(result.Problem)
		out.pending.bytes = AppendResultHead(out.pending.bytes, index, &result)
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
