package server

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/trace"
)

const (
	keptTraces   = 3
	keepTraceFor = 10 * time.Minute
)

var svgType = []string{"image/svg+xml"}

// traces are the recordings that this node was asked for.
type traces struct {
	// recording is held while one is made.
	recording sync.Mutex

	mu sync.Mutex
	// kept is oldest first.
	kept []keptTrace
}

type keptTrace struct {
	id    string
	trace *trace.Trace
}

func (ts *traces) keep(t *trace.Trace) (id string) {
	id = rand.Text()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.kept = append(slices.Delete(ts.kept, 0, max(len(ts.kept)+1-keptTraces, 0)), keptTrace{id, t})
	time.AfterFunc(keepTraceFor, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		ts.kept = slices.DeleteFunc(ts.kept, func(k keptTrace) bool { return k.id == id })
	})
	return id
}

func (ts *traces) find(id string) *trace.Trace {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, k := range ts.kept {
		if k.id == id {
			return k.trace
		}
	}
	return nil
}

func (s *Server) recordTrace(c *gin.Context, _ auth.Grant) *operation.Problem {
	duration, p := operation.ParseRecording(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	if !s.traces.recording.TryLock() {
		return operation.Overloaded.Because("this node is already recording a trace; try again when that ends, within %v", trace.MaxDuration)
	}
	defer s.traces.recording.Unlock()
	if err := (stream{c.Writer}).allow(duration + transferTimeout); err != nil {
		return operation.ProblemOf(err)
	}
	ctx, cancel := context.WithCancelCause(c.Request.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(errClosing) })()
	t, err := s.node.Trace(ctx, duration)
	if err != nil {
		return operation.ProblemOf(err)
	}
	return s.respondJSON(c, struct {
		ID        string `json:"id"`
		Events    int    `json:"events"`
		Truncated bool   `json:"truncated"`
	}{s.traces.keep(t), t.Events(), t.Truncated()})
}

func (s *Server) drawTrace(c *gin.Context, _ auth.Grant) *operation.Problem {
	query, p := operation.ParseDiagram(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	t := s.traces.find(c.Param("id"))
	if t == nil {
		return operation.NotFound.Because("this node has no trace %.64q; only the node that recorded one keeps it, among its last %d and for %.0f minutes",
			c.Param("id"), keptTraces, keepTraceFor.Minutes())
	}
	setType(c.Writer.Header(), svgType)
	c.Header("Content-Security-Policy", "default-src 'none'")
	_, _ = c.Writer.Write(t.SVG(query)) // It fails if the client has gone.
	return nil
}
