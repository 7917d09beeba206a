package watch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec/allocs"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/tests/naive"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

var must = testkit.Must

type fixture struct {
	*Hub
	store   *store.Store
	t       *testing.T
	events  []kv.Event
	records naive.Records
	// muted updates are not published, like those that come in a snapshot.
	muted bool
}

func newFixture(t *testing.T) *fixture {
	disk, err := store.OpenBolt(filepath.Join(t.TempDir(), "store"), "store", 1<<20)
	must(t, err)
	must(t, store.Create(disk))
	s, err := store.Open(disk)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return &fixture{Hub: NewHub(s), store: s, t: t}
}

func (f *fixture) apply(u *kv.Update) {
	u.Revision = f.store.Revision() + 3
	u.Seal()
	outcome, err := f.store.Apply(u)
	must(f.t, err)
	after, swept := f.records.Apply(u)
	if outcome.Verdict == kv.Applied {
		f.records, f.events = after, append(f.events, u.Event(kv.Outcome{Swept: swept}))
	}
	if !f.muted {
		f.Publish(u, outcome)
	}
}

func (f *fixture) put(key string, valueBytes int) {
	old, _, err := f.store.Get(kv.Data.Key(key))
	must(f.t, err)
	f.apply(&kv.Update{Accesses: []kv.Access{
		{Key: kv.Data.Key(key), Read: old.Revision, Effect: kv.Put, Record: kv.Record{Value: make([]byte, valueBytes)}},
	}})
}

var keys = []string{"a", "a/", "a/1", "a/2", "ab", "b"}

func (f *fixture) step(random *rand.Rand) {
	key := keys[random.IntN(len(keys))]
	switch random.IntN(30) {
	case 0, 1:
		f.apply(&kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key(key).AsPrefix()}}})
	case 2:
		f.apply(&kv.Update{Accesses: []kv.Access{{Key: kv.Data.Key(key), Read: 1, Effect: kv.Delete}}}) // Void.
	case 3:
		f.muted = true
		f.put(key, 1)
		f.muted = false
		f.Skip(f.store.Revision())
	case 4, 5, 6:
		f.put(key, random.IntN(maxQueuedBytes*5/4))
	default:
		f.put(key, 1)
	}
}

// A follower records what one watcher returns.
type follower struct {
	*Watcher
	start, through kv.Revision
	got            []kv.Event
	polls          int
}

func (f *fixture) follow(random *rand.Rand) *follower {
	filter := Filter{Key: append(keys, "")[random.IntN(len(keys)+1)], Prefix: random.IntN(2) == 0}
	start := kv.Revision(random.IntN(int(f.store.Revision()) + 10))
	return &follower{Watcher: f.Watch(filter, start), start: start}
}

func (r *follower) poll(t *testing.T) {
	var events []kv.Event
	r.polls++
	through, err := r.Poll(func(offered []kv.Event) int {
		events = offered
		if r.polls%5 == 0 { // Memory is short.
			events = offered[:len(offered)/2]
			r.signal() // As a feed's timer would.
		}
		return len(events)
	})
	if err != nil || through < r.through || len(events) > 0 && events[0].Revision <= r.through {
		t.Errorf("after %d, got %d events through %d, %v", r.through, len(events), through, err)
	}
	r.got, r.through = append(r.got, events...), through
}

// drain polls for as long as the watcher asks for it.
func (r *follower) drain(t *testing.T) {
	for len(r.Wake()) > 0 {
		<-r.Wake()
		r.poll(t)
	}
}

func (f *fixture) check(r *follower) {
	var want []kv.Event
	for _, e := range f.events {
		e.Changes = slices.DeleteFunc(slices.Clone(e.Changes), func(c kv.Change) bool { return !r.filter.matches(c.Key) })
		if e.Revision > r.start && len(e.Changes) > 0 {
			want = append(want, e)
		}
	}
	r.drain(f.t)
	if !reflect.DeepEqual(r.got, want) {
		f.t.Fatalf("%+v after %d got %d events that differ from the %d applied", r.filter, r.start, len(r.got), len(want))
	}
	r.Close()
}

func TestWatchersAtAnyPaceGetExactlyTheHistory(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
			var followers []*follower
			for range 400 {
				f.step(random)
				if random.IntN(10) == 0 {
					followers = append(followers, f.follow(random))
				}
				if len(followers) > 12 {
					f.check(followers[0])
					followers = followers[1:]
				}
				for i, r := range followers {
					if random.IntN(1+i*i) == 0 {
						r.poll(t)
					}
					if r.queuedBytes > maxQueuedBytes {
						t.Fatalf("%d bytes are queued", r.queuedBytes)
					}
				}
			}
			for _, r := range followers {
				f.check(r)
			}
			if len(f.watchers)+len(f.lengths) > 0 || f.queuedBytes != 0 {
				t.Errorf("closed watchers left %v, %v and %d bytes", f.watchers, f.lengths, f.queuedBytes)
			}
		})
	}
}

func TestWatchersRunBesideThePublisher(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 0))
	var readers sync.WaitGroup
	var followers []*follower
	done := make(chan struct{})
	for range 8 {
		r := f.follow(random)
		followers = append(followers, r)
		readers.Go(func() {
			for {
				select {
				case <-r.Wake():
					r.poll(t)
				case <-done:
					return
				}
			}
		})
	}
	for range 1000 {
		f.step(random)
	}
	close(done)
	readers.Wait()
	for _, r := range followers {
		f.check(r)
	}
}

func TestOnlyAWatcherThatMissedSomethingNeedsOldHistory(t *testing.T) {
	f := newFixture(t)
	quiet, slow := &follower{Watcher: f.Watch(Filter{Key: "quiet"}, 0)}, f.Watch(Filter{Key: "busy"}, 0)
	quiet.drain(t)
	for range 5 {
		f.put("busy", maxQueuedBytes)
	}
	must(t, f.store.BeginFlush(store.Retention{}).Commit())
	f.put("quiet", maxQueuedBytes)
	f.check(quiet)
	if _, err := slow.Poll(nil); !errors.Is(err, store.ErrHistoryGone) {
		t.Errorf("the slow watcher got %v", err)
	}
}

func TestALargeSweepCostsLittleMoreForManyWatchers(t *testing.T) {
	const swept, groups = 100_000, 1000
	f := newFixture(t)
	var outcome kv.Outcome
	for i := range swept {
		outcome.Swept = append(outcome.Swept, kv.Data.Key(fmt.Sprintf("%03d/%02d", i/(swept/groups), i%(swept/groups))))
	}
	var watchers []*follower
	for group := range groups {
		f.Watch(Filter{Prefix: true}, 0)
		watchers = append(watchers, &follower{Watcher: f.Watch(Filter{Key: fmt.Sprintf("%03d/", group), Prefix: true}, 0)})
	}
	if took := allocs.Bytes(func() { f.Publish(&kv.Update{Revision: 1, Sweeps: kv.Sweeps{{Span: kv.Data.All()}}}, outcome) }); took > 1000*swept {
		t.Errorf("publishing took %d bytes for each key", took/swept)
	}
	for _, r := range watchers {
		r.drain(t)
		if len(r.got) != 1 || len(r.got[0].Changes) != swept/groups {
			t.Fatalf("%+v got %v", r.filter, r.got)
		}
	}
}
