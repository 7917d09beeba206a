package watch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec/allocs"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

type tally struct{ atomic.Int64 }

func (t *tally) Take(n int) bool { return t.Add(int64(n)) > 0 }
func (t *tally) Give(n int)      { t.Add(-int64(n)) }

// A stalledSink reports its first frame, and takes it only when ctx ends.
type stalledSink struct {
	ctx context.Context
	got chan<- []byte
}

func (s stalledSink) Mark(kv.Revision) error { return nil }

func (s stalledSink) Send(frames [][]byte) error {
	s.got <- frames[0]
	<-s.ctx.Done()
	return s.ctx.Err()
}

func TestAnEventIsDecodedRenderedAndChargedOnceForAllItsWatchers(t *testing.T) {
	const watchers = 200
	for name, keys := range map[string]int{"from the queue": 900, "from the history": 3000, "from the past": 5000} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			fill := new(kv.Update)
			for i := range keys {
				fill.Accesses = append(fill.Accesses, kv.Access{Key: kv.Data.Key(fmt.Sprint("swept/", i)), Effect: kv.Put})
			}
			f.apply(fill)
			var memory, renderings tally
			feed := NewFeed(func(e kv.Event) ([]byte, error) {
				renderings.Add(1)
				return make([]byte, 40*len(e.Changes)), nil
			}, &memory)
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			var running sync.WaitGroup
			got := make(chan []byte)
			for range watchers {
				w := f.Watch(Filter{Key: "swept/", Prefix: true}, f.store.Revision())
				running.Go(func() { _ = feed.Run(ctx, w, stalledSink{ctx, got}) })
			}
			took := allocs.Bytes(func() {
				f.apply(&kv.Update{Sweeps: kv.Sweeps{{Span: kv.Data.Key("swept/").AsPrefix()}}})
				for range watchers {
					if frame := <-got; len(frame) != 40*keys {
						t.Errorf("a frame has %d bytes", len(frame))
					}
				}
			})
			if renderings.Load() != 1 || memory.Load() != int64(frameBytes+40*keys) || took > 4000*keys {
				t.Errorf("%d renderings took %d bytes, and %d are charged", renderings.Load(), took, memory.Load())
			}
			hangUp()
			running.Wait()
			if memory.Load() != 0 {
				t.Errorf("%d bytes stay charged", memory.Load())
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

type noMemory struct{}

func (noMemory) Take(int) bool { return false }
func (noMemory) Give(int)      {}

func TestACrowdedWatcherDoesNotWakeItself(t *testing.T) {
	f, signals := newFixture(t), 0
	w := f.Notify(Filter{Key: "k"}, f.store.Revision(), func() { signals++ })
	defer w.Close()
	f.apply(&kv.Update{Accesses: []kv.Access{{Key: kv.Data.Key("k"), Effect: kv.Put}}})
	feed := NewFeed(func(kv.Event) ([]byte, error) { return make([]byte, 2*freeBytes), nil }, noMemory{})
	for _, from := range []string{"the queue", "the history"} {
		signals = 0
		if _, crowded, err := feed.Step(w, kv.Present, nil); !crowded || err != nil || signals != 0 {
			t.Errorf("from %s: crowded is %v, with the error %v and %d signals", from, crowded, err, signals)
		}
	}
}
