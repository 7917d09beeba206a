package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
	"github.com/latchkey-kv/latchkey/store"
)

// useBank makes two transfers at once, in any order of keys, and checks the sum.
func (w *world) useBank(done func()) {
	const prefix = "account/"
	left := 2
	audit := func(command.Answer) {
		left--
		if left > 0 {
			return
		}
		w.read(replica.Everything, func(records kv.Content) {
			sum := 0
			for _, r := range records.Range(kv.Data.Key(prefix).AsPrefix()) {
				sum += number(r.Value)
			}
			if sum != 0 {
				w.failf("transactions: the accounts add up to %d", sum)
			}
		}, func(bool) { done() })
	}
	for range left {
		amount := w.rand.Int64N(100)
		add := func(by int64) command.Op {
			return command.Op{Kind: command.Add, Key: fmt.Sprint(prefix, w.rand.IntN(3)), By: by}
		}
		w.write(command.Write{Command: &command.Txn{Then: []command.Op{add(amount), add(-amount)}}}, audit)
	}
}

const ttlPrefix = "ttl/"

// useTTL writes keys that nothing but their TTLs deletes.
func (w *world) useTTL(done func()) {
	write := put(fmt.Sprint(ttlPrefix, w.rand.IntN(4)), "")
	write.TTL = command.MinTTL + w.upTo(800*time.Millisecond)
	w.write(command.Write{Command: write}, func(command.Answer) { done() })
}

func (w *world) checkExpiries(f fact) {
	for _, a := range f.Effective(f.Outcome).Accesses {
		if a.Effect != kv.Delete || !a.Key.HasPrefix(kv.Data.Key(ttlPrefix)) {
			continue
		}
		w.paths[pathExpiry]++
		last := w.oracle.history[w.oracle.next[a.Read]-1]
		if ttl := last.Effective(last.Outcome).Accesses[0].Record.TTL; w.now-last.at < shortest(ttl) {
			w.failf("TTLs: %q ends after %v of its %v", a.Key.Name(), w.now-last.at, ttl)
		}
	}
}

// checkTimers holds the clock of a node outside a view to the true time. Nothing
// would show that it runs ahead until that node was a member again.
func (w *world) checkTimers(p *process) {
	left, running := p.store.NextExpiry(kv.KeyTimer)
	if p.view != nil || !running {
		return
	}
	timer := p.store.Expired(kv.KeyTimer, -command.MaxTTL, 1)[0]
	record, _, err := p.store.Get(timer.Key)
	w.must(err)
	if age := w.now - w.oracle.history[w.oracle.next[timer.TimedAt]-1].at; age < shortest(record.TTL-left) {
		w.failf("TTLs: n%d has charged %q with %v after %v", p.id, timer.Key.Name(), record.TTL-left, age)
	}
}

// A watcher follows all keys, on one node after another.
type watcher struct {
	node    *process
	watcher *watch.Watcher
	after   kv.Revision
}

func (wt *watcher) step(w *world) func(done func()) {
	return func(done func()) {
		defer done()
		if wt.node == nil || !wt.node.alive() || w.oneIn(10) {
			if wt.node != nil {
				wt.watcher.Close()
			}
			wt.node = w.someNode()
			if wt.node == nil {
				return
			}
			wt.watcher = wt.node.hub.Watch("", kv.Data.All(), wt.after, func() {})
		}
		var events []kv.Event
		feed := watch.NewFeed(func(e kv.Event) ([]byte, error) {
			events = append(events, e)
			return nil, nil
		}, new(budget.Pool))
		if !w.oneIn(4) { // Else the hub lags.
			wt.node.hub.Round()
		}
		through, err := wt.watcher.Step(feed, kv.Present, nil)
		if errors.Is(err, store.ErrHistoryGone) {
			w.paths[pathWatchGone]++
			wt.watcher.Close()
			wt.node, wt.after = nil, wt.node.applied
			return
		}
		w.must(err)
		var want []kv.Event
		for _, f := range w.oracle.history[w.oracle.next[wt.after]:w.oracle.next[through]] {
			if e := f.Event(f.Outcome); len(e.Changes) > 0 {
				want = append(want, e)
			}
		}
		if !slices.EqualFunc(events, want, sameEvent) {
			w.failf("watches: from %d to %d n%d shows %d events that differ from the %d applied", wt.after, through, wt.node.id, len(events), len(want))
		}
		wt.after = through
	}
}

func sameEvent(a, b kv.Event) bool {
	return a.Revision == b.Revision && slices.EqualFunc(a.Changes, b.Changes, func(a, b kv.Change) bool {
		return a.Key == b.Key && a.Deleted == b.Deleted && string(a.Value) == string(b.Value)
	})
}

var ballast = strings.Repeat("#", 17<<10)

// fillHistory pushes the rest of a short history out.
func (w *world) fillHistory(done func()) {
	w.write(command.Write{Command: put("ballast", ballast)}, func(command.Answer) { w.after(w.upTo(300*time.Millisecond), done) })
}

// changeRoster is an operator who adds and removes nodes at random.
func (w *world) changeRoster(done func()) {
	p, subject := w.someNode(), pick(w.rand, w.machines...)
	if p == nil || p.view == nil || w.era != havocEra {
		done()
		return
	}
	_, held := p.view.Roster.Holder(subject.id)
	// A node that was removed comes back only with an empty directory.
	if s := subject.process; !held && s != nil && s.replica.Report().Removed {
		w.wipe(subject, subject)
	}
	change := cluster.Change{ID: subject.id, Remove: held}
	w.tell("operator asks n%d for %+v", p.id, change)
	p.unanswered++
	p.input(func() {
		p.replica.ChangeRoster(change, func(err error) {
			p.unanswered--
			if err == nil {
				w.paths[map[bool]Path{true: pathRemoved, false: pathAdded}[change.Remove]]++
			}
		})
	})
	w.after(w.upTo(time.Second), done)
}
