package node

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/store"
)

// The names in a data directory.
const (
	storeFile = "data.db"
	logDir    = "log"
)

// disk is a node's open data directory.
type disk struct {
	dir   *datadir.Dir
	store *store.Store
	log   *wal.Log
	// roomBytes is the most that the store is expected to hold.
	roomBytes int64
	// historyRoom is how much the history may take beyond its least size.
	historyRoom atomic.Int64
	// copyBytes is the size of the rebuild that is under way.
	copyBytes atomic.Int64
	// batches has room for the one batch that the replica has under way.
	batches chan []byte
}

func openDisk(config Config) (_ *disk, _ *durable.Recovery, err error) {
	d := &disk{roomBytes: config.QuotaBytes + int64(config.holdBytes()), batches: make(chan []byte, 1)}
	d.dir, err = datadir.Open(config.DataDir)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			_ = d.close() // The cause matters more.
		}
	}()
	if err := d.dir.Assign(config.ID); err != nil {
		return nil, nil, err
	}
	if d.dir.Fresh() {
		if err := d.initialize(store.Create); err != nil {
			return nil, nil, err
		}
	}
	// The last process may have replaced the store and failed to sync its name.
	if err := d.dir.Sync(); err != nil {
		return nil, nil, err
	}
	recovery, err := d.replay()
	if err != nil {
		return nil, nil, err
	}
	d.measureRoom(config)
	return d, recovery, d.store.Upgrade()
}

// An eighth of the disk, within these bounds, is left to the data and the log before the history takes any more.
const leastReserveBytes, mostReserveBytes = 128 << 20, 1 << 30

// measureRoom lets the history take as much as the quota, or what the disk can spare.
func (d *disk) measureRoom(config Config) {
	free, size, err := d.volume()
	if err != nil {
		return // The next write fails too, and says why.
	}
	// The file's free pages are scattered, so not all will fit what is to be written. A rebuild gives way by itself.
	spare := free + d.store.FreeBytes()/2 + d.copyBytes.Load() - min(max(size/8, leastReserveBytes), mostReserveBytes)
	d.historyRoom.Store(max(0, min(config.QuotaBytes, int64(d.store.Usage().HistoryHeld-config.HistoryBytes)+spare)))
}

// volume measures the file system that the directory is on.
func (d *disk) volume() (freeBytes, bytes int64, err error) {
	var v unix.Statfs_t
	err = os.NewSyscallError("statfs", unix.Statfs(d.dir.Path(storeFile), &v))
	return int64(v.Bavail * uint64(v.Bsize)), int64(v.Blocks * uint64(v.Bsize)), err
}

func (d *disk) storeBytes() int64 { return fileBytes(d.dir.Path(storeFile)) }

// fileBytes returns the size of a file, or zero if it has none.
func fileBytes(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// readAhead brings the store's file into the page cache, until it is stopped. A walk over the
// whole store would else wait for the disk at every page, since bbolt has the kernel read no further.
func (d *disk) readAhead() (stop func()) {
	file, err := os.Open(d.dir.Path(storeFile))
	if err != nil {
		return func() {} // The walk is only slower.
	}
	go func() { _, _ = io.Copy(io.Discard, file) }()
	return func() { _ = file.Close() }
}

// replay opens the store, and brings it up to date from the log.
func (d *disk) replay() (*durable.Recovery, error) {
	path := d.dir.Path(storeFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, datadir.Damaged(path, "it is missing")
	}
	bolt, err := store.OpenBolt(path, path, d.roomBytes)
	if err != nil {
		return nil, err
	}
	d.store, err = store.Open(bolt)
	if err != nil {
		return nil, err
	}
	recovery := durable.NewRecovery(d.store, path)
	d.log, err = wal.Open(d.dir.Path(logDir), false, func(_ wal.Seq, batch []byte) error { return recovery.Replay(batch) })
	return recovery, err
}

// initialize gives a fresh directory its store and an empty log.
func (d *disk) initialize(fill func(kv.Disk) error) error {
	s, err := d.buildStore(fill, func(*store.Store) error { return nil })
	if err != nil {
		return err
	}
	if err := s.Close(); err != nil {
		return err
	}
	log, err := wal.Open(d.dir.Path(logDir), true, func(wal.Seq, []byte) error { return nil })
	if err != nil {
		return err
	}
	if err := log.Close(); err != nil {
		return err
	}
	return d.dir.MarkInitialized()
}

// buildStore fills a temporary file and opens it. If accept agrees, that file
// replaces the directory's store in one step.
func (d *disk) buildStore(fill func(kv.Disk) error, accept func(*store.Store) error) (*store.Store, error) {
	temp, bolt, err := d.newStoreFile()
	if err != nil {
		return nil, err
	}
	defer os.Remove(temp)
	if err := fill(bolt); err != nil {
		return nil, errors.Join(err, bolt.Close())
	}
	s, err := store.Open(bolt)
	if err != nil {
		return nil, err
	}
	err = accept(s)
	if err == nil {
		err = s.Upgrade()
	}
	if err == nil {
		err = d.installStoreFile(temp)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// newStoreFile opens an empty disk in a temporary file, which the caller installs or removes.
func (d *disk) newStoreFile() (path string, _ kv.Disk, _ error) {
	temp, err := d.dir.TempFile("data-*.db")
	if err != nil {
		return "", nil, err
	}
	_ = temp.Close() // Nothing was written to it.
	bolt, err := store.OpenBolt(temp.Name(), d.dir.Path(storeFile), d.roomBytes)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(temp.Name()))
	}
	return temp.Name(), bolt, nil
}

// installStoreFile makes a file the directory's store. After store.ErrInDoubt, a restart may find either.
func (d *disk) installStoreFile(path string) error {
	if err := os.Rename(path, d.dir.Path(storeFile)); err != nil {
		return err
	}
	if err := d.dir.Sync(); err != nil {
		return fmt.Errorf("%w: the data directory could not be synced after its store was replaced: %w", store.ErrInDoubt, err)
	}
	return nil
}

func (d *disk) close() (err error) {
	if d.log != nil {
		err = d.log.Close()
	}
	if d.store != nil {
		err = errors.Join(err, d.store.Close())
	}
	return errors.Join(err, d.dir.Close())
}

// writeLog appends the replica's batches until the loop ends.
func (n *Node) writeLog() {
	for batch := range n.disk.batches {
		began := time.Now()
		seq, err := n.disk.log.Append(batch)
		n.metrics.fsync.Observe(time.Since(began).Seconds())
		if err != nil {
			n.log.Error("the log cannot be written; this node acknowledges nothing until it can", "error", err)
		}
		n.deliver(input{call: func() { n.replica.Logged(seq, err) }})
	}
}

func (n *Node) flush(f *store.Flush) {
	began := time.Now()
	err := f.Commit()
	n.metrics.flush.Observe(time.Since(began).Seconds())
	if err != nil {
		n.log.Error("the store cannot be written; its updates stay in the log until it can", "error", err)
	} else {
		n.care.noteHeadway()
	}
	n.disk.measureRoom(n.config)
	n.inbox.post(input{call: func() { n.replica.Flushed(err) }})
}

func (n *Node) trim(keep wal.Seq) {
	if err := n.disk.log.Trim(keep); err != nil {
		n.log.Warn("the log cannot be trimmed", "error", err)
	}
}
