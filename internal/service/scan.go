package service

import (
	"runtime"
	"time"

	"github.com/latchkey-kv/latchkey/store"
)

const (
	// maxScans is how many scans run at once in their first slice, and how many in a later
	// one. The rest wait their turn, which depends on no client. An item is charged once its
	// size is known, so this also bounds the items that are not yet charged.
	maxScans = 4
	// scanSlice is the length of a turn. The clock is read once in stepsPerLook records.
	scanSlice    = 2 * time.Millisecond
	stepsPerLook = 32
)

// A scan reads many keys from a cut, so that it holds up no update, and takes turns with the
// other scans. First slices have a queue of their own, so a short scan waits for no long one.
type scan struct {
	*store.Cut
	s *Service
	// place is where it has had its turn since began.
	place turnstile
	began time.Time
	steps int
}

// scan waits for a turn. The caller closes the result.
func (s *Service) scan() (*scan, error) {
	place := s.newScans.enter()
	cut, err := s.node.Store().Cut()
	if err != nil {
		place.leave()
		return nil, err
	}
	sc := &scan{Cut: cut, s: s, place: place, began: time.Now()}
	cut.Pace(sc.step)
	return sc, nil
}

func (sc *scan) step() {
	if sc.steps++; sc.steps%stepsPerLook == 0 {
		sc.giveWay()
	}
}

// giveWay goes to the back of the queue if the slice is over. While memory is short, long
// scans run to their end instead: many half-made answers could use it up, and all fail.
func (sc *scan) giveWay() {
	memory := sc.s.limits.AnswerBytes
	if time.Since(sc.began) < scanSlice || sc.place == sc.s.longScans && memory.Used() > memory.Size/4 {
		return
	}
	sc.place.leave()
	runtime.Gosched() // The event loop may be waiting for this core.
	sc.place = sc.s.longScans.enter()
	sc.began = time.Now()
}

// unbroken keeps the turn while an item is made, since nothing is charged for that yet.
func (sc *scan) unbroken(makeItem func()) {
	sc.giveWay()
	sc.Pace(nil)
	makeItem()
	sc.Pace(sc.step)
}

func (sc *scan) Close() {
	sc.Cut.Close()
	sc.place.leave()
}
