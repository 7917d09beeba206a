package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
)

// A Workload is what some callers do, each as soon as its last call has ended.
type Workload struct {
	Callers int
	begin   func(context.Context, Target) (job, error)
}

// A job is one run of a workload.
type job struct {
	call  func(ctx context.Context, caller, node int) error
	check func(context.Context) error // Runs once all calls have ended.
}

func nothingToCheck(context.Context) error { return nil }

// Put overwrites random keys of a dataset. Callers share no key unless there
// are too few to go round, so a dataset of one key makes a hot key.
func Put(data Dataset, callers int) Workload {
	return put(data, callers, func(caller, _ int) int {
		if data.Keys < callers {
			return caller % data.Keys
		}
		return rand.IntN(data.Keys/callers)*callers + caller
	})
}

// PutAtHome writes keys that are only ever written through one node: one for
// each caller and node, whatever the dataset's size.
func PutAtHome(data Dataset, callers int) Workload {
	return put(data, callers, func(caller, node int) int { return node*callers + caller })
}

// put relies on pick giving each caller either keys of its own or always the
// same key. Then a key written last by some callers holds one of those writes.
func put(data Dataset, callers int, pick func(caller, node int) int) Workload {
	type write struct {
		key   int
		stamp uint64
		value []byte // Nil until the caller has written.
	}
	return Workload{Callers: callers, begin: func(_ context.Context, target Target) (job, error) {
		last := make([]write, callers)
		return job{
			call: func(ctx context.Context, caller, node int) error {
				w := &last[caller]
				w.key, w.stamp = pick(caller, node), rand.Uint64()
				w.value = data.Value(w.value, w.key, w.stamp)
				return target.Conns[node].Put(ctx, data.Key(w.key), w.value)
			},
			check: func(ctx context.Context) error {
				return Each(ctx, 0, callers, min(callers, 16), func(ctx context.Context, caller int) error {
					key := last[caller].key
					if last[caller].value == nil {
						return nil
					}
					stamp, err := data.read(ctx, target.Conns[(caller+1)%len(target.Conns)], key)
					wrote := func(w write) bool { return w.value != nil && w.key == key && w.stamp == stamp }
					if err == nil && !slices.ContainsFunc(last, wrote) {
						return fmt.Errorf("%s lost an acknowledged write", data.Key(key))
					}
					return err
				})
			},
		}, nil
	}}
}

// Get reads random keys of a preloaded dataset, and checks every value.
func Get(data Dataset, callers int) Workload {
	return Workload{Callers: callers, begin: func(_ context.Context, target Target) (job, error) {
		return job{check: nothingToCheck, call: func(ctx context.Context, _, node int) error {
			_, err := data.read(ctx, target.Conns[node], rand.IntN(data.Keys))
			return err
		}}, nil
	}}
}

// Count increments one counter, which must end at the number of calls.
func Count(callers int) Workload {
	return Workload{Callers: callers, begin: func(ctx context.Context, target Target) (job, error) {
		const key = "counter"
		var acknowledged atomic.Int64
		return job{
			call: func(ctx context.Context, _, node int) error {
				defer acknowledged.Add(1)
				return target.Conns[node].Increment(ctx, key)
			},
			check: func(ctx context.Context) error {
				value, err := target.Conns[0].Get(ctx, key)
				if want := strconv.FormatInt(acknowledged.Load(), 10); err == nil && string(value) != want {
					return fmt.Errorf("the counter is %q after %s increments", value, want)
				}
				return err
			},
		}, target.Conns[0].Put(ctx, key, []byte("0"))
	}}
}

// Lock acquires and releases one lock. Each holder's fencing token must be
// higher than that of the holder before it.
func Lock(callers int) Workload {
	return Workload{Callers: callers, begin: func(_ context.Context, target Target) (job, error) {
		// A failed run may have left its lock held.
		name := "lock-" + strconv.FormatUint(rand.Uint64(), 36)
		var latest atomic.Uint64
		return job{check: nothingToCheck, call: func(ctx context.Context, _, node int) error {
			var token, before uint64
			err := target.Conns[node].WithLock(ctx, name, func(t uint64) { token, before = t, latest.Swap(t) })
			if err == nil && token <= before {
				return fmt.Errorf("token %d held the lock after token %d", token, before)
			}
			return err
		}}, nil
	}}
}

// A Call is one call by one caller to one node. A Check runs once all have ended.
type (
	Call  = func(ctx context.Context, caller, node int) error
	Check = func(context.Context) error
)

// Custom is a workload that begin prepares for each run. Its context ends with the run, and its
// Check may be nil.
func Custom(callers int, begin func(context.Context, Target) (Call, Check, error)) Workload {
	return Workload{Callers: callers, begin: func(ctx context.Context, target Target) (job, error) {
		call, check, err := begin(ctx, target)
		if check == nil {
			check = nothingToCheck
		}
		return job{call, check}, err
	}}
}

// Repeat calls a function that has nothing to read back.
func Repeat(callers int, do func(context.Context) error) Workload {
	return Workload{Callers: callers, begin: func(context.Context, Target) (job, error) {
		return job{check: nothingToCheck, call: func(ctx context.Context, _, _ int) error { return do(ctx) }}, nil
	}}
}
