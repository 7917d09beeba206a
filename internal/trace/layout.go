package trace

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"
)

// Sizes, in pixels.
const (
	laneGap     = 120.0
	laneStart   = 68.0
	topMargin   = 48.0
	leftMargin  = 110.0
	rightMargin = 56.0
	beadRadius  = 9.0
	beadGap     = 12.0
	// slant is the least that an arrow advances for each lane that it crosses.
	slant        = 44.0
	sectionWidth = 84.0
	pauseWidth   = 64.0
	// stubLength is that of an arrow whose other end is not in the picture.
	stubLength = 62.0
	// charWidth is generous, since the reader's font is not known.
	charWidth = 6.6
)

type point struct{ x, y float64 }

func (p point) plus(q point) point    { return point{p.x + q.x, p.y + q.y} }
func (p point) minus(q point) point   { return point{p.x - q.x, p.y - q.y} }
func (p point) times(f float64) point { return point{p.x * f, p.y * f} }
func (p point) length() float64       { return math.Hypot(p.x, p.y) }
func (p point) unit() point           { return p.times(1 / p.length()) }

// normal is p turned a quarter, which is upward if p points right.
func (p point) normal() point { return point{p.y, -p.x} }

type segment struct{ from, to point }

// A layout gives everything on a page its place. Events keep their order from
// left to right, but each takes only the room that it needs: what matters lasts
// microseconds, and the waits between would otherwise fill the picture.
type layout struct {
	page
	width  float64
	x      map[*event]float64
	arrows []arrow
	pauses []pause
}

type arrow struct {
	segment
	// about is either end's event.
	about *event
	whole bool
}

// A pause is a long time in which nothing that is drawn happened.
type pause struct {
	x      float64
	length time.Duration
}

func (l *layout) y(lane int) float64 { return topMargin + float64(lane)*laneGap }

func (l *layout) centre(e *event) point { return point{l.x[e], l.y(e.lane)} }

// halfWidth is that of the bead on which e's Lamport time is written.
func halfWidth(e *event) float64 {
	return max(beadRadius, 3+3*float64(len(strconv.Itoa(e.lamport))))
}

// caption is the text beside an event, if it has any. A broadcast is named once,
// here, and any other message along its arrow.
func caption(e *event) string {
	if len(e.messages) == 1 {
		return ""
	}
	return e.Label
}

func newLayout(p page, lanes int) *layout {
	l := &layout{page: p, x: make(map[*event]float64)}
	entries := make(map[*event]*event)
	for _, s := range p.sections {
		entries[s.left] = s.entered
	}
	x, long := leftMargin, longWait(p.events)
	// free and captioned have where each lane's last bead and last caption end.
	free, captioned := make([]float64, lanes), make([]float64, lanes)
	for i, e := range p.events {
		if i > 0 && e.At-p.events[i-1].At >= long {
			l.pauses = append(l.pauses, pause{x + beadGap + pauseWidth/2, e.At - p.events[i-1].At})
			x += pauseWidth + 2*beadGap
		}
		x = max(x+2, free[e.lane]+beadGap+halfWidth(e))
		if sent, drawn := l.x[e.cause()]; drawn {
			x = max(x, sent+slant*math.Abs(float64(e.lane-e.cause().lane)))
			x = l.steer(l.centre(e.cause()), point{x, l.y(e.lane)}, p.events[:i])
		}
		if entered, drawn := l.x[entries[e]]; drawn {
			x = max(x, entered+sectionWidth)
		}
		if half := float64(len(caption(e))) * charWidth / 2; half > 0 {
			x = max(x, captioned[e.lane]+half)
			captioned[e.lane] = x + half + beadGap
		}
		l.x[e], free[e.lane] = x, x+halfWidth(e)
	}
	l.width = x + rightMargin
	for _, e := range p.events {
		l.addArrows(e)
	}
	return l
}

// steer returns the nearest end for an arrow at which it misses the beads of the
// lanes that it crosses, or it would seem to be theirs. Only earlier events can
// be in its way.
func (l *layout) steer(from, to point, earlier []*event) (x float64) {
	const step, maxDetour = 4, 100
	for detour := 0.0; detour <= maxDetour; detour += step {
		path, free := segment{from, to.plus(point{detour, 0})}, true
		for i := len(earlier) - 1; free && i >= 0 && l.x[earlier[i]] > from.x-beadRadius; i-- {
			bead := l.centre(earlier[i])
			free = (bead.y-from.y)*(bead.y-to.y) >= 0 || path.distanceTo(bead) > halfWidth(earlier[i])+3
		}
		if free {
			return path.to.x
		}
	}
	return to.x
}

// longWait returns the least time between events that is shown as a pause.
func longWait(events []*event) time.Duration {
	waits := []time.Duration{0}
	for i := 1; i < len(events); i++ {
		waits = append(waits, events[i].At-events[i-1].At)
	}
	slices.Sort(waits)
	return max(2*time.Millisecond, 8*waits[len(waits)*3/4])
}

func (l *layout) addArrows(e *event) {
	here := l.centre(e)
	for _, m := range e.messages {
		_, sent := l.x[m.sent]
		_, received := l.x[m.received]
		// A stub is steeper than any whole arrow, so as not to hide behind one.
		stub := point{slant / 2, math.Copysign(laneGap, float64(m.to-m.from))}.unit().times(stubLength)
		switch {
		case e.Action == send && received:
			l.arrows = append(l.arrows, arrow{segment{here, l.centre(m.received)}, e, true})
		case e.Action == send:
			l.arrows = append(l.arrows, arrow{segment{here, here.plus(stub)}, e, false})
		case !sent:
			l.arrows = append(l.arrows, arrow{segment{here.minus(stub), here}, e, false})
		}
	}
}

// place returns where an event is, or would be if it were drawn.
func (l *layout) place(e *event) float64 {
	switch i, drawn := slices.BinarySearchFunc(l.events, e, func(a, b *event) int { return cmp.Compare(a.At, b.At) }); {
	case drawn:
		return l.x[e]
	case i == 0:
		return laneStart
	case i == len(l.events):
		return l.width - rightMargin/2
	default:
		return (l.x[l.events[i-1]] + l.x[l.events[i]]) / 2
	}
}
