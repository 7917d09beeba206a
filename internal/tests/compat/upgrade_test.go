package compat

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// firstRelease speaks peer protocol 1, and stores format 1.
const firstRelease = "11ef806"

// buildBoth returns the programs of a release and of this tree.
func buildBoth(t testing.TB, commit string) (released, present string) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests of real processes")
	}
	dir := t.TempDir()
	archive, source := filepath.Join(dir, "source.tar"), t.TempDir()
	if out, err := exec.Command("git", "-C", "../../..", "archive", "-o", archive, commit).CombinedOutput(); err != nil {
		t.Skipf("this test needs git, and a clone that has commit %s: %v: %s", commit, err, out)
	}
	run(t, "tar", "-xf", archive, "-C", source)
	released, present = filepath.Join(dir, "released"), filepath.Join(dir, "present")
	run(t, "go", "-C", source, "build", "-o", released, "./cmd/latchkey")
	run(t, "go", "build", "-o", present, "../../../cmd/latchkey")
	return released, present
}

// A tally is a load of increments, none of which may fail.
type tally struct {
	stop    chan struct{}
	workers sync.WaitGroup

	mu sync.Mutex
	// acknowledged has the time of each increment's answer.
	acknowledged []time.Time
	err          error
}

func startTally(t testing.TB, endpoints []string) *tally {
	y := &tally{stop: make(chan struct{})}
	for i := range endpoints {
		c, err := client.New(client.Config{Endpoints: slices.Concat(endpoints[i:], endpoints[:i]), Timeout: time.Minute})
		must(t, err)
		y.workers.Go(func() {
			defer c.Close()
			for y.increment(t.Context(), c) {
				select {
				case <-y.stop:
					return
				case <-time.After(2 * time.Millisecond):
				}
			}
		})
	}
	t.Cleanup(y.workers.Wait)
	return y
}

func (y *tally) increment(ctx context.Context, c *client.Client) bool {
	_, err := c.Add(ctx, "counter", 1)
	y.mu.Lock()
	defer y.mu.Unlock()
	if err == nil {
		y.acknowledged = append(y.acknowledged, time.Now())
	}
	y.err = errors.Join(y.err, err)
	return err == nil
}

// await waits for an increment to be acknowledged after a time.
func (y *tally) await(ctx context.Context, after time.Time) error {
	return localcluster.Poll(ctx, nil, func() error {
		y.mu.Lock()
		defer y.mu.Unlock()
		if n := len(y.acknowledged); n == 0 || !y.acknowledged[n-1].After(after) {
			return fmt.Errorf("no increment is acknowledged (%w)", y.err)
		}
		return nil
	})
}

// pauses ends the load, and returns the times between answers, longest first.
func (y *tally) pauses() (gaps []time.Duration) {
	close(y.stop)
	y.workers.Wait()
	for i, at := range y.acknowledged[1:] {
		gaps = append(gaps, at.Sub(y.acknowledged[i]))
	}
	slices.Sort(gaps)
	slices.Reverse(gaps)
	return gaps
}

// upgrade follows the manual's steps on three nodes of the first release that hold so
// many keys, under load, and checks that nothing is lost. It returns the load's pauses.
func upgrade(t testing.TB, keys int, between time.Duration) []time.Duration {
	released, present := buildBoth(t, firstRelease)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cluster, err := localcluster.Start(ctx, localcluster.Config{Binary: released, Dir: t.TempDir(), Size: 3})
	must(t, err)
	defer cluster.Close()
	first := cluster.Node(1).URL()
	for from := 0; from < keys; from += 100 {
		var puts []string
		for i := from; i < from+100; i++ {
			puts = append(puts, fmt.Sprintf(`{"op":"put","key":"key/%d","value":"%0100d"}`, i, i))
		}
		send(t, "POST", first+"/v1/txn", `{"then":[`+strings.Join(puts, ",")+`]}`, "")
	}
	grant := send(t, "POST", first+"/v1/locks/held?ttl=1h&owner=before", "", "")
	added := send(t, "POST", first+"/v1/kv/once?add=1", "", "only once")

	load := startTally(t, cluster.Endpoints())
	cluster.Config.Binary = present
	for _, n := range cluster.Nodes {
		must(t, load.await(ctx, time.Now().Add(between)))
		must(t, n.Stop())
		must(t, n.Start())
		must(t, localcluster.Poll(ctx, cluster.Nodes, func() error {
			s, err := n.Status(ctx)
			if err == nil && n.ID == 1 && (s.Ready || !strings.Contains(fmt.Sprint(s.Problems), "upgrade it")) {
				return fmt.Errorf("the first upgraded node does not say what it waits for: %+v", s)
			}
			return err
		}))
	}
	_, err = localcluster.WaitView(ctx, cluster.Nodes...)
	must(t, err)
	must(t, load.await(ctx, time.Now().Add(between)))
	pauses := load.pauses()
	must(t, load.err)

	expect(t, "the repeat of a write from before", send(t, "POST", first+"/v1/kv/once?add=1", "", "only once"), added)
	if lock := send(t, "GET", first+"/v1/locks/held", "", ""); !strings.Contains(lock, tokenIn(grant)) {
		t.Errorf("the lock that was granted as %s is now %s", grant, lock)
	}
	c := connect(t, first)
	last, err := c.Put(ctx, "last", nil)
	must(t, err)
	var digests []string
	for _, n := range cluster.Nodes {
		expect(t, "the counter", send(t, "GET", n.URL()+"/v1/kv/counter", "", ""), strconv.Itoa(len(load.acknowledged)))
		digest, err := n.Digest(ctx, uint64(last))
		must(t, err)
		digests = append(digests, digest)
	}
	expect(t, "the number of different digests", len(slices.Compact(digests)), 1)
	status, err := c.Status(ctx)
	must(t, err)
	expect(t, "the number of keys", status.Keys, int64(keys+3))
	return pauses
}

// tokenIn returns the field "token" of a JSON object, as it is written there.
func tokenIn(object string) string {
	_, rest, _ := strings.Cut(object, `"token":`)
	return `"token":` + rest[:strings.IndexAny(rest, ",}")]
}

func TestARollingUpgradeLosesNothing(t *testing.T) {
	upgrade(t, 1000, 100*time.Millisecond)
}

func BenchmarkRollingUpgrade(b *testing.B) {
	for b.Loop() {
		pauses := upgrade(b, 100_000, 10*time.Second)
		b.ReportMetric(pauses[0].Seconds()*1000, "ms-longest-pause")
		b.ReportMetric(pauses[1].Seconds()*1000, "ms-next-longest")
	}
}
