package watch

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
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
		f.put(key, random.IntN(pageBytes*5/4))
	default:
		f.put(key, 1)
	}
}

// A follower records what one watcher sends.
type follower struct {
	*Watcher
	t              *testing.T
	span           kv.Span
	due            Bell
	feed           *Feed
	memory         budget.Pool
	start, through kv.Revision
	got            [][]byte
	steps          int
}

func (f *fixture) watch(span kv.Span, start kv.Revision) *follower {
	r := &follower{t: f.t, span: span, start: start, due: NewBell(), memory: budget.Pool{Size: 1 << 30}}
	r.Watcher = f.Watch("", span, start, r.due.Ring)
	r.feed = NewFeed(func(e kv.Event) ([]byte, error) { return fingerprint(e), nil }, &r.memory)
	return r
}

// fingerprint is a frame of about the event's size.
func fingerprint(e kv.Event) []byte {
	frame := binary.BigEndian.AppendUint64(nil, uint64(e.Revision))
	for _, c := range e.Changes {
		frame = append(fmt.Appendf(frame, "%q %v ", c.Key, c.Deleted), c.Value...)
	}
	return frame
}

func (f *fixture) follow(random *rand.Rand) *follower {
	key := func() kv.Key { return kv.Data.Key(append(keys, "")[random.IntN(len(keys)+1)]) }
	a, b := key(), key()
	span := []kv.Span{a.Only(), a.AsPrefix(), {From: min(a, b), To: max(a, b).Next()}}[random.IntN(3)]
	return f.watch(span, kv.Revision(random.IntN(int(f.store.Revision())+10)))
}

func (r *follower) step() {
	limit, crowd := kv.Present, r.memory.Loan("")
	switch r.steps++; r.steps % 7 {
	case 3:
		crowd.Hold(r.memory.Size)
		defer r.due.Ring() // As the watcher's timer would.
	case 5:
		limit = max(r.start, r.through) + 10
		defer r.due.Ring()
	}
	through, err := r.Step(r.feed, limit, func(frames [][]byte) error {
		for _, frame := range frames {
			if revision := kv.Revision(binary.BigEndian.Uint64(frame)); revision <= r.through || revision > limit {
				r.t.Errorf("after %d and with the limit %d, got %d", r.through, limit, revision)
			}
		}
		r.got = append(r.got, frames...)
		return nil
	})
	crowd.Repay()
	if err != nil || through < r.through || r.memory.Used() != 0 {
		r.t.Errorf("after %d, came through %d with %d bytes still charged, %v", r.through, through, r.memory.Used(), err)
	}
	r.through = through
}

// drain steps for as long as the watcher asks for it.
func (r *follower) drain() {
	for r.hub.Round() || len(r.due) > 0 {
		if len(r.due) > 0 {
			<-r.due
			r.step()
		}
	}
}

func (f *fixture) check(r *follower) {
	var want [][]byte
	for _, e := range f.events {
		e.Changes = slices.DeleteFunc(slices.Clone(e.Changes), func(c kv.Change) bool { return !r.span.Has(kv.Data.Key(c.Key)) })
		if e.Revision > r.start && len(e.Changes) > 0 {
			want = append(want, fingerprint(e))
		}
	}
	r.drain()
	if !reflect.DeepEqual(r.got, want) {
		f.t.Fatalf("%q after %d got %d events that differ from the %d applied", r.span, r.start, len(r.got), len(want))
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
						r.step()
					}
				}
				if random.IntN(2) == 0 {
					f.Round()
				}
			}
			for _, r := range followers {
				f.check(r)
			}
			if len(f.groups)+f.spans.Len() > 0 || f.inbox.watched {
				t.Errorf("closed watchers left %v and %d spans", f.groups, f.spans.Len())
			}
		})
	}
}

func TestWatchersRunBesideThePublisher(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 0))
	var readers sync.WaitGroup
	var followers []*follower
	ctx, stop := context.WithCancel(t.Context())
	readers.Go(func() { f.Run(ctx) })
	for range 8 {
		r := f.follow(random)
		followers = append(followers, r)
		readers.Go(func() {
			for {
				select {
				case <-r.due:
					r.step()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	for range 1000 {
		f.step(random)
	}
	stop()
	readers.Wait()
	for _, r := range followers {
		f.check(r)
	}
}

func TestOnlyAWatcherThatMissedSomethingNeedsOldHistory(t *testing.T) {
	f := newFixture(t)
	quiet, slow := f.watch(kv.Data.Key("quiet").Only(), 0), f.watch(kv.Data.Key("busy").Only(), 0)
	for range 5 {
		f.put("busy", pageBytes)
	}
	must(t, f.store.BeginFlush(store.Retention{}).Commit())
	f.put("quiet", pageBytes)
	f.check(quiet)
	if _, err := slow.Step(slow.feed, kv.Present, nil); !errors.Is(err, store.ErrHistoryGone) {
		t.Errorf("the slow watcher got %v", err)
	}
}

func TestWhatTheHubCannotKeepIsReadFromTheHistory(t *testing.T) {
	f := newFixture(t)
	all, one := f.watch(kv.Data.All(), 0), f.watch(kv.Data.Key("a").Only(), 0)
	for range maxNoted + 10 {
		f.put("a", 1)
		f.Round()
	}
	f.put("a", 2)
	for range 20 {
		f.put("b", maxNoticeBytes/16)
	}
	if noted := len(one.group.noted); noted > maxNoted || f.inbox.bytes > maxNoticeBytes {
		t.Errorf("%d revisions are noted, and %d bytes wait", noted, f.inbox.bytes)
	}
	f.check(all)
	f.check(one)
}

func TestExactlyTheWatchersThatAnUpdateConcernsAreWoken(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 0))
	key := func() kv.Key { return kv.Data.Key(fmt.Sprintf("%03d", random.IntN(200))) }
	followers := make([]*follower, 300)
	for range 200 {
		for i, r := range followers {
			if r != nil && random.IntN(5) > 0 {
				continue
			} else if r != nil {
				r.Close()
			}
			a, b := key(), key()
			followers[i] = f.watch([]kv.Span{a.Only(), {From: min(a, b), To: max(a, b).Next()}}[i%2], f.inbox.latest)
		}
		u := &kv.Update{Revision: f.inbox.latest + 1}
		for range 1 + random.IntN(2*fewKeys) {
			u.Accesses = append(u.Accesses, kv.Access{Key: key(), Effect: kv.Put})
		}
		f.Publish(u, kv.Outcome{})
		for more := true; more; {
			more = f.Round()
		}
		for _, r := range followers {
			if concerned := slices.ContainsFunc(u.Accesses, func(a kv.Access) bool { return r.span.Has(a.Key) }); concerned != (len(r.due) > 0) {
				t.Fatalf("%q is concerned: %v, and has %d notifications", r.span, concerned, len(r.due))
			} else if concerned {
				<-r.due
				_, _ = r.Step(r.feed, kv.Present, func([][]byte) error { return nil })
			}
		}
	}
}
