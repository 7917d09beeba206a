package service

import (
	"context"
	"runtime"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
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
	client context.Context
	caller string
	// turn is the one that it has had since began.
	turn  budget.Loan
	began time.Time
	steps int
}

// scan waits for a turn, unless the client leaves. The caller closes the result.
func (s *Service) scan(client context.Context, caller auth.Caller) (*scan, error) {
	sc, err := &scan{s: s, client: client, caller: caller.Name}, errHungUp
	if sc.beginSlice(s.limits.Scans) {
		sc.Cut, err = s.node.Store().Cut()
	}
	if err != nil {
		sc.endSlice()
		return nil, err
	}
	sc.Pace(sc.step)
	return sc, nil
}

// beginSlice pays for a whole slice ahead, so that the scans of a caller that must rest wake one by one.
func (sc *scan) beginSlice(turns *budget.Pool) bool {
	sc.turn = turns.Loan(sc.caller)
	begun := sc.s.limits.Cores.Await(sc.client, sc.caller, scanSlice) && sc.turn.Await(sc.client, 1)
	sc.began = time.Now()
	return begun
}

func (sc *scan) endSlice() {
	sc.s.limits.Cores.Use(sc.caller, time.Since(sc.began)-scanSlice)
	sc.turn.Repay()
}

// ReadAt is that of the cut, with the help of the counts.
func (sc *scan) ReadAt(at kv.Revision, read func(kv.Content)) error {
	return sc.Cut.ReadAt(at, func(records kv.Content) { read(counted{records, min(at, sc.Revision()), &sc.s.counts, sc.Stopped}) })
}

func (sc *scan) step() {
	if sc.steps++; sc.steps%stepsPerLook == 0 {
		sc.giveWay()
	}
}

// giveWay goes to the back of the queue if the slice is over. While memory is short, long
// scans run to their end instead: many half-made answers could use it up, and all fail.
func (sc *scan) giveWay() {
	if time.Since(sc.began) < scanSlice {
		return
	}
	if memory, long := sc.s.limits.AnswerBytes, sc.s.limits.LongScans; sc.turn.Pool() != long || memory.Used() <= memory.Size/4 {
		sc.endSlice()
		runtime.Gosched() // The event loop may be waiting for this core.
		sc.beginSlice(long)
	}
	if sc.client.Err() != nil {
		sc.Stop(errHungUp)
	}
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
