package service

import (
	"cmp"
	"context"
	"iter"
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
	// err is set once a slice has ended after the client has gone.
	err error
}

// scan waits for a turn, unless the client leaves. The caller closes the result.
func (s *Service) scan(client context.Context, caller auth.Caller) (*scan, error) {
	sc, err := &scan{s: s, client: client, caller: caller.Name}, errHungUp
	if sc.beginSlice(client, s.limits.Scans) {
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
func (sc *scan) beginSlice(ctx context.Context, turns *budget.Pool) bool {
	sc.turn = turns.Loan(sc.caller)
	begun := sc.s.limits.Cores.Await(ctx, sc.caller, scanSlice) && sc.turn.Await(ctx, 1)
	sc.began = time.Now()
	return begun
}

func (sc *scan) endSlice() {
	sc.s.limits.Cores.Use(sc.caller, time.Since(sc.began)-scanSlice)
	sc.turn.Repay()
}

// ReadAt is that of the cut, with walks that end with the client.
func (sc *scan) ReadAt(at kv.Revision, read func(kv.Content)) error {
	err := sc.Cut.ReadAt(at, func(records kv.Content) { read(wanted{counted{records, min(at, sc.Revision()), &sc.s.counts}, sc}) })
	return cmp.Or(err, sc.err)
}

// wanted is the content of a scan, for as long as that has no error.
type wanted struct {
	kv.Content
	scan *scan
}

type walk = iter.Seq2[kv.Key, kv.Record]

func (w wanted) Range(s kv.Span) walk    { return w.during(w.Content.Range(s)) }
func (w wanted) Heads(s kv.Span) walk    { return w.during(w.Content.Heads(s)) }
func (w wanted) Covered(s kv.Sweep) walk { return w.during(w.Content.Covered(s)) }

func (w wanted) during(all walk) walk {
	return func(yield func(kv.Key, kv.Record) bool) {
		all(func(k kv.Key, r kv.Record) bool { return w.scan.err == nil && yield(k, r) })
	}
}

// Count cannot be stopped once it has begun.
func (w wanted) Count(s kv.Span) int {
	if w.scan.err != nil {
		return 0
	}
	return w.Content.Count(s)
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
		runtime.Gosched()                         // The event loop may be waiting for this core.
		sc.beginSlice(context.Background(), long) // A count goes on without its client, and so must take turns.
	}
	if sc.client.Err() != nil {
		sc.err = errHungUp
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
