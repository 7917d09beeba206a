package etcdfile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"
	"unsafe"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// mappedBytes is about how much of the file is read before its mapping is given back.
	mappedBytes = 32 << 20
	// maxNamed is how many of the things that cannot be carried over are named.
	maxNamed = 10
)

// Contents says what a file held.
type Contents struct {
	Revision kv.Revision `json:"revision"`
	Keys     int         `json:"keys"`
	Leases   int         `json:"leases"`
	Users    int         `json:"users"`
	Roles    int         `json:"roles"`
	// Closed is set if etcd demanded that its callers sign in.
	Closed bool `json:"auth_enabled"`
}

type reader struct {
	Contents
	ctx      context.Context
	file     *os.File
	progress io.Writer
	to       *store.Rebuild
	leases   map[kv.LeaseID]bool
	refused  []error
	buffer   []byte

	db *bolt.DB
	tx *bolt.Tx
	// mapped is how much has been read since db was opened.
	mapped int
}

// Read puts the present keys, the leases, the users and the roles of a file into an empty store. Errors
// call the file by a name. The file's bytes go to progress as they are checked, and then those of the keys.
func Read(ctx context.Context, name string, file *os.File, to *store.Rebuild, progress io.Writer) (_ Contents, err error) {
	if err := verify(ctx, name, file, progress); err != nil {
		return Contents{}, err
	}
	r := &reader{ctx: ctx, file: file, progress: progress, to: to, leases: map[kv.LeaseID]bool{}}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil { // bbolt's way to report bad pages. It may then hold its locks for ever.
			err = fmt.Errorf("%v", cause)
		} else {
			r.close()
		}
		if err != nil {
			err = fmt.Errorf("restore etcd's snapshot %s: %w", name, err)
		}
	}()
	for _, step := range [...]func() error{r.open, r.readRevision, r.readLeases, r.readTenants, r.readKeys} {
		if err := step(); err != nil {
			return Contents{}, err
		}
	}
	if n := len(r.refused); n > 0 {
		return Contents{}, errors.Join(append(r.refused[:min(n, maxNamed)],
			fmt.Errorf("so nothing was restored; change or delete all such (%d) in etcd, and save another snapshot", n))...)
	}
	return r.Contents, nil
}

func verify(ctx context.Context, name string, file *os.File, progress io.Writer) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	const sectorBytes = 512
	if info.Size()%sectorBytes != sha256.Size {
		return fmt.Errorf("%s begins as etcd's snapshot does, but lacks the checksum at its end, so it is cut short or was copied "+
			"from a data directory; save one with 'etcdctl snapshot save', or with 'latchkey backup'", name)
	}
	size, sum, want := info.Size()-sha256.Size, sha256.New(), make([]byte, sha256.Size)
	for at := int64(0); at < size && err == nil; at += mappedBytes {
		_, err = io.Copy(io.MultiWriter(sum, progress), io.NewSectionReader(file, at, min(mappedBytes, size-at)))
		err = errors.Join(err, ctx.Err())
	}
	if err == nil {
		_, err = file.ReadAt(want, size)
	}
	if err == nil && !bytes.Equal(sum.Sum(nil), want) {
		return fmt.Errorf("etcd's snapshot %s is damaged: it fails its checksum; use another copy", name)
	}
	return err
}

// openBolt opens the database in a file, which may be nameless, and which stays the caller's to close.
func openBolt(file *os.File, options bolt.Options) (*bolt.DB, error) {
	options.Timeout = time.Second
	options.OpenFile = func(name string, _ int, _ os.FileMode) (*os.File, error) {
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewFile(uintptr(fd), name), err
	}
	return bolt.Open(file.Name(), 0, &options)
}

func (r *reader) open() (err error) {
	if r.db, err = openBolt(r.file, bolt.Options{ReadOnly: true}); err == nil {
		r.tx, err = r.db.Begin(false)
	}
	if err == nil && r.tx.Bucket([]byte(keyBucket)) == nil {
		return errors.New("it is another program's database, with no bucket of keys")
	}
	return err
}

func (r *reader) close() {
	if r.tx != nil {
		_ = r.tx.Rollback() // A reader has nothing to lose.
	}
	if r.db != nil {
		_ = r.db.Close()
	}
	r.db, r.tx, r.mapped = nil, nil, 0
}

// refresh opens the file anew if much of it has been read, since mapped pages count as the process's memory.
func (r *reader) refresh() error {
	if r.mapped < mappedBytes {
		return nil
	}
	r.close()
	return errors.Join(r.ctx.Err(), r.open())
}

func (r *reader) get(bucket string, key []byte) []byte {
	if b := r.tx.Bucket([]byte(bucket)); b != nil {
		return b.Get(key)
	}
	return nil
}

