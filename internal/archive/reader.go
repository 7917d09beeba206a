package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/latchkey-kv/latchkey/internal/archive/place"
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// Batches are fetched side by side, up to these bounds.
	fetchObjects, fetchBytes = 16, 16 << 20
	// maxBatchBytes is far above batchBytes and the largest update together.
	maxBatchBytes = 256 << 20
)

// Clusters returns those that have an archive in a place.
func Clusters(ctx context.Context, p place.Place) (ids []cluster.ID, _ error) {
	for e, err := range p.List(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		if id, err := strconv.ParseUint(e.Name, 16, 64); err == nil && cluster.ID(id).String() == e.Name {
			ids = append(ids, cluster.ID(id))
		}
	}
	return ids, nil
}

// A Reader reads the archive of one cluster, as it was when it was opened.
type Reader struct {
	Catalog
	shelf        shelf
	identities   []age.Identity
	decompressor *zstd.Decoder
}

// Open lists a cluster's archive. Only to read an encrypted object does it need identities.
func Open(ctx context.Context, p place.Place, id cluster.ID, identities []age.Identity) (*Reader, error) {
	r := &Reader{shelf: shelf{p, id}, identities: identities}
	err := r.list(ctx, kv.MaxRevision)
	if err == nil && r.Losses() != nil { // A list may miss an object that comes while it is made, and yet have the next.
		err = r.list(ctx, r.Latest())
	}
	if err == nil {
		r.decompressor, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	}
	return r, err
}

func (r *Reader) list(ctx context.Context, to kv.Revision) (err error) {
	if r.fulls, err = r.shelf.list(ctx, full, 0, to); err == nil {
		r.batches, err = r.shelf.list(ctx, batch, 0, to)
	}
	return err
}

// Cluster returns whose archive this is.
func (r *Reader) Cluster() cluster.ID { return r.shelf.cluster }

// Losses names the objects that are missing. The newest cannot be missed.
func (r *Reader) Losses() (err error) {
	for _, l := range r.losses() {
		if l.after == l.last {
			err = errors.Join(err, fmt.Errorf("%s lacks the full backup from which the updates after revision %d go on", r.shelf.Path(r.shelf.folder(full)), l.after))
		} else {
			err = errors.Join(err, fmt.Errorf("%s%016d-* is missing, which had the updates after revision %d up to %d; or several objects are, that had them",
				r.shelf.Path(r.shelf.folder(batch)+"/"+nameStart(l.last)), l.after, l.after, l.last))
		}
	}
	return err
}

// explain adds to the refusal of a revision or a time what can be restored instead.
func (r *Reader) explain(refusal error) error {
	var choices []string
	for _, s := range r.Stretches() {
		choices = append(choices, fmt.Sprintf("from %v to %v", s.From, s.To))
	}
	if choices == nil {
		return errors.Join(fmt.Errorf("%s holds no full backup, so nothing can be restored", r.shelf.Path(r.Cluster().String())), r.Losses())
	}
	return errors.Join(fmt.Errorf("%w; give a --to %s", refusal, strings.Join(choices, ", or ")), r.Losses())
}

