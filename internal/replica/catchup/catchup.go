// Package catchup copies a peer's history to a node that is outside a view, or
// that peer's snapshot if the history is too short.
//
// It applies only what a peer has applied, in the same order. The applied
// revision stands still from a promise to its install, which then fetches up to
// the view's base and no further.
package catchup

import (
	"errors"
	"iter"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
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

// An Elector is what a Learner needs of election.Elector.
type Elector interface {
	Linked() iter.Seq[election.Node]
	Forming() bool
	Removed() bool
	Installed(cluster.Ballot)
}

// A Host reaches the peers.
type Host interface {
	Send(to cluster.NodeID, body wire.Body)
	// Restore fetches a peer's snapshot, for Restored.
	Restore(from cluster.NodeID, above kv.Revision)
}

// A Learner is driven only while its node is in no active view.
type Learner struct {
	host    Host
	elector Elector
	disk    *durable.State

	// behind is set if a linked peer has gone on in a view without this node.
	behind bool
	// levelAt is when the last Fetch that returned everything was sent.
	levelAt cluster.Instant
	// asked is the peer that has a Fetch to answer, since askedAt.
	asked   cluster.NodeID
	askedAt cluster.Instant
	// joining is set until a newly learned cluster id is durable.
	joining bool

	// snapshotFrom is set from when history proves too short until a snapshot
	// has come or failed, and restoring while the host fetches it.
	snapshotFrom cluster.NodeID
	restoring    bool
	retryAt      cluster.Instant
	snapshotErr  error

	// install is the view whose base is being fetched, and tail what follows that.
	install *wire.Install
	tail    []*kv.Update
}

// New returns the Learner of a node that has just started.
func New(host Host, elector Elector, disk *durable.State) *Learner {
	return &Learner{host: host, elector: elector, disk: disk, levelAt: cluster.LongAgo}
}

// CaughtUp reports whether the node is close enough to its peers to join a view.
func (l *Learner) CaughtUp(now cluster.Instant) bool {
	return !l.behind || now.Since(l.levelAt) <= maxLag
}

// Snapshot reports whether one is wanted, and why the last try failed, if it did.
func (l *Learner) Snapshot() (wanted bool, err error) { return l.snapshotFrom != 0, l.snapshotErr }

// source returns the peer to catch up from, if there is need. Nodes of one log
// epoch differ by little, which the next view evens out.
func (l *Learner) source() (best election.Node, ok bool) {
	epoch := l.disk.View().Epoch
	for n := range l.elector.Linked() {
		if l.install != nil && n.ID == l.install.Source {
			return n, true
		}
		ahead := n.Applied > l.disk.Applied() && (n.View.Epoch > epoch || epoch == 0)
		if l.install == nil && ahead && (!ok || n.Applied > best.Applied) {
			best, ok = n, true
		}
	}
	return best, ok
}

// Assess notes whether the node is behind.
func (l *Learner) Assess() { _, l.behind = l.source() }

func (l *Learner) mayApply() bool {
	return l.snapshotFrom == 0 && (l.install != nil || !l.elector.Forming())
}

// Settle asks for what the node lacks.
func (l *Learner) Settle(now cluster.Instant) {
	if l.snapshotFrom != 0 && !l.restoring && !l.disk.Flushing() && now >= l.retryAt {
		l.restoring = true
		l.host.Restore(l.snapshotFrom, l.disk.Applied())
	}
	if !l.mayApply() || l.joining || l.asked != 0 && now.Since(l.askedAt) < fetchTimeout || l.disk.Backlog() == wire.BacklogFull {
		return
	}
	switch source, ok := l.source(); {
	case !ok || l.elector.Removed():
	// Data without a cluster id would pass for a restored backup.
	case l.disk.Cluster() == 0 && source.Cluster != 0:
		l.joining = true
		l.disk.Join(source.Cluster, func() { l.joining = false })
	default:
		l.asked, l.askedAt = source.ID, now
		l.host.Send(source.ID, &wire.Fetch{After: l.disk.Applied()})
	}
}

// Disconnect reports that no answer will come from a peer.
func (l *Learner) Disconnect(id cluster.NodeID) {
	if l.asked == id {
		l.asked = 0
	}
}

// Serve answers a peer's Fetch.
func Serve(s *store.Store, m *wire.Fetch) (*wire.History, error) {
	list, more, err := s.History(m.After, fetchBytes)
	if errors.Is(err, store.ErrHistoryGone) {
		return &wire.History{After: m.After, Gone: true}, nil
	}
	reply := &wire.History{After: m.After, More: more}
	for _, a := range list {
		reply.Updates = append(reply.Updates, a.Update)
	}
	return reply, err
}

// OnHistory applies a peer's answer, and reports whether only a snapshot can help.
func (l *Learner) OnHistory(from cluster.NodeID, m *wire.History) (tooFarBehind bool) {
	if from != l.asked {
		return false
	}
	l.asked = 0
	if !l.mayApply() || m.After != l.disk.Applied() {
		return false
	}
	if m.Gone {
		l.snapshotFrom = from
		return true
	}
	for _, u := range m.Updates {
		if l.install != nil && u.Revision > l.install.Base || !l.disk.Learn(u) {
			break
		}
	}
	l.levelAt = l.askedAt
	if m.More {
		l.levelAt = cluster.LongAgo
	}
	l.finishInstall()
	return false
}

// Restored reports how the last Restore ended.
func (l *Learner) Restored(now cluster.Instant, err error) {
	l.snapshotFrom, l.restoring, l.snapshotErr = 0, false, err
	if err != nil {
		l.retryAt = now.Add(snapshotRetryDelay)
	}
}

// Install adopts the starting history of a view, once its base is applied.
func (l *Learner) Install(m *wire.Install, tail []*kv.Update) {
	l.install, l.tail = m, tail
	l.finishInstall()
}

func (l *Learner) finishInstall() {
	if in := l.install; in != nil && l.disk.Applied() >= in.Base {
		l.disk.Install(in.View, l.tail, func() { l.elector.Installed(in.View.Ballot) })
		l.CallOff()
	}
}

// CallOff forgets the install that is under way, if one is.
func (l *Learner) CallOff() { l.install, l.tail = nil, nil }

// Rest notes that the node's view is active, so that it lacks nothing.
func (l *Learner) Rest() { l.behind, l.asked = false, 0 }