// each visits the entries of a bucket, which are valid only meanwhile.
func (r *reader) each(bucket string, visit func(key, value []byte) error) error {
	for from := []byte{}; r.tx.Bucket([]byte(bucket)) != nil; {
		cursor := r.tx.Bucket([]byte(bucket)).Cursor()
		key, value := cursor.Seek(from)
		for ; key != nil && r.mapped < mappedBytes; key, value = cursor.Next() {
			r.mapped += len(key) + len(value) + entryBytes
			if err := visit(key, value); err != nil {
				return err
			}
		}
		from = bytes.Clone(key)
		if err := r.refresh(); err != nil || from == nil {
			return err
		}
	}
	return nil
}

func (r *reader) refuse(format string, args ...any) {
	var cause error
	if len(r.refused) < maxNamed {
		cause = fmt.Errorf(format, args...)
	}
	r.refused = append(r.refused, cause)
}

// readRevision finds where etcd would go on. A compaction may have removed the last versions.
func (r *reader) readRevision() error {
	last, _ := r.tx.Bucket([]byte(keyBucket)).Cursor().Last()
	r.Revision = 1
	for _, key := range [...][]byte{last, r.get(metaBucket, []byte(scheduledCompact)), r.get(metaBucket, []byte(finishedCompact))} {
		if len(key) >= revisionBytes {
			r.Revision = max(r.Revision, kv.Revision(binary.BigEndian.Uint64(key)))
		}
	}
	return nil
}

// put stores what has no revision of its own in etcd.
func (r *reader) put(k kv.Key, record kv.Record) error {
	record.Revision, record.Created, record.Version = r.Revision, r.Revision, 1
	return r.to.Put(k, record)
}

// readLeases starts each TTL again, as a new leader does in etcd.
func (r *reader) readLeases() error {
	return r.each(leaseBucket, func(_, value []byte) error {
		var lease leasepb.Lease
		if err := proto.Unmarshal(value, &lease); err != nil {
			return err
		}
		id, seconds := kv.LeaseID(lease.ID), min(max(lease.TTL, 1), int64(command.MaxLeaseTTL/time.Second))
		r.leases[id] = true
		r.Leases++
		return r.put(id.Key(), kv.Record{TTL: time.Duration(seconds) * time.Second, TimedAt: r.Revision})
	})
}

func (r *reader) readKeys() error {
	return inOrder(func(latest *window[extent]) error {
		return r.each(keyBucket, func(key, value []byte) error {
			switch name := nameIn(value); {
			case len(name) == 0: // It only marks a revision.
			case len(key) > revisionBytes:
				latest.delete(name)
			default:
				latest.set(name, r.extentOf(value))
			}
			return nil
		})
	}, r.readKey)
}

// nameIn returns the first field of a KeyValue, without copying the rest.
func nameIn(version []byte) (name []byte) {
	if field, _, n := protowire.ConsumeTag(version); field == 1 {
		name, _ = protowire.ConsumeBytes(version[n:])
	}
	return name
}

// An extent is where a version lies in the file. To read it there costs far less than a lookup through the mapping.
type extent struct {
	offset, size int64
	// copied has the version itself if bbolt has shown it from elsewhere, as it may in a tiny bucket.
	copied *[]byte
}

func (r *reader) extentOf(version []byte) extent {
	offset := int64(uintptr(unsafe.Pointer(unsafe.SliceData(version))) - r.db.Info().Data)
	if offset < 0 || offset >= r.tx.Size() {
		return extent{copied: new(bytes.Clone(version))}
	}
	return extent{offset: offset, size: int64(len(version))}
}

func (r *reader) readKey(name string, at extent) (err error) {
	var item mvccpb.KeyValue
	version := slices.Grow(r.buffer[:0], int(at.size))[:at.size]
	if r.buffer = version; at.copied != nil {
		version = *at.copied
	} else {
		_, err = r.file.ReadAt(version, at.offset)
	}
	if err := cmp.Or(err, r.ctx.Err(), proto.Unmarshal(version, &item)); err != nil {
		return fmt.Errorf("the key %.100q: %w", name, err)
	}
	_, _ = r.progress.Write(version) // Only a bar is drawn.
	record := kv.Record{
		Revision: kv.Revision(item.ModRevision), Created: kv.Revision(item.CreateRevision), Version: kv.Version(item.Version),
		Lease: kv.LeaseID(item.Lease), Value: item.Value,
	}
	switch r.Keys++; {
	case len(name) > command.MaxKeyBytes:
		r.refuse("the key %.100q has %d bytes, and the most is %d", name, len(name), command.MaxKeyBytes)
	case len(item.Value) > command.MaxValueBytes:
		r.refuse("the key %q has a value of %d bytes, and the most is %d", name, len(item.Value), command.MaxValueBytes)
	case record.Lease != 0 && !r.leases[record.Lease]:
		r.refuse("the key %q is on the lease %x, which the file lacks", name, record.Lease)
	case !record.Exists() || record.Revision > r.Revision:
		r.refuse("the key %q has the revision %d, which cannot be", name, item.ModRevision)
	case r.refused == nil:
		return r.to.Put(kv.Data.Key(name), record)
	}
	return nil
}
