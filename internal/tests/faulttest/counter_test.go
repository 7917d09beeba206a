//go:build linux

package faulttest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
)

// connect returns a Go client that tries the nodes in this order.
func (c *cluster) connect(nodes ...*node) *client.Client {
	c.t.Helper()
	var config client.Config
	for _, n := range nodes {
		config.Endpoints = append(config.Endpoints, n.URL())
	}
	cl, err := client.New(config)
	must(c.t, err)
	c.t.Cleanup(func() { _ = cl.Close() })
	return cl
}

// counter increments one key through Go clients, each of which begins at a node of
// its own. No call may fail, and each must count exactly once.
type counter struct{ sums journal[int64] }

func (c *counter) start(l *load) {
	for i := range l.targets {
		cl := l.connect(l.from(i)...)
		l.work("add", pace, func() bool {
			sum, err := cl.Add(l.t.Context(), "counter", 1)
			if err != nil {
				l.t.Errorf("a client's call failed: %v", err)
				return false
			}
			c.sums.add(sum)
			return true
		})
	}
}

func (c *counter) check(l *load) {
	item, err := l.connect(l.Nodes...).Get(l.t.Context(), "counter")
	must(l.t, err)
	must(l.t, checkIncrements(c.sums.entries, string(item.Value)))
}

// checkIncrements judges a counter by what each acknowledged increment made of
// it, and by its final value.
func checkIncrements(sums []int64, final string) error {
	for i, sum := range slices.Sorted(slices.Values(sums)) {
		if sum != int64(i+1) {
			return fmt.Errorf("%w: increment %d of %d gave %d", errMiscounted, i+1, len(sums), sum)
		}
	}
	if final != strconv.Itoa(len(sums)) {
		return fmt.Errorf("%w: the counter is %q after %d increments", errMiscounted, final, len(sums))
	}
	return nil
}

func TestVerdictOnIncrements(t *testing.T) {
	for name, test := range map[string]struct {
		sums  []int64
		final string
		want  error
	}{
		"answers out of order":           {[]int64{2, 1, 3}, "3", nil},
		"two increments of one value":    {[]int64{1, 2, 2}, "2", errMiscounted},
		"one repeated, and another lost": {[]int64{1, 3, 3}, "3", errMiscounted},
		"the last one lost":              {[]int64{1, 2, 3}, "2", errMiscounted},
		"a refused one applied":          {[]int64{1, 2}, "3", errMiscounted},
	} {
		wantVerdict(t, name, checkIncrements(test.sums, test.final), test.want)
	}
}

// watchers follow a prefix from every node, while writers put values there and
// learn their revisions. Each watcher must see exactly those updates, in order.
type watchers struct {
	written atomic.Int64
	applied journal[update]
	seen    []*journal[update]
}

type update struct {
	revision   client.Revision
	key, value string
}

func (w *watchers) start(l *load) {
	from := client.Revision(l.put(l.targets[0], "unwatched", "").revision())
	var followers sync.WaitGroup
	l.t.Cleanup(followers.Wait)

	for i := range l.targets {
		cl, seen := l.connect(l.from(i)...), new(journal[update])
		w.seen = append(w.seen, seen)
		followers.Go(func() {
			for event, err := range cl.WatchPrefix(l.t.Context(), "watched/", client.After(from)) {
				if err != nil && l.t.Context().Err() == nil {
					l.t.Errorf("a watch failed: %v", err)
				}
				for _, change := range event.Changes {
					seen.add(update{event.Revision, change.Key, string(change.Value)})
				}
			}
		})
		l.work("watched write", 2*pace, func() bool { return w.write(l, cl) })
	}
}

func (w *watchers) write(l *load, cl *client.Client) bool {
	count := w.written.Add(1)
	key, value := fmt.Sprint("watched/", count%8), fmt.Sprint(count)
	revision, err := cl.Put(l.t.Context(), key, []byte(value))
	if err != nil {
		l.t.Errorf("a client's call failed: %v", err)
		return false
	}
	w.applied.add(update{revision, key, value})
	return true
}

func (w *watchers) check(l *load) {
	for i, seen := range w.seen {
		eventually(l.t, func() error {
			err := checkWatched(seen.snapshot(), w.applied.entries)
			if err == nil {
				return nil
			}
			if !errors.Is(err, errBehind) {
				l.t.Fatalf("watcher %d: %v", i, err)
			}
			return fmt.Errorf("watcher %d: %w", i, err)
		})
	}
}

// checkWatched compares what a watcher saw with the acknowledged updates, which
// may be in any order. Only errBehind can mend with time.
func checkWatched(seen, applied []update) error {
	want := slices.SortedFunc(slices.Values(applied), func(a, b update) int { return cmp.Compare(a.revision, b.revision) })
	for i, u := range seen {
		if i >= len(want) || u != want[i] {
			return fmt.Errorf("%w: it saw %v as update %d, in place of %v", errWrongHistory, u, i, want[i:min(i+3, len(want))])
		}
	}
	if len(seen) < len(want) {
		return fmt.Errorf("%w: it has seen %d of %d updates", errBehind, len(seen), len(want))
	}
	return nil
}

func TestVerdictOnWatchers(t *testing.T) {
	a, b, c := update{32, "x", "a"}, update{65, "y", "b"}, update{96, "x", "c"}
	for name, test := range map[string]struct {
		seen []update
		want error
	}{
		"the applied history":      {[]update{a, b, c}, nil},
		"all but its end":          {[]update{a, b}, errBehind},
		"a gap":                    {[]update{a, c}, errWrongHistory},
		"a repeat":                 {[]update{a, b, b, c}, errWrongHistory},
		"another order":            {[]update{b, a, c}, errWrongHistory},
		"another value":            {[]update{a, b, {96, "x", "d"}}, errWrongHistory},
		"an unacknowledged update": {[]update{a, b, c, {128, "x", "d"}}, errWrongHistory},
	} {
		wantVerdict(t, name, checkWatched(test.seen, []update{c, a, b}), test.want)
	}
}
