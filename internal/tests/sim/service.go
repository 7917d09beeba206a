package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// serviceLimit is how long a healthy majority may take to be rid of a slow member.
const serviceLimit = 10 * time.Second

// awaitService requires a healthy majority to form a lasting view, whatever the other
// machines do, and to serve nearly as well as it would without them.
func (w *world) awaitService(healthy []*machine) {
	// A disk is not healthy until it has finished what it began while it was slow.
	for _, m := range healthy {
		w.runFor(max(m.disk.slowUntil-w.now, 0))
	}
	w.oracle.lastElection = w.now
	if !w.runUntil(recoveryLimit, w.settled) {
		w.failf("progress: a fully linked majority has no lasting view%s", w.reasons())
	}
	w.awaitQuickWrites(healthy)
	w.awaitExpiry(healthy)
}

// quickWrite is how long a write may take that no fault holds up. It allows for the
// messages of any strategy, and for a member that is just quick enough to stay.
func (w *world) quickWrite() time.Duration {
	quick := 50*time.Millisecond + time.Duration(8+len(w.machines))*w.latency + 4*w.diskLatency
	if w.shortHistory { // The flushes are so small that every node's backlog is often full.
		quick += flushFactor * w.diskLatency
	}
	return quick
}

// awaitQuickWrites requires a run of quick writes through the healthy members. A faulty
// node may spoil a few first, as it leaves the view or tries to return.
func (w *world) awaitQuickWrites(healthy []*machine) {
	const run = 8
	var took time.Duration
	for quick, end := 0, w.now+serviceLimit; quick < run; quick++ {
		if w.now > end {
			w.failf("progress: a healthy majority's writes stay slow: one took %v, and %v would do%s", took, w.quickWrite(), w.reasons())
		}
		if last, ok := w.timeWrite(healthy, put(fmt.Sprint("probe/", w.unique()), "")); !ok || last > w.quickWrite() {
			quick, took = -1, last
		}
	}
}

// timeWrite makes one attempt, on a healthy member if there is one.
func (w *world) timeWrite(healthy []*machine, c command.Command) (took time.Duration, ok bool) {
	members := slices.DeleteFunc(slices.Clone(healthy), func(m *machine) bool { return m.process.view == nil })
	if len(members) == 0 {
		members = healthy
	}
	began, answered := w.now, false
	w.attempt(pick(w.rand, members...).process, command.Write{Command: c}, serviceLimit, func(_ command.Answer, err error) {
		took, ok, answered = w.now-began, err == nil, true
	})
	w.runUntil(2*serviceLimit, func() bool { return answered })
	return took, ok
}

// awaitExpiry requires a TTL to end, and not much late.
func (w *world) awaitExpiry(healthy []*machine) {
	const key, lateness = "probe/ttl", 3 * time.Second
	write := put(key, "")
	write.TTL = command.MinTTL
	w.timeWrite(healthy, write)
	byApplied := func(a, b *machine) int { return cmp.Compare(a.process.applied, b.process.applied) }
	ended := func() bool {
		r, _, err := slices.MaxFunc(healthy, byApplied).process.store.Get(kv.Data.Key(key))
		w.must(err)
		return !r.Exists()
	}
	if !w.runUntil(write.TTL+lateness, ended) {
		w.failf("TTLs: a key has outlived its %v by %v, while a healthy majority serves%s", write.TTL, lateness, w.reasons())
	}
}
