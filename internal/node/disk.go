package node

import (
	"errors"
	"fmt"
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

// reserveBytes of the disk are left to the data and the log, before the history takes any more.
const reserveBytes = 1 << 30

// measureRoom lets the history take as much as the quota, or what the disk can spare.
func (d *disk) measureRoom(config Config) {
	var volume unix.Statfs_t
	if unix.Statfs(config.DataDir, &volume) != nil {
		return // The next write fails too, and says why.
	}
	// The file's free pages are scattered, so not all will fit what is to be written.
	free := int64(volume.Bavail)*int64(volume.Bsize) + d.store.FreeBytes()/2
	d.historyRoom.Store(historyRoom(config, int64(d.store.Usage().HistoryHeld), free))
}

func historyRoom(config Config, heldBytes, freeBytes int64) int64 {
	return max(0, min(config.QuotaBytes, heldBytes-int64(config.HistoryBytes)+freeBytes-reserveBytes))
}

// verify checks what a start has left unread, and stops the node if that is damaged.
func (n *Node) verify() {
	if err := n.disk.store.Verify(n.life); errors.Is(err, datadir.ErrDamaged) {
		n.call(func() { n.abort(err) })
	}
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
	temp, err := d.dir.TempFile("data-*.db")
	if err != nil {
		return nil, err
	}
	defer os.Remove(temp.Name())
	if err := temp.Close(); err != nil {
		return nil, err
	}
	path := d.dir.Path(storeFile)
	bolt, err := store.OpenBolt(temp.Name(), path, d.roomBytes)
	if err != nil {
		return nil, err
	}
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
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := d.dir.Sync(); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", errStoreAdrift, err), s.Close())
	}
	return s, nil
}

// errStoreAdrift means that neither store's file is sure to survive a restart.
var errStoreAdrift = errors.New("the data directory could not be synced after its store was replaced")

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
	}
	n.disk.measureRoom(n.config)
	n.inbox.post(input{call: func() { n.replica.Flushed(err) }})
}

func (n *Node) trim(keep wal.Seq) {
	if err := n.disk.log.Trim(keep); err != nil {
		n.log.Warn("the log cannot be trimmed", "error", err)
	}
}
