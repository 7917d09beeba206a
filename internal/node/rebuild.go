package node

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/gossip"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// leastFreeBytes is the least that a node rebuilds its file for, by itself.
	leastFreeBytes = 16 << 20
	// stepBytes is how much the copy gains while a flush waits.
	stepBytes = 4 << 20
	// marginBytes of the disk are left to writes: both files grow by 16 MiB at a time, and so may the log.
	marginBytes = 64 << 20
	// hearingTime is how long the others get to hear that a node is queued.
	hearingTime = 300 * time.Millisecond
)

var errSnapshotFirst = errors.New("this node is copying a snapshot")

func (d *disk) mostlyFree() bool {
	free := d.store.FreeBytes()
	return free >= leastFreeBytes && 2*free > d.storeBytes()
}

// roomToRebuild returns an error unless the disk can take the rest of a copy that has so many bytes.
func (d *disk) roomToRebuild(copiedBytes int64) error {
	needed := max(d.store.UsedBytes()-copiedBytes, 0) + marginBytes
	free, _, err := d.volume()
	if err == nil && free < needed {
		err = fmt.Errorf("a rebuild of %s needs %d MiB more of the disk, which has %d: %w", storeFile, needed>>20, free>>20, syscall.ENOSPC)
	}
	return err
}

// awaitTurn lets one node rebuild at a time: none while another does, and of those that are
// queued the lowest. That only spares the cluster's speed, so gossip is sure enough.
func (n *Node) awaitTurn() error {
	n.announce(gossip.Queued)
	heard := time.Now().Add(hearingTime)
	return poll(n.life, func() bool {
		n.care.noteHeadway() // The wait is for the headway of others.
		peers := n.network.pool.Peers()
		return len(peers) < 2 || time.Now().After(heard) && !slices.ContainsFunc(peers, func(p gossip.Peer) bool {
			return p.Care.Stage == gossip.Rebuilding || p.Care.Stage == gossip.Queued && p.ID < n.self.ID
		})
	})
}

// rebuild replaces the store's file by a copy of what is in use. Once no reader has the old
// one, it calls then. No snapshot replaces the store from before the copy until then returns.
func (n *Node) rebuild(then func() error) error {
	d := n.disk
	if err := d.roomToRebuild(0); err != nil {
		return err
	}
	if err := n.awaitTurn(); err != nil {
		return err
	}
	if !n.care.storeFile.TryLock() {
		return errSnapshotFirst
	}
	defer n.care.storeFile.Unlock()
	if !d.store.Verified() { // One has come since this round began, and is neither checked nor scrubbed.
		return errSnapshotFirst
	}
	n.announce(gossip.Rebuilding)
	began, before := time.Now(), d.storeBytes()
	temp, copied, err := d.newStoreFile()
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	defer d.copyBytes.Store(0)
	r := d.store.BeginMove(copied)
	old, err := n.copyStore(r, temp)
	if err != nil {
		return errors.Join(err, r.Abandon())
	}
	n.log.Info("rebuilt the store's file", "bytes_before", before, "bytes", d.storeBytes(), "took", time.Since(began))
	if err := old.Close(); err != nil {
		return err
	}
	return then()
}

func (n *Node) copyStore(r *store.Move, temp string) (old kv.Disk, err error) {
	for d, done := n.disk, false; !done; {
		if n.care.snapshotWaits.Load() {
			return nil, errSnapshotFirst
		}
		n.care.noteHeadway()
		d.copyBytes.Store(fileBytes(temp))
		if err := cmp.Or(n.life.Err(), d.roomToRebuild(d.copyBytes.Load())); err != nil {
			return nil, err
		}
		if done, err = r.Step(stepBytes); err != nil {
			return nil, err
		}
	}
	return r.Finish(func() error { return n.disk.installStoreFile(temp) })
}
