package httpapi

import (
	"bufio"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const revisionHeader = "Latchkey-Revision"

// Header values that all answers share. net/http only reads them.
var (
	// A value is whatever a client stored, so a browser must never render it.
	rawType     = []string{"application/octet-stream"}
	noSniff     = []string{"nosniff"}
	jsonType    = []string{"application/json"}
	problemType = []string{"application/problem+json"}
	batchType   = []string{"application/vnd.latchkey.batch"}
	eventsType  = []string{"text/event-stream"}
	// No cache may answer for a node, since that would be a stale read.
	noStore    = []string{"no-store"}
	retrySoon  = []string{"1"}
	challenges = []string{`Bearer realm="latchkey"`, `Basic realm="latchkey"`}
)

func setType(h http.Header, contentType []string) {
	h["Content-Type"], h["X-Content-Type-Options"] = contentType, noSniff
}

func (a *API) respond(c *gin.Context, r *Result) {
	h := c.Writer.Header()
	switch {
	case r.Raw:
		setType(h, rawType)
	case r.Problem == nil:
		setType(h, jsonType)
	default:
		setType(h, problemType)
		h["Cache-Control"] = noStore
		a.metrics.count(r.Problem)
	}
	switch r.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		h["Retry-After"] = retrySoon
	case http.StatusUnauthorized:
		h["Www-Authenticate"] = challenges
	}
	values := make([]string, 3) // One allocation for the three headers.
	// On a 304, the length would be taken for that of the value.
	if r.Status != http.StatusNotModified {
		values[0], h["Content-Length"] = strconv.Itoa(r.Len()), values[0:1:1]
	}
	if r.Decided {
		values[1], h[revisionHeader] = strconv.FormatUint(uint64(r.Revision), 10), values[1:2:2]
	}
	if r.ETag != 0 {
		values[2], h["Etag"] = ETag(r.ETag), values[2:3:3]
	}
	c.Writer.WriteHeader(r.Status)
	_ = r.Send(c.Writer) // It fails if the client has gone, and then nobody is left to tell.
}

func (a *API) refuse(c *gin.Context, p *service.Problem) {
	result := Refusal(p, nil)
	a.respond(c, &result)
}

// respondJSON is for the routes whose speed does not matter.
func (a *API) respondJSON(c *gin.Context, answer any) *service.Problem {
	return a.respondJSONWith(c, http.StatusOK, answer)
}

func (a *API) respondJSONWith(c *gin.Context, status int, answer any) *service.Problem {
	body, err := json.Marshal(answer)
	if err != nil {
		return service.ProblemOf(err)
	}
	a.respond(c, &Result{Status: status, Body: append(body, '\n')})
	return nil
}

// A stream writes an answer of any length, and gives up on a client that has not
// taken one piece of it in TransferTimeout.
type stream struct{ w gin.ResponseWriter }

func (s stream) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, pieceBytes) {
		if err := s.allow(TransferTimeout); err != nil {
			return written, err
		}
		n, err := s.w.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// send writes frames and flushes them. Small ones are joined, to spare system calls.
func (s stream) send(frames ...[]byte) error {
	joined := joiners.Get().(*bufio.Writer)
	defer joiners.Put(joined)
	joined.Reset(s)
	defer joined.Reset(nil)
	for _, frame := range frames {
		_, _ = joined.Write(frame) // Flush repeats the error.
	}
	err := joined.Flush()
	s.w.Flush()
	return err
}

var joiners = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, budget.SmallBytes) }}

func (s stream) allow(d time.Duration) error {
	return http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(d))
}

// A scratch is a buffer that is reused from one answer to the next.
type scratch struct{ bytes []byte }

var scratches = sync.Pool{New: func() any { return &scratch{make([]byte, 0, 1024)} }}

func newScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) free() {
	s.bytes = s.bytes[:0]
	if cap(s.bytes) <= 2*pieceBytes {
		scratches.Put(s)
	}
}
