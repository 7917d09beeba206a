//go:build linux

package faulttest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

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
	for i, sum := range slices.Sorted(slices.Values(c.sums.entries)) {
		if sum != int64(i+1) {
			l.t.Fatalf("increment %d of %d was answered %d", i+1, len(c.sums.entries), sum)
		}
	}
	item, err := l.connect(l.Nodes...).Get(l.t.Context(), "counter")
	must(l.t, err)
	if string(item.Value) != strconv.Itoa(len(c.sums.entries)) {
		l.t.Errorf("the counter is %s after %d increments", item.Value, len(c.sums.entries))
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
	want := slices.SortedFunc(slices.Values(w.applied.entries), func(a, b update) int { return cmp.Compare(a.revision, b.revision) })
	for i, journal := range w.seen {
		eventually(l.t, func() error {
			seen := journal.snapshot()
			for j, u := range seen {
				if j >= len(want) || u != want[j] {
					l.t.Fatalf("watcher %d saw %v as update %d, where the history goes on with %v", i, u, j, want[j:min(j+3, len(want))])
				}
			}
			if len(seen) < len(want) {
				return fmt.Errorf("watcher %d has seen %d of %d updates", i, len(seen), len(want))
			}
			return nil
		})
	}
}
