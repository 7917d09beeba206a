package sim

import "time"

type event struct {
	at time.Duration
	// number keeps simultaneous events in the order in which they were planned.
	number int
	do     func()
}

func (e *event) before(f *event) bool { return e.at < f.at || e.at == f.at && e.number < f.number }

// An agenda is a binary heap of events. It is the simulator's innermost loop,
// where container/heap would allocate for each one.
type agenda struct {
	events  []event
	planned int
}

func (a *agenda) push(at time.Duration, do func()) {
	a.planned++
	a.events = append(a.events, event{at, a.planned, do})
	for i, h := len(a.events)-1, a.events; i > 0 && h[i].before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (a *agenda) pop() event {
	first, last := a.events[0], len(a.events)-1
	a.events[0], a.events = a.events[last], a.events[:last]
	for i, h := 0, a.events; ; {
		child := 2*i + 1
		if child+1 < last && h[child+1].before(&h[child]) {
			child++
		}
		if child >= last || !h[child].before(&h[i]) {
			return first
		}
		h[i], h[child], i = h[child], h[i], child
	}
}
