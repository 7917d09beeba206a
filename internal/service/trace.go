package service

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/trace"
)

const (
	keptTraces   = 3
	keepTraceFor = 10 * time.Minute
)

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

// RecordTrace records what the cluster does for a while, and keeps that under an id.
// Unless it refuses to, it first calls begin.
func (a Admin) RecordTrace(client context.Context, d time.Duration, begin func()) (id string, t *trace.Trace, p *Problem) {
	if !a.s.traces.recording.TryLock() {
		return "", nil, Overloaded.Because("this node is already recording a trace; try again when that ends, within %v", trace.MaxDuration)
	}
	defer a.s.traces.recording.Unlock()
	begin()
	ctx, end := until(client, a.s.life)
	defer end()
	t, err := a.s.node.Trace(ctx, min(d, trace.MaxDuration))
	if err != nil {
		return "", nil, ProblemOf(err)
	}
	return a.s.traces.keep(t), t, nil
}

// Trace returns a recording that is still kept.
func (a Admin) Trace(id string) (*trace.Trace, *Problem) {
	ts := &a.s.traces
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, k := range ts.kept {
		if k.id == id {
			return k.trace, nil
		}
	}
	return nil, NotFound.Because("this node has no trace %.64q; only the node that recorded one keeps it, among its last %d and for %.0f minutes",
		id, keptTraces, keepTraceFor.Minutes())
}
