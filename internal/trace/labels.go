package trace

import (
	"math"
	"unicode/utf8"
)

// clearance is how far the middle of a line of text should stay from any ink.
const clearance = 8.0

// A labeller finds room for text. It tries a few places for each label and takes
// the one that is least in the way, where later labels then count as ink.
type labeller struct{ ink []segment }

func textWidth(text string) float64 { return float64(utf8.RuneCountInString(text)) * charWidth }

// beside returns the middle line of a label above or below a point on a lane.
func (lb *labeller) beside(p point, text string) segment {
	half := point{textWidth(text) / 2, 0}
	var places []segment
	for _, shift := range []float64{0, -0.6, 0.6, -1.1, 1.1} {
		for _, rise := range []float64{-22, 22} {
			middle := p.plus(point{shift * half.x, rise})
			places = append(places, segment{middle.minus(half), middle.plus(half)})
		}
	}
	return lb.choose(places)
}

// along returns the middle line of a label that runs beside an arrow.
func (lb *labeller) along(a segment, text string) segment {
	way := a.to.minus(a.from)
	half := way.unit().times(textWidth(text) / 2)
	var places []segment
	for _, share := range []float64{0.5, 0.4, 0.6, 0.3, 0.7, 0.22, 0.78, 0.15, 0.85} {
		if room := min(share, 1-share) * way.length(); places != nil && room < half.length()+beadRadius {
			break
		}
		for _, side := range []float64{1, -1} {
			middle := a.from.plus(way.times(share)).plus(way.unit().normal().times(side * (clearance + 0.5)))
			places = append(places, segment{middle.minus(half), middle.plus(half)})
		}
	}
	return lb.choose(places)
}

// choose returns the first of the places that are least crowded.
func (lb *labeller) choose(places []segment) (best segment) {
	least := math.Inf(1)
	for _, place := range places {
		if crowding := lb.crowding(place); crowding < least {
			best, least = place, crowding
		}
		if least == 0 {
			break
		}
	}
	// Text is taller than a line.
	edge := best.to.minus(best.from).unit().normal().times(clearance / 2)
	lb.ink = append(lb.ink, segment{best.from.plus(edge), best.to.plus(edge)}, segment{best.from.minus(edge), best.to.minus(edge)})
	return best
}

// crowding is in whole pixels, so that no rounding error decides between places.
func (lb *labeller) crowding(place segment) (sum float64) {
	const samples = 8
	for _, ink := range lb.ink {
		if ink.to.x < place.from.x-clearance || ink.from.x > place.to.x+clearance {
			continue // Every segment runs from left to right.
		}
		for i := range samples + 1 {
			p := place.from.plus(place.to.minus(place.from).times(float64(i) / samples))
			sum += max(clearance-ink.distanceTo(p), 0)
		}
	}
	return math.Round(sum)
}

func (s segment) distanceTo(p point) float64 {
	way, offset := s.to.minus(s.from), p.minus(s.from)
	share := (offset.x*way.x + offset.y*way.y) / (way.x*way.x + way.y*way.y)
	return offset.minus(way.times(min(max(share, 0), 1))).length()
}
