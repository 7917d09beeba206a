package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/internal/command"
)

const (
	maxBenchCallers = 10_000
	// maxBenchPrefixBytes leaves room in a key for the random name and a number.
	maxBenchPrefixBytes = command.MaxKeyBytes - 26
	benchLine           = "%-8s  %10v  %12v  %10v  %10v\n"
)

var benchWorkloads = []string{"put", "get", "add", "lock"}

// A bench loads a cluster with one workload after another.
type bench struct {
	*remote
	client                   *client.Client
	workloads                []string
	prefix                   string
	callers, keys, valueSize int
	duration                 time.Duration

	value []byte
	// written is how many of the keys are known to exist.
	written uint64
}

func newBenchCommand() *cobra.Command {
	var b bench
	cmd := newRemote(&cobra.Command{
		Use:   "bench",
		Short: "Load a cluster, and print its rates and latencies",
		Long: `Load a cluster, and print its rates and latencies. This slows its other clients.

The workloads are put and get, over many keys; add, on one counter; and lock, which
acquires and releases one lock. All keys lie under a random prefix, which is deleted
at the end, and on Ctrl-C.`,
		Args: cobra.NoArgs,
	}, func(r *remote, c *client.Client, _ []string) error {
		b.remote, b.client = r, c
		if err := b.check(); err != nil {
			return err
		}
		return b.run()
	})
	cmd.Flags().StringSliceVar(&b.workloads, "workloads", benchWorkloads, "which to run, in order")
	duration.Var(cmd.Flags(), &b.duration, "duration", 3*time.Second, "how long to run each")
	numberVar(cmd, &b.callers, "callers", 64, "how many calls to keep in flight")
	numberVar(cmd, &b.keys, "keys", 10_000, "how many keys put and get use")
	numberVar(cmd, &b.valueSize, "value-size", 256, "bytes in each value")
	cmd.Flags().StringVar(&b.prefix, "prefix", "latchkey-bench/", "what the random prefix begins with")
	return cmd
}

func (b *bench) check() error {
	for _, name := range b.workloads {
		if !slices.Contains(benchWorkloads, name) {
			return usageError("--workloads has %q; choose from %s", name, strings.Join(benchWorkloads, ", "))
		}
	}
	switch {
	case len(b.workloads) == 0:
		return usageError("--workloads is empty; choose from %s", strings.Join(benchWorkloads, ", "))
	case len(b.prefix) > maxBenchPrefixBytes || !utf8.ValidString(b.prefix):
		return usageError("--prefix is %.64q; give at most %d bytes of UTF-8", b.prefix, maxBenchPrefixBytes)
	case b.callers < 1 || b.callers > maxBenchCallers:
		return usageError("--callers is %d; give from 1 to %d", b.callers, maxBenchCallers)
	case b.keys < 1:
		return usageError("--keys is %d; give at least 1", b.keys)
	case b.valueSize < 0 || b.valueSize > command.MaxValueBytes:
		return usageError("--value-size is %d; give from 0 to %d", b.valueSize, command.MaxValueBytes)
	case b.duration <= 0:
		return usageError("--duration is %v; give a positive duration, such as 3s", b.duration)
	}
	return nil
}

func (b *bench) run() (err error) {
	b.prefix += rand.Text()[:12] + "/"
	b.value = bytes.Repeat([]byte{'v'}, b.valueSize)
	// A cluster that is down, or a token that may not write, shows here.
	if _, err := b.client.DeletePrefix(b.Context(), b.prefix); err != nil {
		return err
	}
	defer func() {
		if _, failed := b.client.DeletePrefix(context.WithoutCancel(b.Context()), b.prefix); failed != nil {
			err = errors.Join(err, fmt.Errorf("%w\nTo clean up, run 'latchkey delete --prefix' on %q", failed, b.prefix))
		}
	}()
	if !b.json {
		fmt.Fprintf(b.OutOrStdout(), benchLine, "WORKLOAD", "OPERATIONS", "PER SECOND", "P50", "P99")
	}
	for _, name := range b.workloads {
		if err := b.measure(name); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measure(workload string) error {
	if workload == "get" && b.written == 0 {
		if _, _, err := b.load("put"); err != nil {
			return err
		}
	}
	latencies, took, err := b.load(workload)
	if err != nil {
		return err
	}
	count, p50, p99 := latencies.count(), latencies.quantile(0.5), latencies.quantile(0.99)
	rate := float64(count) / took.Seconds()
	return b.print(struct {
		Workload   string  `json:"workload"`
		Operations uint64  `json:"operations"`
		PerSecond  float64 `json:"per_second"`
		P50        float64 `json:"p50"`
		P99        float64 `json:"p99"`
	}{workload, count, rate, p50.Seconds(), p99.Seconds()}, benchLine, workload, count, int(rate), p50, p99)
}

// load has all callers repeat a workload's operation until its time is over. Calls
// in flight always finish, so that none lands after the cleaning up.
func (b *bench) load(workload string) (*histogram, time.Duration, error) {
	going, fail := context.WithCancelCause(b.Context())
	defer fail(nil)
	calls := context.WithoutCancel(going)
	var latencies histogram
	var issued atomic.Uint64
	var callers sync.WaitGroup
	began := time.Now()
	for range b.callers {
		callers.Go(func() {
			for now, more := time.Now(), true; more; more = going.Err() == nil && now.Sub(began) < b.duration {
				if err := b.operate(calls, workload, issued.Add(1)-1); err != nil {
					fail(err)
				}
				took := time.Since(now)
				latencies.add(took)
				now = now.Add(took)
			}
		})
	}
	bar := newProgress(b.Command, workload, b.duration.Milliseconds())
	defer bar.Close()
	for time.Since(began) < b.duration && going.Err() == nil {
		_ = bar.Set64(time.Since(began).Milliseconds()) // It is only for show.
		time.Sleep(min(100*time.Millisecond, b.duration-time.Since(began)))
	}
	callers.Wait()
	if workload == "put" {
		b.written = max(b.written, min(issued.Load(), uint64(b.keys)))
	}
	return &latencies, time.Since(began), context.Cause(going)
}

// operate runs a workload's nth operation.
func (b *bench) operate(ctx context.Context, workload string, n uint64) (err error) {
	switch workload {
	case "put":
		_, err = b.client.Put(ctx, b.key(n%uint64(b.keys)), b.value)
	case "get":
		var item client.Item
		item, err = b.client.Get(ctx, b.key(n%b.written))
		if err == nil && !bytes.Equal(item.Value, b.value) {
			err = fmt.Errorf("%q does not hold what was written to it", item.Key)
		}
	case "add":
		_, err = b.client.Add(ctx, b.prefix+"counter", 1)
	case "lock":
		var lock *client.Lock
		lock, err = b.client.Lock(ctx, b.prefix+"lock", client.MaxWait(time.Minute))
		if err == nil {
			err = lock.Unlock(ctx)
		}
	}
	return err
}

// key scatters consecutive numbers over the key space, as real keys are.
func (b *bench) key(n uint64) string { return b.prefix + strconv.FormatUint(n*0x9e3779b97f4a7c15, 36) }