// RevisionAt returns that of the last update that was made by a time.
func (r *Reader) RevisionAt(ctx context.Context, t time.Time) (kv.Revision, error) {
	from, near, err := r.around(t)
	if err != nil {
		return 0, r.explain(err)
	}
	var updates []*kv.Update
	err = r.readBatches(ctx, near, io.Discard, func(_ object, a store.Applied) error {
		if a.Update.Revision > from.Revision && (updates == nil || a.Update.Revision > updates[len(updates)-1].Revision) {
			updates = append(updates, &kv.Update{Revision: a.Update.Revision, Label: a.Update.Label})
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	last, err := store.LastBy(from.Revision, updates, t)
	if err != nil {
		return 0, fmt.Errorf("%s names no one revision, since %w; give a revision", t.UTC().Format(TimeLayout), err)
	}
	return min(last, r.Latest()), nil
}

// A Progress is told how many bytes are to be read, and is then written those.
type Progress interface {
	ChangeMax64(bytes int64)
	io.Writer
}

// Rebuild fills an empty disk with the store as it was at a revision, and returns the last update in that.
// The caller ends the result.
func (r *Reader) Rebuild(ctx context.Context, disk kv.Disk, to kv.Revision, progress Progress) (*store.Rebuild, Point, error) {
	way, err := r.routeTo(to)
	if err != nil {
		return nil, Point{}, r.explain(err)
	}
	_, size := Catalog{batches: way}.Size()
	progress.ChangeMax64(size)
	return r.follow(ctx, disk, way, to, progress)
}

func (r *Reader) follow(ctx context.Context, disk kv.Disk, way route, to kv.Revision, progress io.Writer) (*store.Rebuild, Point, error) {
	at := way[0].end()
	err := r.readFull(ctx, way[0], progress, func(backup store.Source) error {
		_, err := backup.Load(disk, nil)
		return err
	})
	if err != nil {
		return nil, at, err
	}
	rebuild, err := store.NewRebuild(disk)
	if err != nil {
		return nil, at, err
	}
	err = r.readBatches(ctx, way[1:], progress, func(o object, a store.Applied) error {
		if u := a.Update; at.Revision < u.Revision && u.Revision <= to {
			at = Point{u.Revision, time.UnixMilli(u.Label.UnixMilli).UTC()}
			if err := rebuild.Apply(a); err != nil {
				return fmt.Errorf("apply %s: %w", r.shelf.Path(o.name), err)
			}
		}
		return nil
	})
	if err != nil {
		rebuild.Close()
		return nil, at, err
	}
	return rebuild, at, nil
}

// Check restores from each full backup up to the next, on disks that scratch makes, and reads whatever
// that has left out. It names every object that is missing or damaged.
func (r *Reader) Check(ctx context.Context, scratch func() (kv.Disk, error), progress Progress) error {
	_, size := r.Size()
	progress.ChangeMax64(size)
	var faults []error
	note := func(err error) (fatal bool) {
		if err != nil && !slices.ContainsFunc(faults, func(e error) bool { return e.Error() == err.Error() }) {
			faults = append(faults, err)
		}
		return ctx.Err() != nil || errors.Is(err, errLocked)
	}
	if note(r.Losses()); len(r.fulls) == 0 {
		return r.explain(nil)
	}
	sound := map[string]bool{}
	for i, f := range r.fulls {
		to := kv.MaxRevision
		if i+1 < len(r.fulls) {
			to = r.fulls[i+1].last + 1 // Up to the first batch that the next one needs too.
		}
		disk, err := scratch()
		if err != nil {
			return err
		}
		way := r.route(f, to)
		rebuild, _, err := r.follow(ctx, disk, way, kv.MaxRevision, progress)
		if err == nil {
			rebuild.Close()
			for _, o := range way {
				sound[o.name] = true
			}
		}
		if note(errors.Join(err, disk.Close())) {
			return errors.Join(faults...)
		}
	}
	for _, b := range r.batches {
		if !sound[b.name] && note(r.readBatches(ctx, []object{b}, progress, func(object, store.Applied) error { return nil })) {
			break
		}
	}
	return errors.Join(faults...)
}

// fetch shows read the bytes of an object as they are stored.
func (r *Reader) fetch(ctx context.Context, o object, read func(io.Reader) error) error {
	stored, err := r.shelf.Get(ctx, o.name)
	if err != nil {
		return err
	}
	defer stored.Close()
	defer context.AfterFunc(ctx, func() { _ = stored.Close() })() // A file knows no context.
	return read(stored)
}

func (r *Reader) readFull(ctx context.Context, o object, progress io.Writer, read func(store.Source) error) error {
	return r.fetch(ctx, o, func(stored io.Reader) error {
		content, err := r.unseal(o, io.TeeReader(stored, progress))
		if err != nil {
			return err
		}
		return read(store.Source{Name: r.shelf.Path(o.name), Reader: content})
	})
}

// readBatches visits updates in order, each only once its whole batch has proved sound.
func (r *Reader) readBatches(ctx context.Context, batches []object, progress io.Writer, visit func(object, store.Applied) error) error {
	for len(batches) > 0 {
		var fetching sync.WaitGroup
		var stored [fetchObjects]bytes.Buffer
		var errs [fetchObjects]error
		n := 0
		for size := int64(0); n < min(len(batches), fetchObjects) && size < fetchBytes; n++ {
			o, into, failed := batches[n], &stored[n], &errs[n]
			size += o.bytes
			into.Grow(int(min(o.bytes, maxBatchBytes)) + bytes.MinRead)
			fetching.Go(func() {
				*failed = r.fetch(ctx, o, func(from io.Reader) error {
					if _, err := into.ReadFrom(io.LimitReader(from, maxBatchBytes)); err != nil {
						return fmt.Errorf("read %s: %w", r.shelf.Path(o.name), err)
					}
					return ctx.Err()
				})
			})
		}
		fetching.Wait()
		for i, o := range batches[:n] {
			if errs[i] != nil {
				return errs[i]
			}
			if err := r.readBatch(o, io.TeeReader(&stored[i], progress), visit); err != nil {
				return err
			}
		}
		batches = batches[n:]
	}
	return nil
}

func (r *Reader) readBatch(o object, stored io.Reader, visit func(object, store.Applied) error) error {
	content, err := r.unseal(o, stored)
	if err != nil {
		return err
	}
	updates, err := io.ReadAll(io.LimitReader(content, maxBatchBytes))
	if err != nil {
		return r.damaged(o, err)
	}
	var a store.Applied
	for c := codec.TrustingDecoder(updates); len(c.Buffer()) > 0; {
		if codeApplied(&c, &a); c.Err() != nil {
			return r.damaged(o, errors.New("an update is malformed, or of a later release"))
		}
		if err := visit(o, a); err != nil {
			return err
		}
	}
	if a.Update == nil || a.Update.Revision != o.last {
		return r.damaged(o, io.EOF)
	}
	return nil
}
