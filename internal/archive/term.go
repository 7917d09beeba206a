package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// A term is the time for which a node ships. One goroutine sends batches, and another looks after the
// full backups, so that a long upload delays no update.
type term struct {
	Config
	node  Node
	shelf shelf
	end   func()
	// rounds is signalled after each round of batches.
	rounds chan struct{}

	mu  sync.Mutex
	tip tip
	// known is unset while the archive may differ from the tip: at first, and after a failure.
	known bool
	// level is the last time at which the archive had all updates.
	level time.Time
	errs  map[kind]error
}

func (s *Shipper) beginTerm(ctx context.Context, id cluster.ID) *term {
	ctx, cancel := context.WithCancel(ctx)
	var upkeep sync.WaitGroup
	t := &term{Config: s.config, node: s.node, shelf: shelf{s.config.Place, id}, rounds: make(chan struct{}, 1), level: time.Now(), errs: map[kind]error{}}
	t.end = func() { cancel(); upkeep.Wait() }
	upkeep.Go(func() { t.keepFulls(ctx) })
	s.setTerm(t)
	t.Logger.Info("this node ships to the archive", "to", t.shelf.Path(id.String()))
	return t
}

func (t *term) locked(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

func (t *term) current() (now tip, known bool) {
	t.locked(func() { now, known = t.tip, t.known })
	return now, known
}

// report keeps the outcome of the work on a kind of object, and logs when that changes.
func (t *term) report(k kind, err error) {
	t.locked(func() {
		if err != nil && t.errs[k] == nil {
			t.Logger.Error("the archive fails; writes go on", "objects", k, "error", err)
		} else if err == nil && t.errs[k] != nil {
			t.Logger.Info("the archive works again", "objects", k)
		}
		t.errs[k] = err
	})
}

// findTip asks the archive where it ends.
func (t *term) findTip(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	var c Catalog
	if c.fulls, err = t.listFulls(ctx); len(c.fulls) > 0 && err == nil {
		c.batches, err = t.shelf.list(ctx, batch, c.Latest(), kv.MaxRevision)
	}
	if err == nil {
		t.locked(func() { t.tip, t.known = c.tip(), true })
	}
	return err
}

func (t *term) listFulls(ctx context.Context) ([]object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	return t.shelf.list(ctx, full, 0, kv.MaxRevision)
}

// catchUp sends batches until the archive has every update that was applied when it began, or needs a full backup.
func (t *term) catchUp(ctx context.Context) error {
	defer func() {
		select {
		case t.rounds <- struct{}{}:
		default:
		}
	}()
	if _, known := t.current(); !known {
		if err := t.findTip(ctx); err != nil {
			return err
		}
	}
	began, usage := time.Now(), t.node.Store().Usage()
	for {
		switch now, _ := t.current(); {
		case now.follows(usage.Revision):
			t.locked(func() { t.level = began })
			return nil
		case !now.follows(usage.HistoryFloor):
			return nil
		default:
			if err := t.sendBatch(ctx, now.end.Revision); errors.Is(err, store.ErrHistoryGone) {
				return nil
			} else if err != nil {
				t.locked(func() { t.known = false })
				return err
			}
		}
	}
}

func (t *term) sendBatch(ctx context.Context, after kv.Revision) error {
	o, content := object{kind: batch, after: after, last: after}, codec.Encoder(nil)
	for more := true; more && len(content.Buffer()) < batchBytes; {
		slice, rest, err := t.node.Store().History(o.last, sliceBytes)
		if err != nil {
			return err
		}
		for _, a := range slice {
			codeApplied(&content, &a)
			o.last, o.time = a.Update.Revision, time.UnixMilli(a.Update.Label.UnixMilli)
		}
		more = rest
	}
	var sealed bytes.Buffer
	err := seal(&sealed, t.Recipients, header{t.shelf.cluster, o.last}, func(w io.Writer) error {
		_, err := w.Write(content.Buffer())
		return err
	})
	if err != nil {
		return err
	}
	return t.put(ctx, o, bytes.NewReader(sealed.Bytes()), int64(sealed.Len()))
}

func (t *term) put(ctx context.Context, o object, content io.ReaderAt, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime+time.Duration(size/leastRate)*time.Second)
	defer cancel()
	o.bytes = size
	o = t.shelf.named(o, len(t.Recipients) > 0)
	err := t.shelf.Put(ctx, o.name, io.NewSectionReader(content, 0, size), size)
	if err == nil {
		t.locked(func() { t.tip = t.tip.with(o) })
	}
	return err
}

