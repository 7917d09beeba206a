package service

import (
	"runtime"
	"time"

	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// scanSlice is the length of a turn. The clock is read once in stepsPerLook records.
	scanSlice    = 2 * time.Millisecond
	stepsPerLook = 32
)

// A scan reads many keys from a cut, so that it holds up no update, and takes turns with the
// other scans. First slices have a queue of their own, so a short scan waits for no long one.
// An item is charged once its size is known, so the turns also bound the items that are not yet charged.
type scan struct {
	*store.Cut
	s      *Service
	caller string
	// turn is the one that it has had since began.
	turn  *budget.Loan
	began time.Time
	steps int
}

// scan waits for a turn. The caller closes the result.
func (s *Service) scan(caller auth.Caller) (*scan, error) {
	sc := &scan{s: s, caller: caller.Name}
	sc.beginSlice(s.limits.Scans)
	var err error
	if sc.Cut, err = s.node.Store().Cut(); err != nil {
		sc.endSlice()
		return nil, err
	}
	sc.Pace(sc.step)
	return sc, nil
}

// beginSlice pays for a whole slice ahead, so that the scans of a caller that must rest wake one by one.
func (sc *scan) beginSlice(turns *budget.Pool) {
	sc.s.limits.Cores.Await(sc.caller, scanSlice)
	sc.turn, sc.began = turns.Turn(sc.caller), time.Now()
}

func (sc *scan) endSlice() {
	sc.s.limits.Cores.Use(sc.caller, time.Since(sc.began)-scanSlice)
	sc.turn.Repay()
}

func (sc *scan) step() {
	if sc.steps++; sc.steps%stepsPerLook == 0 {
		sc.giveWay()
	}
}

// giveWay goes to the back of the queue if the slice is over. While memory is short, long
// scans run to their end instead: many half-made answers could use it up, and all fail.
func (sc *scan) giveWay() {
	memory, long := sc.s.limits.AnswerBytes, sc.s.limits.LongScans
	if time.Since(sc.began) < scanSlice || sc.turn.Pool() == long && memory.Used() > memory.Size/4 {
		return
	}
	sc.endSlice()
	runtime.Gosched() // The event loop may be waiting for this core.
	sc.beginSlice(long)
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
	sc.endSlice()
}
