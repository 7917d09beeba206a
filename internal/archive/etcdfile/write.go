package etcdfile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// commitBytes is how much is written in one transaction, which bbolt holds in memory.
const commitBytes = 4 << 20

// A writer does nothing more after its first error.
type writer struct {
	ctx     context.Context
	records kv.Content
	now     kv.ServiceTime
	db      *bolt.DB
	tx      *bolt.Tx
	bytes   int
	err     error
	// versions counts those that are written, which gives each a place of its own.
	versions uint64
	// standIns are the leases made up for keys that end in another way, by their seconds.
	standIns map[int64]int64
	// holds has when the last holder of each shared lock ends.
	holds map[string]kv.ServiceTime
}

// Write fills an empty file with a cut, which is compacted at its revision, and leaves its offset at the end.
func Write(ctx context.Context, cut *store.Cut, file *os.File) error {
	size, err := writeDatabase(ctx, cut, file)
	if err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, file, size); err != nil {
		return err
	}
	_, err = file.Write(sum.Sum(nil))
	return errors.Join(err, file.Truncate(size+sha256.Size))
}

func writeDatabase(ctx context.Context, cut *store.Cut, file *os.File) (size int64, err error) {
	w := &writer{ctx: ctx, now: cut.Clock(), standIns: map[int64]int64{}, holds: map[string]kv.ServiceTime{}}
	if w.db, err = openBolt(file, bolt.Options{NoSync: true, NoGrowSync: true}); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, w.db.Close()) }()
	err = cut.Read(func(records kv.Content) {
		w.records = records
		w.writeLeases()
		w.writeTenants()
		w.writeKeys(max(uint64(cut.Revision()), 1))
	})
	w.commit()
	return size, cmp.Or(err, w.err, w.db.View(func(tx *bolt.Tx) error {
		size = tx.Size()
		return nil
	}))
}

func (w *writer) put(name string, key, value []byte) {
	var bucket *bolt.Bucket
	if w.err == nil && w.tx == nil {
		w.tx, w.err = w.db.Begin(true)
	}
	if w.err == nil {
		bucket, w.err = w.tx.CreateBucketIfNotExists([]byte(name))
	}
	if w.err == nil {
		bucket.FillPercent = 1
		w.err = bucket.Put(key, value)
	}
	if w.bytes += len(key) + len(value) + entryBytes; w.bytes >= commitBytes {
		w.commit()
	}
}

func (w *writer) putMessage(bucket string, key []byte, message proto.Message) {
	value, err := proto.Marshal(message)
	w.err = cmp.Or(w.err, err)
	w.put(bucket, key, value)
}

func (w *writer) commit() {
	if w.err = cmp.Or(w.err, w.ctx.Err()); w.tx != nil && w.err == nil {
		w.err = w.tx.Commit()
	} else if w.tx != nil {
		_ = w.tx.Rollback() // The cause matters more.
	}
	w.tx, w.bytes = nil, 0
}

func seconds(d time.Duration) int64 { return max(int64(math.Ceil(d.Seconds())), 1) }

func (w *writer) putLease(id, seconds int64) {
	w.putMessage(leaseBucket, number(uint64(id)), &leasepb.Lease{ID: id, TTL: seconds})
}

func (w *writer) writeLeases() {
	for k, lease := range w.records.Heads(kv.Leases.All()) {
		w.putLease(int64(k.Lease()), seconds(lease.TTL))
	}
}

func (w *writer) writeKeys(revision uint64) {
	const numberBytes = 8
	_ = inOrder(func(next *window[struct{}]) error { // The errors are the writer's own.
		var name []byte
		for k, head := range w.records.Heads(kv.Data.All()) {
			name = append(append(name[:0], number(uint64(head.Revision))...), k...)
			next.set(name, struct{}{})
		}
		return w.err
	}, func(name string, _ struct{}) error {
		k := kv.Key(name[numberBytes:])
		r, _ := w.records.Borrow(k)
		w.versions++
		w.putMessage(keyBucket, revisionKey(uint64(r.Revision), w.versions), &mvccpb.KeyValue{
			Key: []byte(k.Name()), Value: r.Value, Lease: w.leaseOf(k, &r),
			CreateRevision: int64(r.Created), ModRevision: int64(r.Revision), Version: int64(r.Version),
		})
		return w.err
	})
	// etcd's tools take the last version's revision for the file's. So the empty key, which no client can name, is deleted there.
	w.put(keyBucket, append(revisionKey(revision, w.versions+1), deletionMark), []byte{})
	w.put(metaBucket, []byte(scheduledCompact), revisionKey(revision, 0))
	w.put(metaBucket, []byte(finishedCompact), revisionKey(revision, 0))
}

// leaseOf returns a key's lease. If the key ends by a TTL or with a lock, it gets one for the time that is left.
func (w *writer) leaseOf(k kv.Key, r *kv.Record) int64 {
	if r.Lease != 0 || r.TTL == 0 && r.Lock == "" {
		return int64(r.Lease)
	}
	ends, timed := w.records.Ends(k)
	if r.Lock != "" && (!timed || w.holdEnds(r) < ends) {
		ends = w.holdEnds(r)
	}
	left := seconds(time.Duration(ends - w.now))
	if w.standIns[left] == 0 {
		w.standIns[left] = 1<<62 | rand.Int64()
		w.putLease(w.standIns[left], left)
	}
	return w.standIns[left]
}

// holdEnds returns when the lock to which a record is tied is free at the latest, unless it is renewed.
func (w *writer) holdEnds(r *kv.Record) kv.ServiceTime {
	latest, known := w.holds[r.Lock]
	if !known {
		latest, _ = w.records.Ends(kv.Locks.Key(r.Lock))
	}
	if !known && r.Token != 0 {
		for k := range w.records.Heads(kv.Waiters.Key(r.Lock + kv.Separator).AsPrefix()) {
			ends, _ := w.records.Ends(k)
			latest = max(latest, ends)
		}
		w.holds[r.Lock] = latest
	}
	return latest
}
