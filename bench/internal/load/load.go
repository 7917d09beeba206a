// Package load drives a cluster with closed-loop callers, measures it, and
// checks what it reads back. It knows nothing of any one system.
package load

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey-kv/latchkey/bench/internal/proc"
)

// drainLimit bounds the calls in flight when a window ends, and then the check.
const drainLimit = 30 * time.Second

// A Conn calls one node through a system's own client, for many callers at once.
type Conn interface {
	Put(ctx context.Context, key string, value []byte) error
	Get(ctx context.Context, key string) ([]byte, error)
	// Increment adds one to a decimal counter that exists.
	Increment(ctx context.Context, key string) error
	// WithLock waits for a lock, calls held with its fencing token, and releases it.
	WithLock(ctx context.Context, name string, held func(token uint64)) error
}

// A Target is a running cluster, as its callers see it.
type Target struct {
	Conns []Conn // One for each node that is to be called.
	PIDs  []int
	// Staleness is how long a read may lag behind an acknowledged write. It is
	// zero for a system that promises linearizable reads.
	Staleness time.Duration
}

// A Plan says when to measure.
type Plan struct {
	WarmUp time.Duration
	// Window runs under load, and the measurement lasts as long as it does.
	Window func(context.Context) error
}

// For returns a window of a fixed length.
func For(length time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return Sleep(ctx, length) }
}

// Sleep waits for a while, or until ctx ends.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Run measures a workload. It fails if any call does, or the check afterwards.
func Run(ctx context.Context, target Target, workload Workload, plan Plan) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	job, err := workload.begin(ctx, target)
	if err != nil {
		return Result{}, fmt.Errorf("preparing: %w", err)
	}

	var (
		origin  = time.Now()
		calls   = make([][]call, workload.Callers)
		stop    atomic.Bool
		callers errgroup.Group
	)
	for caller := range workload.Callers {
		callers.Go(func() error {
			var mine []call
			defer func() { calls[caller] = mine }()
			for turn := 0; !stop.Load(); turn++ {
				start := time.Since(origin)
				if err := job.call(ctx, caller, nodeFor(caller, turn, workload.Callers, len(target.Conns))); err != nil {
					cancel(err)
					return context.Cause(ctx)
				}
				mine = append(mine, call{start: start, end: time.Since(origin)})
			}
			return nil
		})
	}

	observed, err := observe(ctx, target.PIDs, plan, origin)
	if err != nil {
		cancel(err)
	}
	// Calls in flight finish, so that the check knows the fate of every write.
	stop.Store(true)
	defer time.AfterFunc(drainLimit, func() { cancel(errors.New("calls hang after the measurement")) }).Stop()
	if err := callers.Wait(); err != nil || ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	if err := checkWithin(ctx, target.Staleness, job); err != nil {
		return Result{}, fmt.Errorf("reading back: %w", err)
	}
	return observed.result(calls)
}

// nodeFor spreads callers over the nodes. Too few callers take the nodes in
// turn, so that no figure depends on where a leader happens to be.
func nodeFor(caller, turn, callers, nodes int) int {
	if callers < nodes {
		return (caller + turn) % nodes
	}
	return caller % max(1, nodes)
}

func observe(ctx context.Context, pids []int, plan Plan, origin time.Time) (w window, err error) {
	if err := Sleep(ctx, plan.WarmUp); err != nil {
		return w, err
	}
	w.memory, err = proc.Peak(pids, func() error {
		servers, generator := proc.CPU(pids...), proc.CPU(os.Getpid())
		w.start = time.Since(origin)
		err := plan.Window(ctx)
		w.end = time.Since(origin)
		w.serverCPU, w.generatorCPU = proc.CPU(pids...)-servers, proc.CPU(os.Getpid())-generator
		return err
	})
	return w, err
}

func checkWithin(ctx context.Context, staleness time.Duration, job job) error {
	deadline := time.Now().Add(staleness)
	for {
		err := job.check(ctx)
		if err == nil || time.Now().After(deadline) || Sleep(ctx, 20*time.Millisecond) != nil {
			return err
		}
	}
}

// Each calls do for every number from first up to limit, from many goroutines,
// and stops at the first error.
func Each(ctx context.Context, first, limit, callers int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range callers {
		group.Go(func() error {
			for {
				i := first + int(taken.Add(1)) - 1
				if i >= limit {
					return nil
				}
				if err := do(ctx, i); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// A Span is what a window cost that had no callers.
type Span struct{ window }

// Observe runs a plan whose window does the work itself.
func Observe(ctx context.Context, target Target, plan Plan) (Span, error) {
	w, err := observe(ctx, target.PIDs, plan, time.Now())
	return Span{w}, err
}

// Length returns how long the work took.
func (s Span) Length() time.Duration { return s.end - s.start }

// Over returns the result of work on so many things.
func (s Span) Over(things int) Result {
	each := time.Duration(max(things, 1))
	return Result{Rate: float64(things) / s.Length().Seconds(), ServerCPU: s.serverCPU / each, GeneratorCPU: s.generatorCPU / each, Memory: s.memory, Calls: 1}
}
