package store

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime/debug"
	"syscall"
	"time"
	"unsafe"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/latchkey-kv/latchkey/internal/datadir"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// fillPercent is how full bbolt leaves a page that it splits. It lies between
// what suits random keys and what suits ascending ones.
const fillPercent = 0.75

// boltDisk is a kv.Disk in one bbolt file, with a bucket for each space.
type boltDisk struct {
	db   *bolt.DB
	name string
}

// OpenBolt opens or creates the bbolt file at path, with room for about
// roomBytes of entries. Errors call it name.
func OpenBolt(path, name string, roomBytes int64) (disk kv.Disk, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = datadir.Damaged(name, fmt.Sprintf("its list of free pages is unreadable (%v)", cause))
		}
	}()
	// A store always has a read transaction open, and a remap would wait for it
	// for ever. So the mapping is made at once, larger than the file may grow.
	const slackBytes = 2 << 30
	maxBytes := 4*roomBytes + slackBytes
	if info, err := os.Stat(path); err == nil {
		maxBytes = max(maxBytes, info.Size()+slackBytes)
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		Timeout:         time.Second,
		InitialMmapSize: int(maxBytes + slackBytes),
		MaxSize:         int(maxBytes),
		FreelistType:    bolt.FreelistMapType,
		NoStatistics:    true,
	})
	var system syscall.Errno
	switch {
	case err == nil:
		return &boltDisk{db: db, name: name}, nil
	case errors.As(err, &system), errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("open %s: %w", name, err)
	default:
		return nil, datadir.Damaged(name, err.Error())
	}
}

func (d *boltDisk) Name() string { return d.name }

func (d *boltDisk) Close() error { return d.db.Close() }

func (d *boltDisk) Commit(writes iter.Seq2[kv.Key, []byte]) error {
	return d.db.Update(func(tx *bolt.Tx) (err error) {
		var space kv.Space
		var bucket *bolt.Bucket
		for k, value := range writes {
			if k.Space() != space {
				space = k.Space()
				if bucket, err = tx.CreateBucketIfNotExists([]byte{byte(space)}); err != nil {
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
	})
}

// keyBytes lends k's bytes to bbolt, which does not change them.
func keyBytes(k kv.Key) []byte { return unsafe.Slice(unsafe.StringData(string(k)), len(k)) }

// boltImage is a read transaction. Its buckets are looked up once, and from
// then on a read changes nothing in it, so goroutines can share it.
type boltImage struct {
	tx      *bolt.Tx
	buckets [256]*bolt.Bucket
}

func (d *boltDisk) Image() (_ kv.Image, err error) {
	tx, err := d.db.Begin(false)
	if err != nil {
		return nil, err
	}
	image, ready := &boltImage{tx: tx}, false
	defer func() {
		if !ready { // A damaged page has panicked.
			image.Close()
		}
	}()
	for _, space := range spaces {
		image.buckets[space] = tx.Bucket([]byte{byte(space)})
	}
	ready = true
	return image, nil
}

func (i *boltImage) Close() { _ = i.tx.Rollback() } // It fails only if closed already.

func (i *boltImage) Get(k kv.Key) []byte {
	if bucket := i.buckets[k.Space()]; bucket != nil {
		return bucket.Get(keyBytes(k))
	}
	return nil
}

func (i *boltImage) Seek(from kv.Key) kv.Cursor {
	bucket := i.buckets[from.Space()]
	if bucket == nil {
		return func() (kv.Key, []byte) { return "", nil }
	}
	cursor := bucket.Cursor()
	key, value := cursor.Seek(keyBytes(from))
	return func() (kv.Key, []byte) {
		k, v := kv.Key(key), value
		if key != nil {
			key, value = cursor.Next()
		}
		return k, v
	}
}

func (i *boltImage) Check() (first error) {
	for err := range i.tx.Check() {
		if first == nil {
			first = err
		}
	}
	return first
}
