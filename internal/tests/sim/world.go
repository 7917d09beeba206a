// Package sim runs whole clusters of the production state machines in one
// goroutine, on a simulated clock, network and disk. A seed decides everything,
// so a run can be replayed exactly.
//
// A run has clients at work while faults strike. Then the faults stop, first
// for a majority and then for all, and the cluster must recover. An oracle that
// sees every node checks safety at each step (oracle.go). The clients check
// what they are told (registers.go, locks.go, extras.go).
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/trace"
	"github.com/latchkey-kv/latchkey/store"
)

// A Seed names a run.
type Seed uint64

// A Result is what came of a run.
type Result struct {
	Seed Seed
	// Err names the guarantee that was broken, if one was.
	Err   error
	Paths Paths
	// Fingerprint sums up every event of the run.
	Fingerprint uint64
}

// Run plays the scenario that a seed draws. If log is set, the run is told there.
func Run(seed Seed, log io.Writer) Result {
	w := newWorld(seed, draw(seed), log)
	err := w.guard(w.play)
	return Result{Seed: seed, Err: err, Paths: w.paths, Fingerprint: w.fingerprint}
}

// maxEvents ends a run in which something spins.
const maxEvents = 2_000_000

// A world is one run.
type world struct {
	// awaited has the revision at which each write that may yet be repeated was first sent.
	awaited  map[kv.RequestID]kv.Revision
	attempts uint64
	scenario
	rand *rand.Rand
	log  io.Writer

	// now is the true time, which no node knows.
	now    time.Duration
	agenda agenda
	// machines has node id i at index i-1.
	machines []*machine
	oracle   oracle
	clients  clients
	traps    []trap
	era      era
	lastLink trace.LinkID
	// stores are those of all processes so far.
	stores []*store.Store

	paths       Paths
	fingerprint uint64
}

func newWorld(seed Seed, s scenario, log io.Writer) *world {
	w := &world{awaited: make(map[kv.RequestID]kv.Revision), scenario: s, rand: rand.New(rand.NewPCG(uint64(seed), 1)), log: log, paths: make(Paths)}
	w.oracle.init()
	for i := range s.size() {
		w.machines = append(w.machines, w.newMachine(cluster.NodeID(i+1)))
	}
	return w
}

func (w *world) play() {
	w.tell("%+v", w.scenario)
	for _, m := range w.machines {
		w.after(w.upTo(100*time.Millisecond), m.start)
	}
	w.startClients()
	w.wreakHavoc()
	if w.lameMinority {
		w.awaitService(w.healMajority())
	}
	w.healAll()
	w.stopClients()
	w.awaitPeace()
	w.checkEnd()
}

// A violation is a broken guarantee, on its way out of the run.
type violation struct{ error }

func (w *world) failf(format string, args ...any) {
	panic(violation{fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))})
}

// closeStores ends the coroutines of the stores that were in the middle of a large
// update. Each would keep the whole world in memory.
func (w *world) closeStores() {
	for _, s := range w.stores {
		_ = s.Close() // A simulated disk cannot fail to close.
	}
}

// guard runs f as the whole of a run, and returns the violation or the panic that ended it.
func (w *world) guard(f func()) (err error) {
	defer w.closeStores()
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = cause.error
		default:
			err = fmt.Errorf("at %v: panic: %v\n%s", w.now, cause, debug.Stack())
		}
	}()
	f()
	return nil
}

func (w *world) tell(format string, args ...any) {
	if w.log != nil {
		fmt.Fprintf(w.log, "%10.4fs  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) after(d time.Duration, do func()) { w.agenda.push(w.now+d, do) }

// runFor lets time pass.
func (w *world) runFor(d time.Duration) {
	end := w.now + d
	for len(w.agenda.events) > 0 && w.agenda.events[0].at <= end {
		e := w.agenda.pop()
		w.now, w.fingerprint = e.at, (w.fingerprint^uint64(e.at))*1099511628211
		if e.number > maxEvents {
			w.failf("progress: %d events have not ended the run", maxEvents)
		}
		e.do()
	}
	w.now = end
}

// runUntil lets time pass until done, and reports whether that was within limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for end := w.now + limit; !done(); w.runFor(10 * time.Millisecond) {
		if w.now >= end {
			return false
		}
	}
	return true
}

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d) + 1))
}

// spread returns a time between d/1000 and d, as likely in one decade as the next.
func (w *world) spread(d time.Duration) time.Duration {
	d >>= w.rand.IntN(10)
	return d/2 + w.upTo(d/2)
}

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