// pause waits for some rounds of batches to end, and reports whether the term goes on.
func (t *term) pause(ctx context.Context, rounds int) bool {
	for range rounds {
		select {
		case <-t.rounds:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// keepFulls sends full backups and removes what has expired. While updates come, it also looks now and then
// whether the newest full backup is still there, without which they are of no use.
func (t *term) keepFulls(ctx context.Context) {
	var fulls []object
	var seen tip
	for round := 0; t.pause(ctx, 1); round++ {
		var err error
		switch now, known := t.current(); {
		case !known:
			continue
		case now.wantsFull(t.node.Store().Usage().HistoryFloor, t.Keep):
			err = t.sendFull(ctx, now)
			if err == nil {
				seen, _ = t.current()
				fulls, err = t.prune(ctx, seen)
			}
		case now != seen && round%lookRounds == 0 || expiredBelow(fulls, time.Now().Add(-t.Keep)) > 0:
			seen = now
			fulls, err = t.prune(ctx, now)
		default:
			continue
		}
		if ctx.Err() == nil {
			t.report(full, err)
		}
		if err != nil {
			seen = tip{}
			t.pause(ctx, lookRounds)
		}
	}
}

// sendFull spools a full backup, so that no cut waits for the network, and sends it until that succeeds.
func (t *term) sendFull(ctx context.Context, from tip) error {
	o := object{kind: full}
	spool, err := t.node.Spool(func(cut *store.Cut, file *os.File) error {
		write := cut.WriteBackup
		o.last, o.time = cut.Revision(), time.Now()
		if born := t.born(); from.beginsEmpty(o.time.Sub(born), t.Keep, t.node.Store().Usage().HistoryBytes) {
			write, o.last, o.time = store.WriteEmptyBackup, 0, born
		}
		return seal(stoppable{ctx, file}, t.Recipients, header{t.shelf.cluster, o.last}, write)
	})
	if err != nil {
		return err
	}
	defer spool.Close()
	for rounds := 0; t.pause(ctx, rounds); {
		now, known := t.current()
		if rounds = 1; !known || !now.admits(o.last, t.node.Store().Usage().HistoryFloor) {
			continue
		}
		info, err := spool.Stat()
		if err != nil {
			return err
		}
		o.after = min(now.end.Revision, o.last)
		if err = errors.Join(t.shelf.MakeFolder(t.shelf.folder(full)), t.shelf.MakeFolder(t.shelf.folder(batch))); err == nil {
			err = t.put(ctx, o, spool, info.Size())
		}
		if err == nil {
			t.Logger.Info("sent a full backup to the archive", "revision", o.last, "bytes", info.Size(), "after_gap", o.after > 0 && o.after < o.last)
			return nil
		}
		t.report(full, err)
		rounds = lookRounds / 4
	}
	return ctx.Err()
}

// born returns the time of the cluster's first update, or one long ago if the history does not have that.
func (t *term) born() time.Time {
	if first, _, _ := t.node.Store().History(0, 1); len(first) > 0 {
		return time.UnixMilli(first[0].Update.Label.UnixMilli)
	}
	return time.Time{}
}

// prune removes what has expired, and returns the full backups that are left. They go last, so that
// a prune which is cut short is due again.
func (t *term) prune(ctx context.Context, now tip) ([]object, error) {
	fulls, err := t.listFulls(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(fulls, func(f object) bool { return f.name == now.base.name }) {
		t.locked(func() { t.known = false })
	}
	below := expiredBelow(fulls, time.Now().Add(-t.Keep))
	if below == 0 {
		return fulls, nil
	}
	ctx, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	if err := t.shelf.remove(ctx, batch, below+1); err != nil {
		return nil, err
	}
	return fulls[len(upTo(fulls, below-1)):], t.shelf.remove(ctx, full, below)
}

// A stoppable is a writer that fails once its context has ended.
type stoppable struct {
	ctx context.Context
	to  io.Writer
}

func (w stoppable) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}
