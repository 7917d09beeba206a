//go:build linux

package faulttest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// pace is a worker's rest between steps. It leaves the nodes time to run.
	pace = 10 * time.Millisecond
	// maxLoadTime ends a load that its test has failed to end.
	maxLoadTime = 8 * time.Minute
)

// A workload is a set of clients that hold the cluster to one guarantee.
type workload interface {
	start(*load)
	// check judges all that happened, once the workers have stopped.
	check(*load)
}

// A load runs workloads in the background.
type load struct {
	*cluster
	// targets are the nodes to which the workers send.
	targets   []*node
	workloads []workload
	began     time.Time

	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// progress counts the successful steps of each kind of worker.
	progress map[string]*atomic.Int64
}

func startLoad(c *cluster, workloads ...workload) *load {
	return startLoadOn(c, slices.Clone(c.Nodes), workloads...)
}

func startLoadOn(c *cluster, targets []*node, workloads ...workload) *load {
	l := &load{cluster: c, targets: targets, workloads: workloads, began: time.Now(), progress: map[string]*atomic.Int64{}}
	l.running, l.stop = context.WithTimeout(c.t.Context(), maxLoadTime)
	c.t.Cleanup(l.workers.Wait)
	for _, w := range workloads {
		w.start(l)
	}
	l.waitProgress()
	return l
}

// work starts a worker, whose step reports whether it achieved something.
func (l *load) work(kind string, rest time.Duration, step func() bool) {
	if l.progress[kind] == nil {
		l.progress[kind] = new(atomic.Int64)
	}
	count := l.progress[kind]
	l.workers.Go(func() {
		for l.running.Err() == nil && !l.t.Failed() {
			if step() {
				count.Add(1)
			}
			time.Sleep(rest)
		}
	})
}

// waitProgress waits until these kinds of worker, or else all, have each
// finished a step that they had not finished before.
func (l *load) waitProgress(kinds ...string) {
	l.t.Helper()
	before := map[string]int64{}
	for kind, count := range l.progress {
		if kinds == nil || slices.Contains(kinds, kind) {
			before[kind] = count.Load()
		}
	}
	eventually(l.t, func() error {
		stopIfFailed(l.t)
		for kind, count := range before {
			if l.progress[kind].Load() == count {
				return fmt.Errorf("the %s workers make no progress", kind)
			}
		}
		return nil
	})
}

// halt stops the workers once their calls in flight have ended.
func (l *load) halt() {
	l.stop()
	l.workers.Wait()
	stopIfFailed(l.t)
}

// finish halts the load, and has each workload judge the run.
func (l *load) finish() {
	l.t.Helper()
	l.waitProgress()
	l.halt()
	for _, w := range l.workloads {
		w.check(l)
	}
}

func stopIfFailed(t testing.TB) {
	if t.Failed() {
		t.FailNow()
	}
}

func (l *load) now() time.Duration { return time.Since(l.began) }

func (l *load) anyNode() *node { return l.targets[rand.N(len(l.targets))] }

// from returns the targets, beginning with the ith.
func (l *load) from(i int) []*node {
	i %= len(l.targets)
	return slices.Concat(l.targets[i:], l.targets[:i])
}

// unexpected fails the test for an answer that the API does not allow.
func (l *load) unexpected(r request, a answer) {
	l.t.Errorf("%s %s %.200s: unexpected answer: %v", r.method, r.path, r.body, a)
}

// The faults that verdicts name. A verdict is a function of the evidence alone, so
// that a test can show it a history that the binary never produces.
var (
	errUnbalanced   = errors.New("the books do not balance")
	errMiscounted   = errors.New("an increment was lost or repeated")
	errTokenOrder   = errors.New("tokens did not rise")
	errNotFenced    = errors.New("a superseded holder wrote")
	errEarlyExpiry  = errors.New("a TTL ended early")
	errWrongHistory = errors.New("a watcher left the applied history")
	errBehind       = errors.New("a watcher is behind")
)

// wantVerdict requires a verdict to name a fault or, for nil, to find none.
func wantVerdict(t *testing.T, history string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: the verdict is %v, want %v", history, got, want)
	}
}

// A journal collects what workers saw.
type journal[T any] struct {
	mu sync.Mutex
	// entries may be read freely once the workers have stopped.
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) snapshot() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}
