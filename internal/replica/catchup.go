package replica

import (
	"errors"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wal"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// fetchBytes is how much history one message carries.
	fetchBytes = 512 << 10
	// fetchTimeout is how long a silent source is waited for.
	fetchTimeout = time.Second
	// maxLag is how recently a node must have had all of a peer's history to count
	// as caught up. Installing a view fetches the rest.
	maxLag = 300 * time.Millisecond
	// snapshotRetryDelay follows a snapshot that failed.
	snapshotRetryDelay = 500 * time.Millisecond
)

// catchUp follows the others' history from outside a view.
type catchUp struct {
	// behind is set if a linked peer has gone on in a view without this node.
	behind bool
	// levelAt is when the last Fetch that returned everything was sent.
	levelAt cluster.Instant
	// asked is the peer that has a Fetch to answer, since askedAt.
	asked   cluster.NodeID
	askedAt cluster.Instant
	// adopting is set until a newly learned cluster id is durable.
	adopting bool

	// snapshotFrom is set from when history proves too short until a snapshot
	// has come or failed, and restoring while the host fetches it.
	snapshotFrom cluster.NodeID
	restoring    bool
	retryAt      cluster.Instant
	snapshotErr  error

	// install is the view whose base is being fetched.
	install *installation
}

type installation struct {
	*wire.Install
	tail []*kv.Update
}

func (c *catchUp) level(now cluster.Instant) bool { return !c.behind || now.Since(c.levelAt) <= maxLag }

// source returns the peer to catch up from, if there is need. Nodes of one log
// epoch differ by little, which the next view evens out.
func (r *Replica) source() (best election.Node, ok bool) {
	in := r.catchUp.install
	for n := range r.elector.Linked() {
		if in != nil && n.ID == in.Source {
			return n, true
		}
		ahead := n.Applied > r.applied && (n.View.Epoch > r.view.Epoch || r.view.Epoch == 0)
		if in == nil && ahead && (!ok || n.Applied > best.Applied) {
			best, ok = n, true
		}
	}
	return best, ok
}

// assess notes whether this node is behind, before the elector tells anyone.
func (r *Replica) assess() {
	if r.catchUp.behind = false; r.session == nil {
		_, r.catchUp.behind = r.source()
	}
}

// learning reports whether the applied revision may move without a view. It must
// stand still between a promise and its install, and under a snapshot.
func (r *Replica) learning() bool {
	c := &r.catchUp
	return r.session == nil && c.snapshotFrom == 0 && (c.install != nil || !r.elector.Forming()) && !r.leaving && r.err == nil
}

func (r *Replica) fetch() {
	c := &r.catchUp
	if c.snapshotFrom != 0 && !c.restoring && r.flush.unfinished == nil && r.now >= c.retryAt {
		c.restoring = true
		r.host.Restore(c.snapshotFrom, r.applied)
	}
	if !r.learning() || c.adopting || c.asked != 0 && r.now.Since(c.askedAt) < fetchTimeout || r.backlog() == wire.BacklogFull {
		return
	}
	switch source, ok := r.source(); {
	case !ok || r.elector.Removed():
	// Data without a cluster id would pass for a restored backup.
	case r.cluster == 0 && source.Cluster != 0:
		r.cluster, c.adopting = source.Cluster, true
		r.logCheckpoint(func(wal.Seq) { c.adopting = false })
	default:
		c.asked, c.askedAt = source.ID, r.now
		r.send(source.ID, &wire.Fetch{After: r.applied})
	}
}

func (r *Replica) onFetch(from cluster.NodeID, m *wire.Fetch) {
	if !r.elector.Trusts(from) {
		return
	}
	list, more, err := r.store.History(m.After, fetchBytes)
	reply := &wire.History{After: m.After, More: more, Gone: errors.Is(err, store.ErrHistoryGone)}
	if err != nil && !reply.Gone {
		r.fail(err)
		return
	}
	for _, a := range list {
		reply.Updates = append(reply.Updates, a.Update)
	}
	r.send(from, reply)
}

func (r *Replica) onHistory(from cluster.NodeID, m *wire.History) {
	c := &r.catchUp
	if from != c.asked {
		return
	}
	if c.asked = 0; !r.learning() || m.After != r.applied || !r.elector.Trusts(from) {
		return
	}
	if m.Gone {
		c.snapshotFrom = from
		r.elector.End(cluster.Cause{Reason: cluster.TooFarBehind, Node: r.config.Self.ID})
		return
	}
	for _, u := range m.Updates {
		if c.install != nil && u.Revision > c.install.Base || r.err != nil {
			break
		}
		r.logLearned(u)
		r.dropTailThrough(u.Revision)
		r.apply(u)
	}
	if c.levelAt = c.askedAt; m.More {
		c.levelAt = cluster.LongAgo
	}
	r.finishInstall()
}

// Restored reports how the last Restore ended. On success, loaded is the store
// that is now durable, and is left with the old content for the host to close.
func (r *Replica) Restored(loaded *store.Store, err error) {
	c := &r.catchUp
	if c.snapshotFrom, c.restoring, c.snapshotErr = 0, false, err; err != nil {
		c.retryAt = r.now.Add(snapshotRetryDelay)
		return
	}
	r.logCommit()
	r.store.Replace(loaded)
	r.applied = r.store.Revision()
	r.gate.applied.Store(uint64(r.applied))
	r.log.committed, r.flush.revision, r.flush.clock = r.applied, r.applied, r.store.Clock()
	r.dropTailThrough(r.applied)
	r.logCheckpoint(nil)
	r.loseTrack()
}
