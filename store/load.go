package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

const (
	// maxFieldBytes bounds a key or an entry. In format 1, the history of a prefix
	// delete named every key that it removed.
	maxFieldBytes = 1 << 30
	// loadBatchBytes is how much of a snapshot is held in memory at a time.
	loadBatchBytes = 8 << 20
)

// A Source is a snapshot or a backup to be read.
type Source struct {
	// Name is what errors call it.
	Name string
	io.Reader
}

// MoveOn returns the higher revision at which a restore of a backup is to begin.
type MoveOn func(backup kv.Revision, rules kv.Rules) (kv.Revision, error)

// Verify reads src to its end, and returns its revision if it is whole.
func (src Source) Verify() (kv.Revision, error) {
	return src.read(func(kv.Key, entry, bool) error { return nil })
}

// Load writes src to a new disk, ready for Open, and returns its revision. A restore gives
// moveOn, which also cuts the history off. After a failure the disk is to be thrown away.
func (src Source) Load(disk kv.Disk, moveOn MoveOn) (kv.Revision, error) {
	b := batch{disk: disk}
	var values packer
	var moved kv.Revision
	revision, err := src.read(func(k kv.Key, e entry, inline bool) (err error) {
		switch {
		case k == metaKey && moveOn != nil:
			if e, moved, err = src.restored(e, moveOn); err != nil {
				return err
			}
		case inline && k.Space() == kv.Data:
			r, c := kv.Record{}, codec.Decoder(e.payload())
			if r.Code(&c); c.End() != nil {
				return src.damaged("a record is malformed")
			}
			e = values.pack(&b, defaultGrain, k, &r).entry
		}
		if b.set(k, e); b.bytes >= loadBatchBytes {
			return b.commit()
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	values.endBlock(&b, defaultGrain)
	return max(revision, moved), b.commit()
}

// A batch is a sink that gathers entries for one commit.
type batch struct {
	disk    kv.Disk
	entries overlay
	bytes   int
}

func (b *batch) set(k kv.Key, e entry) {
	b.entries.Load(k, e)
	b.bytes += len(k) + len(e)
}

func (b *batch) commit() error {
	defer func() { *b = batch{disk: b.disk} }()
	return b.disk.Commit(func(yield func(kv.Key, []byte) bool) {
		b.entries.Scan(func(k kv.Key, e entry) bool { return yield(k, e) })
	})
}

func (src Source) restored(e entry, moveOn MoveOn) (entry, kv.Revision, error) {
	m, err := decodeMeta(src.Name, e)
	if err != nil {
		return nil, 0, err
	}
	to, err := moveOn(m.applied, m.rules)
	if err != nil {
		return nil, 0, err
	}
	// Half of the range is left for the cluster's life after the restore.
	if to > kv.MaxRevision/2 {
		return nil, 0, fmt.Errorf("skipping %d revisions from %d leaves too few below 2^53; skip fewer", to-m.applied, m.applied)
	}
	m.applied, m.rules = to, kv.NewRules // A restored cluster has no older node.
	m.settled, m.tour, m.floor, m.restored = m.applied, tour{}, m.applied, m.applied
	return m.entry(), to, nil
}

// read shows each entry to visit, and tells it whether src is of a version without refs.
func (src Source) read(visit func(k kv.Key, e entry, inline bool) error) (kv.Revision, error) {
	in := bufio.NewReaderSize(src, 256<<10)
	head, _ := in.Peek(len(snapshotFormat.Encode(snapshotHeader{}))) // If it fails, so will the next read.
	inline := inlineFormat.Decode(src.Name, head, new(snapshotHeader)) == nil
	header, err := src.readHeader(in)
	if err != nil {
		return 0, err
	}
	sum := xxhash.New()
	for {
		key, err := readField(in, sum)
		if err != nil {
			return 0, src.broken(err)
		}
		if len(key) == 0 {
			return header.Revision, src.readTrailer(in, sum.Sum(nil))
		}
		k := kv.Key(key)
		e, err := readField(in, sum)
		if err != nil {
			return 0, src.broken(err)
		}
		if !slices.Contains(spaces, k.Space()) || !entry(e).intact(k) {
			return 0, src.damaged("an entry fails its checksum")
		}
		if k == metaKey {
			if _, err := decodeMeta(src.Name, e); err != nil {
				return 0, err
			}
		}
		if err := visit(k, e, inline); err != nil {
			return 0, err
		}
	}
}

func (src Source) readHeader(in io.Reader) (header snapshotHeader, err error) {
	head := make([]byte, len(snapshotFormat.Encode(header)))
	if _, err := io.ReadFull(in, head); err != nil {
		return header, src.broken(err)
	}
	err = snapshotFormat.Decode(src.Name, head, &header)
	if errors.Is(err, datadir.ErrDamaged) {
		err = src.damaged("it does not begin as a Latchkey backup does")
	}
	return header, err
}

var errFieldLength = errors.New("a length is out of range")

func readField(in *bufio.Reader, sum *xxhash.Digest) ([]byte, error) {
	head, err := in.Peek(binary.MaxVarintLen32)
	size, n := binary.Uvarint(head)
	if n == 0 && err != nil {
		return nil, err
	}
	if n <= 0 || size > maxFieldBytes {
		return nil, errFieldLength
	}
	_, _ = sum.Write(head[:n]) // It cannot fail.
	_, _ = in.Discard(n)       // Nor can this, after Peek.
	// The field grows as it arrives, so a damaged length allocates little.
	var field []byte
	for left := int(size); left > 0; left = int(size) - len(field) {
		start := len(field)
		field = append(field, make([]byte, min(left, loadBatchBytes))...)
		if _, err := io.ReadFull(in, field[start:]); err != nil {
			return nil, err
		}
	}
	_, _ = sum.Write(field)
	return field, nil
}

func (src Source) readTrailer(in io.Reader, want []byte) error {
	rest, err := io.ReadAll(io.LimitReader(in, int64(len(want))+1))
	if err != nil {
		return src.broken(err)
	} else if !slices.Equal(rest, want) {
		return src.damaged("it fails its checksum")
	}
	return nil
}

func (src Source) broken(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return src.damaged("it is cut short")
	case errors.Is(err, errFieldLength):
		return src.damaged(err.Error())
	default:
		return fmt.Errorf("read %s: %w", src.Name, err)
	}
}

func (src Source) damaged(cause string) error {
	return fmt.Errorf("%s is %w: %s; use another copy", src.Name, datadir.ErrDamaged, cause)
}
