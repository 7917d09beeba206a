package watch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec/allocs"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

func TestAnEventIsDecodedRenderedAndChargedOnceForAllItsWatchers(t *testing.T) {
	const watchers = 200
	for name, keys := range map[string]int{"from the recent events": 900, "from the history": 3000, "from the past": 5000} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			fill := new(kv.Update)
			for i := range keys {
				fill.Accesses = append(fill.Accesses, kv.Access{Key: kv.Data.Key(fmt.Sprint("swept/", i)), Effect: kv.Put})
			}
			f.apply(fill)
			var renderings atomic.Int64
			memory := budget.Pool{Size: 1 << 30}
			feed := NewFeed(func(e kv.Event) ([]byte, error) {
				renderings.Add(1)
				return make([]byte, 40*len(e.Changes)), nil
			}, &memory)
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			var running sync.WaitGroup
			running.Go(func() { f.Run(ctx) })
			got := make(chan []byte)
			for range watchers {
				due := NewBell()
				w := f.Watch("", kv.Data.Key("swept/").AsPrefix(), f.store.Revision(), due.Ring)
				running.Go(func() {
					<-due
					_, _ = w.Step(feed, kv.Present, func(frames [][]byte) error {
						got <- frames[0]
						<-ctx.Done()
						return nil
					})
				})
			}
			took := allocs.Bytes(func() {
				f.apply(&kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key("swept/").AsPrefix()}}})
				for range watchers {
					if frame := <-got; len(frame) != 40*keys {
						t.Errorf("a frame has %d bytes", len(frame))
					}
				}
			})
			if renderings.Load() != 1 || memory.Used() != frameBytes+40*keys || took > 4000*keys {
				t.Errorf("%d renderings took %d bytes, and %d are charged", renderings.Load(), took, memory.Used())
			}
			hangUp()
			running.Wait()
			if memory.Used() != 0 {
				t.Errorf("%d bytes stay charged", memory.Used())
			}
		})
	}
}

func TestRecentWorkIsBoundedInSizeAndAge(t *testing.T) {
	var r recent[int, string]
	kept := func() (keys []int) {
		for key := range 5 {
			if _, ok := r.get(key); ok {
				keys = append(keys, key)
			}
		}
		return keys
	}
	for key := range 5 {
		r.put(key, "", generationBytes/2)
	}
	for _, want := range []string{"[2 3 4]", "[4]", "[]"} {
		if got := fmt.Sprint(kept()); got != want {
			t.Errorf("got %s; want %s", got, want)
		}
		r.age()
	}
}

func TestACrowdedWatcherTriesAgainLaterAndRendersOnlyOnceThereIsRoom(t *testing.T) {
	f, memory, renderings, sent := newFixture(t), &budget.Pool{Size: 1 << 20}, 0, 0
	r, crowd := f.watch(kv.Data.All(), 0), memory.Loan("")
	feed := NewFeed(func(kv.Event) ([]byte, error) {
		renderings++
		return make([]byte, 2*budget.SmallBytes), nil
	}, memory)
	go f.Run(t.Context())
	crowd.Hold(memory.Size)
	f.put("k", 1)
	for step, want := range []string{"1 0", "1 0", "2 1"} {
		<-r.due
		feed.rendered = new(recent[frameID, []byte])
		_, err := r.Step(feed, kv.Present, func(frames [][]byte) error {
			sent += len(frames)
			return nil
		})
		if got := fmt.Sprint(renderings, sent); got != want || err != nil {
			t.Fatalf("step %d: rendered and sent %s, %v; want %s", step, got, err, want)
		}
		if step == 1 {
			crowd.Repay()
		}
	}
}

func TestASlowRenderingHoldsUpNoOtherSpan(t *testing.T) {
	f, begun, done := newFixture(t), make(chan struct{}), make(chan struct{})
	slow, quick := f.watch(kv.Data.Key("slow").Only(), 0), f.watch(kv.Data.Key("quick").Only(), 0)
	quick.feed = NewFeed(func(e kv.Event) ([]byte, error) {
		if e.Changes[0].Key == "slow" {
			close(begun)
			<-done
		}
		return fingerprint(e), nil
	}, &quick.memory)
	slow.feed = quick.feed
	f.put("slow", 1)
	f.put("quick", 1)
	f.Round()
	var stepping sync.WaitGroup
	stepping.Go(slow.step)
	<-begun
	f.check(quick)
	close(done)
	stepping.Wait()
}
