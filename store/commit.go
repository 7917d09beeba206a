package store

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// bbolt commits in two steps. It writes the new tree to free pages and syncs
// them, and then it writes a header that points to them and syncs that.
//
// A failure before the header is written, as on a full disk, has touched only
// free pages. The commit may be tried again, and then writes all its pages anew,
// so it does not matter what the kernel did with the first ones.
//
// A failure after that leaves the commit in doubt: the disk may hold either
// header. bbolt rolls back, but takes its list of free pages from the new header.
// That list has the pages of the old tree, which open images still read and a
// power loss may bring back. Another commit would overwrite them, so there is
// none until the file has been opened again.

// ErrInDoubt reports a commit that failed after it had written its header, or the like.
var ErrInDoubt = errors.New("a commit may or may not have reached the disk")

// fillPercent is how full bbolt leaves a page that it splits. It lies between
// what suits random keys and what suits ascending ones.
const fillPercent = 0.75

func (d *boltDisk) Commit(writes iter.Seq2[kv.Key, []byte]) error {
	if d.doubt != nil {
		return d.doubt
	}
	return d.call(func() error { return d.commit(writes) })
}

func (d *boltDisk) commit(writes iter.Seq2[kv.Key, []byte]) error {
	var id int
	err := d.transact(func(tx *bolt.Tx) error {
		id = tx.ID()
		return writeAll(tx, writes)
	})
	if err == nil || d.rolledBack(id) {
		return err
	}
	d.doubt = fmt.Errorf("%w: %w", ErrInDoubt, err)
	return d.doubt
}

// rolledBack reports whether bbolt is as it was before the transaction with this
// id, which failed. Its errors do not say at which step.
func (d *boltDisk) rolledBack(id int) bool {
	next, err := d.db.Begin(true)
	if err != nil {
		return false
	}
	defer func() { _ = next.Rollback() }() // It has written nothing.
	// The id alone could mislead. The kernel may drop a header that it failed to
	// write, and so show the old one again after bbolt has read the new one.
	root, err := next.Page(int(next.Cursor().Bucket().Root()))
	return err == nil && next.ID() == id && root.Type != "free"
}

func writeAll(tx *bolt.Tx, writes iter.Seq2[kv.Key, []byte]) (err error) {
	var space kv.Space
	var bucket *bolt.Bucket
	for k, value := range writes {
		if k.Space() != space {
			space = k.Space()
			bucket, err = tx.CreateBucketIfNotExists([]byte{byte(space)})
			if err != nil {
				return err
			}
			bucket.FillPercent = fillPercent
		}
		if value == nil {
			err = bucket.Delete(keyBytes(k))
		} else {
			err = bucket.Put(keyBytes(k), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rewriteHeaders ends any doubt that the last process left about a checked file.
// Its last header may be only in the page cache, where it reads well but would
// not outlive a power loss. A sync alone would not do, since the kernel marks a
// page clean when it fails to write it.
func rewriteHeaders(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	sector := make([]byte, 512)
	if _, err := io.ReadFull(file, sector); err != nil {
		return err
	}
	first, err := readBoltMeta(sector, 0)
	if err != nil {
		return err
	}
	headers := io.NewSectionReader(file, 0, 2*int64(first.PageBytes))
	if _, err := io.Copy(io.NewOffsetWriter(file, 0), headers); err != nil {
		return err
	}
	return file.Sync()
}
