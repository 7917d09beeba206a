package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/trace"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

//go:generate go run ./simulate -figures ../../../docs/images

// Figures draws the manual's diagrams, and returns them by file name.
func Figures() (map[string][]byte, error) {
	figures := []figure{{
		name: "bully", title: "The bully election: node 4 dies, and node 1 is the first to notice",
		nodes: 4, strategy: "central", kind: trace.Election, story: (*world).loseCoordinator,
		except: []string{"end", "view 1 ends"},
	}}
	for _, strategy := range lockmgr.Names() {
		figures = append(figures, figure{
			name: strategy, title: strategy + ": nodes 1 and 2 write the key x at the same time",
			nodes: 3, strategy: strategy, kind: trace.Lock, story: (*world).contend,
		})
	}
	files := make(map[string][]byte)
	for _, f := range figures {
		svg, err := f.draw()
		if err != nil {
			return nil, fmt.Errorf("figure %s: %w", f.name, err)
		}
		files[f.name+".svg"] = svg
	}
	return files, nil
}

// A figure is the events of one kind in a short story.
type figure struct {
	name, title string
	nodes       int
	strategy    string
	kind        trace.Kind
	// except has the labels of events that would only distract.
	except []string
	story  func(*world)
}

// loadedDie makes all delays of one sort equal. That makes for a tidy picture,
// which does not change whenever other code draws one more number.
type loadedDie struct{}

func (loadedDie) Uint64() uint64 { return 0x9e3779b97f4a7c15 }

func (f figure) draw() ([]byte, error) {
	w := newWorld(0, scenario{
		founders: f.nodes, latency: 200 * time.Microsecond, diskLatency: 300 * time.Microsecond, timely: true,
		settings: cluster.Settings{Strategy: f.strategy, MaxDelay: 2 * time.Millisecond, ReadLease: 40 * time.Millisecond},
	}, nil)
	w.rand = rand.New(loadedDie{})
	err := w.guard(func() {
		w.heal(w.machines)
		w.awaitPeace()
		w.record()
		f.story(w)
		w.runFor(time.Second)
	})
	if err != nil {
		return nil, err
	}
	parts := w.parts()
	for i := range parts {
		parts[i] = parts[i].Only(f.kind, f.except...)
	}
	return trace.Mount(f.title, trace.Merge(parts).SVG(trace.Query{Limit: trace.DefaultLimit}))
}

func (w *world) contend() {
	for _, m := range w.machines[:2] {
		write := command.Write{Command: &command.Single{Op: command.Op{Kind: command.Add, Key: "x", By: 1}}}
		w.attempt(m.process, write, time.Second, func(_ command.Answer, err error) { w.must(err) })
	}
}

func (w *world) loseCoordinator() {
	first, coordinator := w.machines[0].process, w.machines[len(w.machines)-1].process
	link := first.ends[coordinator.id-1].arriving
	coordinator.exit(silent)
	first.hangUp(coordinator.id, link)
}
