package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/internal/node/gossip"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
)

const (
	// erasedFile has the revision up to which this directory has been erased. It is not in the
	// store, since a snapshot from an erased node says nothing of this one's log.
	erasedFile = "erased"
	// maxReaderWait is how long an erasure waits for those that still read the history.
	maxReaderWait = 10 * time.Second
	// maxIdleWait is how long a confirmation is awaited while no node that owes one is at work.
	maxIdleWait = 3 * time.Second
	// followerMemory is how long a follower that has gone is still expected to confirm.
	followerMemory = 24 * time.Hour
)

// loadErased takes a file that it cannot read for zero, which at worst repeats an erasure.
func loadErased(dir *datadir.Dir) kv.Revision {
	text, _ := os.ReadFile(dir.Path(erasedFile))
	r, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil {
		return 0
	}
	return kv.Revision(r)
}

// noteErased needs the caretaker's storeFile.
func (n *Node) noteErased(r kv.Revision) error {
	err := n.disk.dir.Replace(erasedFile, strconv.AppendUint(nil, uint64(r), 10))
	if err == nil {
		n.care.erased.Store(uint64(r))
	}
	return err
}

// AddReader has each erasure wait for a reader of the history, as it does for a follower: for
// 10 s at most, while behind reports that the reader still needs updates up to the revision.
func (n *Node) AddReader(behind func(kv.Revision) bool) {
	n.care.mu.Lock()
	defer n.care.mu.Unlock()
	n.care.readers = append(n.care.readers, behind)
}

func (n *Node) peerBehind(r kv.Revision) (behind bool) {
	n.call(func() {
		behind = slices.ContainsFunc(n.replica.Report().Peers, func(p election.PeerReport) bool { return p.Linked && p.Applied < r })
	})
	return behind
}

// erase ends the history at a revision, and rids every file of the values that were gone by then.
func (n *Node) erase(end kv.Revision) error {
	n.awaitReaders(end)
	scrubbed := make(chan wal.Seq, 1)
	n.call(func() { n.replica.Scrub(end, func(keep wal.Seq) { scrubbed <- keep }) })
	select {
	case keep := <-scrubbed:
		if err := n.disk.log.Erase(keep); err != nil {
			return err
		}
	case <-n.life.Done():
		return n.life.Err()
	}
	return n.rebuild(func() error {
		for _, s := range n.care.spoolsBefore(end) {
			_ = s.Close() // Its reader fails, and asks again.
		}
		if err := n.awaitAnswers(); err != nil {
			return err
		}
		n.log.Info("erased the history", "before", end)
		return n.noteErased(end)
	})
}

func (n *Node) awaitReaders(end kv.Revision) {
	n.care.mu.Lock()
	readers := append(slices.Clone(n.care.readers), n.peerBehind, n.hub.Behind)
	n.care.mu.Unlock()
	ctx, cancel := context.WithTimeout(n.life, maxReaderWait)
	defer cancel()
	_ = poll(ctx, func() bool { // Those that are still behind find the history gone.
		return len(n.care.spoolsBefore(end)) == 0 && !slices.ContainsFunc(readers, func(behind func(kv.Revision) bool) bool { return behind(end) })
	})
}

// awaitAnswers waits until the answers that lie in files now have been sent. They are mapped, and so cannot be taken away.
func (n *Node) awaitAnswers() error {
	n.care.mu.Lock()
	answers := maps.Clone(n.care.answers)
	n.care.mu.Unlock()
	timeout := time.After(maxReaderWait)
	for gone := range answers {
		select {
		case <-gone:
		case <-timeout:
			return errors.New("a client is slow to take a large answer, which lies in a temporary file")
		case <-n.life.Done():
			return n.life.Err()
		}
	}
	return nil
}

// spoolsBefore returns the open spools that may hold a value which was gone by a revision.
func (c *caretaker) spoolsBefore(end kv.Revision) []*Spool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.spools)), func(s *Spool) bool { return s.scrubbed >= end })
}

func (c *caretaker) noteTrouble(end kv.Revision, err error) {
	if err == nil {
		c.trouble.Store(nil)
	} else {
		c.trouble.Store(new(fmt.Sprintf("this node has yet to erase the history before revision %d, and keeps trying: %v", end, err)))
	}
}

func (c *caretaker) problems() []string {
	if trouble := c.trouble.Load(); trouble != nil {
		return []string{*trouble}
	}
	return nil
}

// followers are on no roster, so a node knows of an absent one only if it has seen it.
type followers map[cluster.NodeID]time.Time

func (c *caretaker) noteFollower(id cluster.NodeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.followers[id] = time.Now()
}

func (c *caretaker) recentFollowers() []cluster.NodeID {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.followers, func(_ cluster.NodeID, at time.Time) bool { return time.Since(at) > followerMemory })
	return slices.Collect(maps.Keys(c.followers))
}

// AwaitErased waits until every node has confirmed that it has erased the history up to a
// revision, or none of the rest is at work on it, or ctx ends.
func (n *Node) AwaitErased(ctx context.Context, end kv.Revision) (confirmed, unconfirmed []cluster.NodeID) {
	erased, lastWork := make(map[cluster.NodeID]bool), time.Now()
	for _, id := range slices.Concat(n.Status().View.Roster.IDs(), n.care.recentFollowers()) {
		erased[id] = false
	}
	_ = poll(ctx, func() bool {
		for _, p := range n.network.pool.Peers() {
			if erased[p.ID] = erased[p.ID] || p.Care.Erased >= end; !erased[p.ID] && p.Care.Stage != gossip.Idle {
				lastWork = time.Now()
			}
		}
		return !slices.Contains(slices.Collect(maps.Values(erased)), false) || time.Since(lastWork) > maxIdleWait
	})
	for _, id := range slices.Sorted(maps.Keys(erased)) {
		if erased[id] {
			confirmed = append(confirmed, id)
		} else {
			unconfirmed = append(unconfirmed, id)
		}
	}
	return confirmed, unconfirmed
}
