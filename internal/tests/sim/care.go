package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/store"
)

// care is the state of a process's caretaker.
type care struct {
	move                 *store.Move
	scrubbing, restoring bool
}

// forget erases up to the oldest write whose client still needs its receipt.
func (w *world) forget(done func()) {
	through := slices.Min(append(slices.Collect(maps.Values(w.awaited)), w.oracle.revision()))
	w.attempt(w.someNode(), command.Write{Command: &command.Erase{Through: through}}, w.patience(), func(command.Answer, error) {
		w.after(w.upTo(500*time.Millisecond), done)
	})
}

// takeCare has some node begin a scrub or a rebuild.
func (w *world) takeCare(done func()) {
	w.after(w.upTo(300*time.Millisecond), done)
	p := pick(w.rand, w.machines...).process
	if p == nil {
		return
	}
	p.input(func() {
		switch usage := p.store.Usage(); {
		case usage.Erase > usage.Scrubbed && !p.care.scrubbing:
			p.care.scrubbing = true
			p.replica.Scrub(usage.Erase, func(keep wal.Seq) { p.eraseLog(usage.Erase, keep) })
		case p.care.move == nil && !p.care.restoring:
			to := new(memdisk.Disk)
			p.care.move = p.store.BeginMove(to)
			p.rebuild(p.care.move, to)
		}
	})
}

func (p *process) eraseLog(end kv.Revision, keep wal.Seq) {
	w, d := p.w, p.disk
	d.log, d.trimmed, p.care.scrubbing = d.log[keep-1-d.trimmed:], keep-1, false
	w.paths[pathScrub]++
	erased := w.oracle.history[:w.oracle.next[end]]
	for _, f := range erased[max(len(erased)-8, 0):] {
		if d.holds(f.Update) {
			w.failf("erasure: n%d's log has update %d after a scrub up to %d", p.id, f.Revision, end)
		}
	}
}

func (p *process) rebuild(move *store.Move, to *memdisk.Disk) {
	p.useDisk(p.w.upTo(flushFactor*p.w.diskLatency), func(err error) {
		if p.care.move != move {
			return
		}
		if err != nil {
			p.abandonRebuild()
			return
		}
		done, err := move.Step(1 << (8 + p.w.rand.IntN(10)))
		if p.w.must(err); !done {
			p.rebuild(move, to)
			return
		}
		_, err = move.Finish(func() error { p.disk.data = to; return nil })
		p.w.must(err)
		p.care.move = nil
		p.w.paths[pathRebuild]++
	})
}

func (p *process) abandonRebuild() {
	if p.care.move != nil {
		p.w.must(p.care.move.Abandon())
		p.care.move = nil
	}
}
