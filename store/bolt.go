package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// boltDisk is a kv.Disk in one bbolt file, with a bucket for each space.
type boltDisk struct {
	db *bolt.DB
	// file is db's own.
	file *os.File
	name string
	// wreck is set once bbolt has panicked. It may then hold its own locks for
	// ever, so it is not called again, not even to close.
	wreck *damage
	// doubt is set once a commit has ended in ErrInDoubt. No other may follow.
	doubt error
	// transact is db.Update. Tests replace it, to stand for a failing disk.
	transact func(func(*bolt.Tx) error) error
}

// OpenBolt opens or creates the bbolt file at path, with room for about
// roomBytes of entries. Errors call it name. The caller keeps other processes
// away from the file.
func OpenBolt(path, name string, roomBytes int64) (kv.Disk, error) {
	wreck := &damage{disk: name}
	size, err := checkFile(path, wreck)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	if err := wreck.err(); err != nil {
		return nil, err
	}
	if size > 0 {
		if err := rewriteHeaders(path); err != nil {
			return nil, fmt.Errorf("open %s: %w", name, err)
		}
	}
	// A store always has a read transaction open, and a remap would wait for it
	// for ever. So the mapping is made at once, larger than the file may grow.
	const slackBytes = 2 << 30
	maxBytes := max(4*roomBytes, size) + slackBytes
	d := &boltDisk{name: name, wreck: wreck}
	d.db, err = bolt.Open(path, 0o600, &bolt.Options{
		Timeout:         time.Second,
		InitialMmapSize: int(maxBytes + slackBytes),
		MaxSize:         int(maxBytes),
		FreelistType:    bolt.FreelistMapType,
		OpenFile: func(path string, flag int, mode os.FileMode) (_ *os.File, err error) {
			d.file, err = os.OpenFile(path, flag, mode)
			return d.file, err
		},
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	d.transact = d.db.Update
	return d, nil
}

// checkFile returns the size of the file at path, and reports damage to the pages that
// bbolt must not see unchecked.
func checkFile(path string, found *damage) (size int64, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return 0, err
	}
	return info.Size(), withMapping(file, info.Size(), found, func(mapped []byte) error {
		m, err := latestBoltMeta(mapped)
		if err != nil {
			return err
		}
		return checkPages(context.Background(), mapped, m, leavesAtOpen)
	})
}

// withMapping shows a file to check, and reports its error as damage.
func withMapping(file *os.File, size int64, found *damage, check func([]byte) error) error {
	mapped, err := syscall.Mmap(int(file.Fd()), 0, int(size), syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	_ = unix.Madvise(mapped, unix.MADV_RANDOM) // It only saves reading the values around each page.
	found.guard(func() {
		if err := check(mapped); err != nil {
			found.report("%v", err)
		}
	})
	return syscall.Munmap(mapped)
}

// Verify checks every page of the last commit. A reader keeps those from being used again.
func (d *boltDisk) Verify(ctx context.Context) error {
	var reader *bolt.Tx
	headers := make([]byte, 2*maxPageBytes)
	err := d.call(func() error {
		writer, err := d.db.Begin(true) // No commit may come between the headers and the reader.
		if err != nil {
			return err
		}
		defer func() { _ = writer.Rollback() }() // It has written nothing.
		if _, err := d.file.ReadAt(headers, 0); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		reader, err = d.db.Begin(false)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = d.call(reader.Rollback) }() // A reader has nothing to lose.
	found := &damage{disk: d.name}
	err = withMapping(d.file, reader.Size(), found, func(mapped []byte) error {
		m, err := latestBoltMeta(headers)
		if err != nil {
			return err
		}
		return checkPages(ctx, mapped, m, math.MaxInt)
	})
	return cmp.Or(ctx.Err(), found.err(), err)
}

func (d *boltDisk) FreeBytes() int64 {
	stats := d.db.Stats()
	return int64(stats.FreePageN+stats.PendingPageN) * int64(os.Getpagesize())
}

// call runs code that takes bbolt's locks.
func (d *boltDisk) call(f func() error) (err error) {
	if d.wreck.err() == nil && d.wreck.guard(func() { err = f() }) {
		return err
	}
	return d.wreck.err()
}

func (d *boltDisk) Name() string { return d.name }

func (d *boltDisk) Close() error { return d.call(d.db.Close) }

// keyBytes lends k's bytes to bbolt, which does not change them.
func keyBytes(k kv.Key) []byte { return unsafe.Slice(unsafe.StringData(string(k)), len(k)) }

func borrowedKey(b []byte) kv.Key { return kv.Key(unsafe.String(unsafe.SliceData(b), len(b))) }

// boltImage is a read transaction. Its buckets are looked up once, and from
// then on a read changes nothing in it, so goroutines can share it.
type boltImage struct {
	disk    *boltDisk
	tx      *bolt.Tx
	buckets [256]*bolt.Bucket
	// spare is the cursor of the last search. A new one costs five allocations.
	spare atomic.Pointer[bolt.Cursor]
}

func (d *boltDisk) Image() (kv.Image, error) {
	image := &boltImage{disk: d}
	if err := d.call(image.begin); err != nil {
		return nil, err
	}
	return image, nil
}

func (i *boltImage) begin() (err error) {
	i.tx, err = i.disk.db.Begin(false)
	if err != nil {
		return err
	}
	for _, space := range spaces {
		i.buckets[space] = i.tx.Bucket([]byte{byte(space)})
	}
	return nil
}

func (i *boltImage) Close() { _ = i.disk.call(i.tx.Rollback) } // A reader has nothing to lose.

func (i *boltImage) Bytes() int64 { return i.tx.Size() }

// search calls f with a cursor at the first entry from k on, unless k's space has no bucket.
func (i *boltImage) search(k kv.Key, f func(at *bolt.Cursor, key, value []byte)) {
	bucket := i.buckets[k.Space()]
	if bucket == nil {
		return
	}
	cursor := i.spare.Swap(nil)
	if cursor == nil || cursor.Bucket() != bucket {
		cursor = bucket.Cursor()
	}
	key, value := cursor.Seek(keyBytes(k))
	f(cursor, key, value)
	i.spare.Store(cursor)
}

func (i *boltImage) Get(k kv.Key) (found []byte) {
	i.search(k, func(_ *bolt.Cursor, key, value []byte) {
		if kv.Key(key) == k {
			found = value
		}
	})
	return found
}

func (i *boltImage) Before(k kv.Key) (kv.Key, []byte) {
	var key, value []byte
	i.search(k, func(at *bolt.Cursor, above, _ []byte) {
		if above == nil {
			key, value = at.Last()
		} else {
			key, value = at.Prev()
		}
	})
	return borrowedKey(key), value
}

func (i *boltImage) Seek(from kv.Key) kv.Cursor {
	bucket := i.buckets[from.Space()]
	if bucket == nil {
		return func() (kv.Key, []byte) { return "", nil }
	}
	cursor := bucket.Cursor()
	key, value := cursor.Seek(keyBytes(from))
	return func() (kv.Key, []byte) {
		k, v := borrowedKey(key), value
		if key != nil {
			key, value = cursor.Next()
		}
		return k, v
	}
}
