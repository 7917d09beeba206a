package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/internal/node/gossip"
)

const (
	// roundInterval is how often the caretaker looks for work, and retryInterval how long it waits after a failure.
	roundInterval, retryInterval = time.Second, 10 * time.Second
	pollInterval                 = 20 * time.Millisecond
	// maxStandstill is how long the others wait for a job that makes no headway, as on a full or stalled disk.
	maxStandstill = maxReaderWait + 5*time.Second
)

// A caretaker does the long jobs on a node's files, one at a time, beside the event loop: it
// checks what a start has left unread, erases what 'latchkey forget' asks for, and rebuilds the store's file.
type caretaker struct {
	wake chan struct{}
	// defragments has the callers that wait for a rebuild.
	defragments chan chan<- error
	// erased is what the file erasedFile says.
	erased atomic.Uint64
	// trouble is why the last erasure failed, if it did.
	trouble atomic.Pointer[string]
	// storeFile is held by whoever is to replace that file. A snapshot that waits for it ends a rebuild.
	storeFile     sync.Mutex
	snapshotWaits atomic.Bool

	mu sync.Mutex
	// stage is that of the present job, which last made headway at movedAt.
	stage   gossip.Stage
	movedAt time.Time
	readers []func(kv.Revision) bool
	spools  map[*Spool]struct{}
	// answers has the channels that close when the files from AnswerFile are gone.
	answers map[chan struct{}]struct{}
	// followers tells when gossip last spoke of each node that never votes.
	followers followers
}

func (c *caretaker) init(dir *datadir.Dir) {
	c.wake, c.defragments = make(chan struct{}, 1), make(chan chan<- error)
	c.spools, c.followers = make(map[*Spool]struct{}), make(followers)
	c.answers = make(map[chan struct{}]struct{})
	c.erased.Store(uint64(loadErased(dir)))
}

func (c *caretaker) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// takeCare is the caretaker's goroutine.
func (n *Node) takeCare() {
	var caller chan<- error
	for n.life.Err() == nil {
		pause, err := roundInterval, n.makeRound(caller != nil)
		n.announce(gossip.Idle)
		if err != nil && n.life.Err() == nil {
			pause = retryInterval
			n.log.Warn("the care of the data's files has failed, and will be tried again", "error", err)
		}
		if caller != nil {
			caller <- err
		}
		select {
		case caller = <-n.care.defragments:
			continue
		case <-n.care.wake:
		case <-time.After(pause):
		case <-n.life.Done():
		}
		caller = nil
	}
}

func (n *Node) makeRound(mustRebuild bool) error {
	end := n.disk.store.Usage().Erase
	erases := end > kv.Revision(n.care.erased.Load())
	if erases {
		n.announce(gossip.Erasing)
	} else {
		n.announce(gossip.Idle)
	}
	// A rebuild must not pass damage on as a sound file that lacks something.
	if err := n.verify(); err != nil {
		return err
	}
	switch {
	case erases:
		err := n.erase(end)
		n.care.noteTrouble(end, err)
		return err
	case mustRebuild, n.disk.mostlyFree() && n.disk.roomToRebuild(0) == nil:
		return n.rebuild(func() error { return nil })
	}
	return nil
}

// verify checks the store's file, unless that is done. Damage ends the node.
func (n *Node) verify() error {
	if n.disk.store.Verified() {
		return nil
	}
	err := n.disk.store.Verify(heeded{n.life, &n.care})
	if errors.Is(err, datadir.ErrDamaged) {
		n.call(func() { n.abort(err) })
		<-n.life.Done()
	}
	return err
}

// A heeded context takes each look at it for headway. Verify looks at every page and record.
type heeded struct {
	context.Context
	care *caretaker
}

func (h heeded) Err() error {
	h.care.noteHeadway()
	return h.Context.Err()
}

func (n *Node) announce(stage gossip.Stage) {
	n.care.enter(stage)
	n.network.pool.Announce(n.care.shown())
}

// watchCare keeps gossip true while the caretaker is held up.
func (n *Node) watchCare() {
	for tick := time.Tick(roundInterval); ; {
		select {
		case <-tick:
			n.network.pool.Announce(n.care.shown())
		case <-n.life.Done():
			return
		}
	}
}

func (c *caretaker) enter(stage gossip.Stage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stage, c.movedAt = stage, time.Now()
}

func (c *caretaker) noteHeadway() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.movedAt = time.Now()
}

// shown is what the others are told. A job at a standstill counts as none, so it holds up
// neither their rebuilds nor the answer to 'latchkey forget'.
func (c *caretaker) shown() gossip.Care {
	c.mu.Lock()
	defer c.mu.Unlock()
	care := gossip.Care{Erased: kv.Revision(c.erased.Load())}
	if time.Since(c.movedAt) < maxStandstill {
		care.Stage = c.stage
	}
	return care
}

// Defragment rebuilds the store's file, at the node's turn. The end of ctx ends only the wait for that.
func (n *Node) Defragment(ctx context.Context) error {
	done := make(chan error, 1)
	for offer := n.care.defragments; ; offer = nil {
		select {
		case offer <- done:
		case err := <-done:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-n.life.Done():
			return n.life.Err()
		}
	}
}

// poll waits until done reports true, and returns why not if ctx ends first.
func poll(ctx context.Context, done func() bool) error {
	for tick := time.Tick(pollInterval); !done(); {
		select {
		case <-tick:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
