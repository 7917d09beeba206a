package sim

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/trace"
)

// lastEvents is how many events a diagram shows.
const lastEvents = 200

// Diagram plays a seed as Run does, and draws how it ends.
func Diagram(seed Seed) ([]byte, error) {
	w := newWorld(seed, draw(seed), nil)
	w.record()
	title := fmt.Sprintf("The end of seed %d, which passes", seed)
	if err := w.guard(w.play); err != nil {
		title = fmt.Sprintf("Seed %d fails %.160s", seed, err)
	}
	return trace.Mount(title, trace.Merge(w.parts()).SVG(trace.Query{Limit: lastEvents, Last: true}))
}

// record has every machine keep its latest events, timed from now. It draws no
// random number, so the run stays the same.
func (w *world) record() {
	began := w.now
	for _, m := range w.machines {
		m.recorder = trace.NewTailRecorder(m.id, func() time.Duration { return w.now - began })
		if m.process != nil {
			m.process.tap.Attach(m.recorder)
		}
	}
}

func (w *world) parts() (parts []trace.Part) {
	for _, m := range w.machines {
		parts = append(parts, m.recorder.Part())
	}
	return parts
}
