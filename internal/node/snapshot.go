package node

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/store"
)

// A Spool is output that was written from a cut of the store, and now lies in a
// nameless file. Its reader may be as slow as it likes, and closes it.
type Spool struct {
	*os.File
	Size     int64
	Revision kv.Revision
	// scrubbed is the store's, from before the cut.
	scrubbed kv.Revision
	care     *caretaker
}

// Close frees the file. An erasure does so too, if the file may hold what it erases.
func (s *Spool) Close() error {
	s.care.mu.Lock()
	delete(s.care.spools, s)
	s.care.mu.Unlock()
	return s.File.Close()
}

// Spool takes a cut, and has write turn it into a Spool. Call Sync first for a
// cut that is up to date.
func (n *Node) Spool(write func(*store.Cut, *os.File) error) (_ *Spool, err error) {
	s := &Spool{scrubbed: n.disk.store.Usage().Scrubbed, care: &n.care}
	cut, err := n.disk.store.Cut()
	if err != nil {
		return nil, err
	}
	defer cut.Close()
	defer n.disk.readAhead()()
	s.Revision = cut.Revision()
	s.File, err = n.namelessFile()
	if err != nil {
		return nil, err
	}
	n.care.mu.Lock()
	n.care.spools[s] = struct{}{}
	n.care.mu.Unlock()
	behind := &writeBack{file: s.File}
	cut.Pace(behind.step)
	err = errors.Join(write(cut, s.File), behind.wait())
	if err == nil {
		s.Size, err = s.Seek(0, io.SeekCurrent)
	}
	if err == nil {
		_, err = s.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// AnswerFile returns a nameless file for an answer. The caller calls gone once it has neither the
// file nor a mapping of it, since an erasure waits for that.
func (n *Node) AnswerFile() (_ *os.File, gone func(), _ error) {
	file, err := n.namelessFile()
	if err != nil {
		return nil, nil, err
	}
	c, closed := &n.care, make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[closed] = struct{}{}
	return file, sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.answers, closed)
		close(closed)
	}), nil
}

// namelessFile returns a new file in the data directory, which is gone once it is closed.
func (n *Node) namelessFile() (*os.File, error) {
	file, err := n.disk.dir.TempFile("spool-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (n *Node) serveSnapshot(peer cluster.Member, w io.Writer) error {
	spool, err := n.Spool(func(cut *store.Cut, file *os.File) error { return cut.WriteSnapshot(file) })
	if err != nil {
		return err
	}
	defer spool.Close()
	n.log.Info("sending a snapshot", "to", peer.ID, "revision", spool.Revision, "bytes", spool.Size)
	_, err = io.Copy(w, spool)
	return err
}

// holdBytes bounds the history that is kept for a peer that catches up. The members
// write half as much as it copies, and its snapshot has the data and the history.
func (c Config) holdBytes() int { return max(int(c.QuotaBytes), 4*c.HistoryBytes) }

// catchUp replaces the store with a peer's snapshot.
func (n *Node) catchUp(from cluster.NodeID, above kv.Revision) {
	n.log.Info("too far behind for the history; copying a snapshot", "from", from, "revision", above)
	n.care.snapshotWaits.Store(true)
	n.care.storeFile.Lock()
	defer n.care.storeFile.Unlock()
	n.care.snapshotWaits.Store(false)
	began := time.Now()
	loaded, err := n.fetchSnapshot(from, above)
	if err != nil {
		n.log.Warn("the snapshot failed, and will be tried again", "from", from, "error", err)
	} else {
		n.log.Info("copied a snapshot", "from", from, "revision", loaded.Revision(), "took", time.Since(began))
		defer loaded.Close() // By then it holds the old content.
	}
	n.call(func() {
		n.replica.Restored(loaded, err)
		if err == nil {
			n.hub.Skip(n.disk.store.Revision())
			n.care.nudge()
		} else if errors.Is(err, store.ErrInDoubt) {
			n.abort(err)
		}
	})
}

// slowestPaced keeps a node with a bad disk or link from dragging the cluster down with it.
const slowestPaced wire.Rate = 4 << 20

// copying tells the replica how a snapshot is getting on.
type copying struct {
	stream io.Reader
	n      *Node
}

func (c copying) Read(p []byte) (int, error) {
	size, err := c.stream.Read(p)
	c.n.inbox.post(input{call: func() { c.n.replica.Copied(size) }})
	return size, err
}

func (n *Node) fetchSnapshot(from cluster.NodeID, above kv.Revision) (*store.Store, error) {
	stream, err := n.network.mesh.Fetch(n.life, from)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	source := store.Source{Name: fmt.Sprintf("the snapshot from node %d", from), Reader: copying{stream, n}}
	return n.disk.buildStore(func(disk kv.Disk) error {
		_, err := source.Load(disk, nil)
		return err
	}, func(s *store.Store) error {
		if s.Revision() <= above {
			return fmt.Errorf("%s is at revision %d, and this node at %d", source.Name, s.Revision(), above)
		}
		if s.Usage().Scrubbed < kv.Revision(n.care.erased.Load()) { // It brings back what this node has erased.
			return n.noteErased(0)
		}
		return nil
	})
}
