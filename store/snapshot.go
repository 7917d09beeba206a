package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// A snapshot is a header, every entry in key order, an empty key, and a
// checksum of all that follows the header. A key and an entry each come behind
// their length. A backup is a snapshot without the history and the past.
var snapshotFormat = datadir.Format{Magic: "latchkey snapshot\n", Version: 2}

// snapshotHeader must keep its size in every version, so that a newer one is
// told from a damaged one.
type snapshotHeader struct{ Revision kv.Revision }

const (
	// maxFieldBytes bounds a key or an entry. In format 1, the history of a prefix
	// delete named every key that it removed.
	maxFieldBytes = 1 << 30
	// loadBatchBytes is how much of a snapshot is held in memory at a time.
	loadBatchBytes = 8 << 20
)

// WriteSnapshot writes all of c, for a node that is too far behind.
func (c *Cut) WriteSnapshot(w io.Writer) error { return c.write(w, *c.meta) }

// WriteBackup writes c without its history.
func (c *Cut) WriteBackup(w io.Writer) error {
	m := *c.meta
	m.floor, m.historyChunks, m.recentChunks, m.runs = m.applied, 0, 0, nil
	return c.write(w, m, historySpace, pastSpace, recentSpace)
}

func (c *Cut) write(w io.Writer, m meta, without ...kv.Space) error {
	if _, err := w.Write(snapshotFormat.Encode(snapshotHeader{Revision: m.applied})); err != nil {
		return err
	}
	// The snapshot has the overlay's records too, so none waits for a tour.
	m.settled, m.tour = m.applied, tour{}
	sum := xxhash.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), 256<<10)
	field := func(b []byte) error {
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(b)))) // The next Write reports it too.
		_, err := out.Write(b)
		return err
	}
	for _, space := range spaces {
		if slices.Contains(without, space) {
			continue
		}
		for k, e := range c.layers.span(space.All()) {
			if k == metaKey {
				e = m.entry()
			}
			if err := errors.Join(field([]byte(k)), field(e)); err != nil {
				return out.Flush() // Both fields may bear the writer's error; this returns it once.
			}
		}
	}
	if err := c.layers.damage.err(); err != nil {
		return err
	}
	_ = field(nil) // Flush reports it too.
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// A Source is a snapshot or a backup to be read.
type Source struct {
	// Name is what errors call it.
	Name string
	io.Reader
}

// Peek returns the revision that src is at, and a Source that still holds all of src.
func (src Source) Peek() (kv.Revision, Source, error) {
	var head bytes.Buffer
	header, err := src.readHeader(io.TeeReader(src, &head))
	return header.Revision, Source{src.Name, io.MultiReader(&head, src)}, err
}

// Verify reads src to its end, and returns its revision if it is whole.
func (src Source) Verify() (kv.Revision, error) {
	return src.read(func(kv.Key, entry) error { return nil })
}

// Load writes src to a new disk, ready for Open, and returns its revision. A
// skip above zero moves that revision on by so much and cuts the history off,
// as a restore must. After a failure the disk is to be thrown away.
func (src Source) Load(disk kv.Disk, skip kv.Revision) (kv.Revision, error) {
	var keys []kv.Key
	var entries []entry
	size := 0
	commit := func() error {
		err := disk.Commit(func(yield func(kv.Key, []byte) bool) {
			for i := 0; i < len(keys) && yield(keys[i], entries[i]); i++ {
			}
		})
		keys, entries, size = keys[:0], entries[:0], 0
		return err
	}
	revision, err := src.read(func(k kv.Key, e entry) (err error) {
		if k == metaKey && skip > 0 {
			e, err = src.skip(e, skip)
			if err != nil {
				return err
			}
		}
		keys, entries = append(keys, k), append(entries, e)
		size += len(k) + len(e)
		if size >= loadBatchBytes {
			return commit()
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return revision + skip, commit()
}

func (src Source) skip(e entry, by kv.Revision) (entry, error) {
	m, err := decodeMeta(src.Name, e)
	if err != nil {
		return nil, err
	}
	// Half of the range is left for the cluster's life after the restore.
	if by > kv.MaxRevision/2 || m.applied+by > kv.MaxRevision/2 {
		return nil, fmt.Errorf("skipping %d revisions from %d leaves too few below 2^53; skip fewer", by, m.applied)
	}
	m.applied, m.rules = m.applied+by, kv.NewRules // A restored cluster has no older node.
	m.settled, m.tour, m.floor, m.restored = m.applied, tour{}, m.applied, m.applied
	return m.entry(), nil
}

func (src Source) read(visit func(kv.Key, entry) error) (kv.Revision, error) {
	in := bufio.NewReaderSize(src, 256<<10)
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
		if err := visit(k, e); err != nil {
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
	if err == nil && !slices.Equal(rest, want) {
		return src.damaged("it fails its checksum")
	}
	return err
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
