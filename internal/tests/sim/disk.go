package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/internal/tests/memdisk"
	"github.com/latchkey-kv/latchkey/store"
)

// A disk is a data directory. A crash tears the batch that is being appended, and the
// log's own reader judges the remains. A flush is on it whole or not at all, which
// bbolt sees to.
type disk struct {
	id   cluster.DirID
	data *memdisk.Disk
	// log holds the durable batches, of which trimmed have gone before.
	log     [][]byte
	trimmed wal.Seq
	// appending and flushing may or may not survive a crash.
	appending []byte
	flushing  *store.Flush
	// tail has what torn appends have left behind the last batch.
	tail wal.Tail

	full, hung bool
	// slowBy is added to every request, and flushTime to each flush.
	slowBy, flushTime time.Duration
	// slowUntil is when the last request that they have lengthened ends.
	slowUntil time.Duration
	// stuck holds the requests of a hung disk.
	stuck []func()
}

func (w *world) newDisk() *disk {
	d := &disk{id: cluster.DirID(w.rand.Uint64()), data: new(memdisk.Disk)}
	w.must(store.Create(d.data))
	return d
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("storage: %v", err)
	}
}

func (d *disk) recover(w *world) (*store.Store, *durable.Recovery) {
	s, err := store.Open(d.data)
	w.must(err)
	w.must(s.Verify(context.Background()))
	if w.grain > 0 {
		s.SetGrain(w.grain)
	}
	w.stores = append(w.stores, s)
	recovery := durable.NewRecovery(s, d.data.Name())
	for _, batch := range d.log {
		w.must(recovery.Replay(batch))
	}
	return s, recovery
}

// interrupt settles the fate of the requests that a crash has cut short.
func (d *disk) interrupt(w *world) {
	if d.appending != nil {
		d.tear(w)
	}
	if d.flushing != nil && w.oneIn(2) {
		w.must(d.flushing.Commit())
	}
	d.appending, d.flushing, d.stuck = nil, nil, nil
}

func (d *disk) tear(w *world) {
	odds, landed := pick(w.rand, 1, 2, 2, 8), 0
	batch, err := d.tail.Tear(d.trimmed+wal.Seq(len(d.log))+1, d.appending, func() bool {
		lands := w.oneIn(odds)
		if lands {
			landed++
		}
		return lands
	})
	w.must(err)
	switch {
	case batch != nil:
		d.store(batch)
	case landed > 0:
		w.paths[pathTornBatch]++
	default:
		w.paths[pathLostBatch]++
	}
}

func (d *disk) store(batch []byte) {
	d.log, d.appending, d.tail = append(d.log, batch), nil, wal.Tail{}
}

// holds reports whether an update is in the durable log.
func (d *disk) holds(u *kv.Update) bool {
	for _, batch := range slices.Backward(d.log) {
		if bytes.Contains(batch, u.Encoded()) {
			return true
		}
	}
	return false
}

// useDisk calls finish when the disk has got round to a request.
func (p *process) useDisk(takes time.Duration, finish func(err error)) {
	d := p.disk
	if d.slowBy > 0 || d.flushTime > 0 {
		d.slowUntil = max(d.slowUntil, p.w.now+takes+d.slowBy)
	}
	var complete func()
	complete = func() {
		switch {
		case !p.alive():
		case d.hung:
			d.stuck = append(d.stuck, complete)
		case d.full:
			finish(syscall.ENOSPC)
		default:
			finish(nil)
		}
	}
	p.w.after(takes+d.slowBy, complete)
}

func (d *disk) heal(w *world) {
	for _, complete := range d.stuck {
		w.after(w.upTo(w.diskLatency), complete)
	}
	d.full, d.hung, d.slowBy, d.flushTime, d.stuck = false, false, 0, 0, nil
}

func (p *process) Append(batch []byte) {
	d := p.disk
	d.appending = bytes.Clone(batch)
	p.useDisk(p.w.upTo(p.w.diskLatency), func(err error) {
		if err == nil {
			d.store(d.appending)
		}
		seq := d.trimmed + wal.Seq(len(d.log))
		p.input(func() { p.replica.Logged(seq, err) })
	})
}

// Trim keeps a few batches too many, as a log that drops whole segments does.
func (p *process) Trim(keep wal.Seq) {
	d := p.disk
	drop := max(int(keep-1-d.trimmed)-p.w.rand.IntN(4), 0)
	d.log, d.trimmed = d.log[drop:], d.trimmed+wal.Seq(drop)
}

// flushFactor is how much longer a flush takes than an append.
const flushFactor = 10

func (p *process) Flush(f *store.Flush) {
	p.disk.flushing = f
	p.useDisk(p.w.upTo(flushFactor*p.w.diskLatency)+p.disk.flushTime, func(err error) {
		p.disk.flushing = nil
		if err == nil {
			p.w.must(f.Commit())
		}
		p.input(func() { p.replica.Flushed(err) })
	})
}

var errSnapshot = errors.New("the snapshot did not arrive, or is too old")

func (p *process) Restore(from cluster.NodeID, above kv.Revision) {
	w, source := p.w, p.w.machines[from-1].process
	p.abandonRebuild()
	p.care.restoring = true
	var snapshot bytes.Buffer
	if source != nil && !source.paused && source.store.Revision() > above {
		cut, err := source.store.Cut()
		w.must(err)
		w.must(cut.WriteSnapshot(&snapshot))
		cut.Close()
	}
	load := func(err error) {
		if snapshot.Len() == 0 || !w.connectable(p.machine, source.machine) || err != nil {
			p.care.restoring = false
			p.input(func() { p.replica.Restored(nil, cmp.Or(err, errSnapshot)) })
			return
		}
		p.disk.data = new(memdisk.Disk)
		_, err = store.Source{Name: "snapshot", Reader: &snapshot}.Load(p.disk.data, nil)
		w.must(err)
		loaded, err := store.Open(p.disk.data)
		w.must(err)
		w.must(loaded.Verify(context.Background()))
		w.spring(snapshotLoaded, p.machine, source.machine)
		p.input(func() {
			w.paths[pathSnapshot]++
			w.tell("n%d takes n%d's snapshot at %d", p.id, from, loaded.Revision())
			p.replica.Restored(loaded, nil)
			p.care.restoring = false
			p.hub.Skip(p.store.Revision())
			w.oracle.resume(p)
		})
	}
	p.download(w.machines[from-1], snapshot.Len(), func() { p.useDisk(w.upTo(w.spread(time.Second)), load) })
}

// download calls then once so many bytes have come from a machine.
func (p *process) download(from *machine, bytes int, then func()) {
	limit, piece := from.routeTo(p.machine).limit, min(bytes, 16<<10)
	if limit == 0 || piece == 0 || !p.alive() {
		then()
		return
	}
	p.w.after(limit.takes(piece), func() {
		p.input(func() { p.replica.Copied(piece) })
		p.download(from, bytes-piece, then)
	})
}
