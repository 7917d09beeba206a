// Package catchup brings a node that is outside a view level with a peer, and keeps
// it so. The peer's Feed pushes its history to the node's Learner, which turns to a
// snapshot if that history is too short.
//
// A Learner applies only what a peer has applied, in the same order. The applied
// revision stands still from a promise to its install, which then takes the history
// up to the view's base and no further.
package catchup

import (
	"iter"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// maxLag is how recently a node must have had all of a peer's history to count
	// as caught up. Installing a view fetches the rest.
	maxLag = 300 * time.Millisecond
	// patience is how long a follower goes on without having all of a member's history,
	// and how long a linked source may push nothing before it is asked again.
	patience = time.Second
	// byteTime is how long a byte takes on the slowest link that can still carry a
	// large write there and back within a request's time.
	byteTime = 2 * time.Microsecond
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
	// Served lets the TTLs run for a time.
	Served(time.Duration)
}

// A Learner applies nothing while its node is in an active view.
type Learner struct {
	self         cluster.Member
	host         Host
	elector      Elector
	disk         *durable.State
	subscription subscription
	effort       effort

	// behind is set if a linked peer has gone on in a view without this node.
	behind bool
	// levelAt is when the node last had all of its source's history, and followedAt
	// when that source was also a member of a view later than the node's own.
	levelAt, followedAt cluster.Instant
	// allowance is the silence of the source that the node's own writes explain.
	allowance time.Duration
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

// New returns the Learner of a node that has just started. It asks the members to
// slow down for it only while it takes in the slowest rate or more.
func New(self cluster.Member, host Host, elector Elector, disk *durable.State, slowest wire.Rate, now cluster.Instant) *Learner {
	return &Learner{
		self: self, host: host, elector: elector, disk: disk, levelAt: cluster.LongAgo, followedAt: cluster.LongAgo,
		subscription: subscription{send: host.Send, owed: make(map[cluster.NodeID]int)},
		effort:       effort{slowest: slowest, began: now},
	}
}

// CaughtUp reports whether the node is close enough to its peers to join a view.
func (l *Learner) CaughtUp(now cluster.Instant) bool {
	return !l.behind || now.Since(l.levelAt) <= maxLag
}

// Snapshot reports whether one is wanted, and why the last try failed, if it did.
func (l *Learner) Snapshot() (wanted bool, err error) { return l.snapshotFrom != 0, l.snapshotErr }

// Effort reports whether the node has long been behind, and the rate of writes at which
// it would get level. That is zero if it asks for none.
func (l *Learner) Effort() (behind bool, pace wire.Rate) { return l.effort.behind, l.effort.pace }

// Copied reports that so many more bytes of a snapshot have been taken in.
func (l *Learner) Copied(bytes int) { l.effort.took(bytes) }

// Member returns the member that the node keeps up with, or zero. All that the node
// logged in its own views is then either applied or lost for good.
func (l *Learner) Member(now cluster.Instant) cluster.NodeID {
	if now.Since(l.followedAt) > patience+l.allowance {
		return 0
	}
	return l.subscription.source
}

// FollowedAt returns when the node last had all that a serving member had.
func (l *Learner) FollowedAt() cluster.Instant { return l.followedAt }

// Doubt has Member wait for the next push that says that the source serves.
func (l *Learner) Doubt() { l.followedAt = cluster.LongAgo }

// AllowFor takes the size of the writes that the node has passed on. Heartbeats wait
// behind them, and turning to another member would only send them again.
func (l *Learner) AllowFor(bytes int) { l.allowance = time.Duration(bytes) * byteTime }

// Assess notes whether the node is behind.
func (l *Learner) Assess() { _, l.behind = l.ahead() }

func (l *Learner) mayApply() bool {
	return l.snapshotFrom == 0 && !l.joining && (l.install != nil || !l.elector.Forming())
}

// Settle asks for what the node lacks.
func (l *Learner) Settle(now cluster.Instant) {
	// A catch-up begins with a source, and outlasts the loss of one.
	if l.snapshotFrom != 0 || l.subscription.source != 0 || l.effort.behind && !l.elector.Removed() {
		l.effort.measure(now)
	} else {
		l.effort.level(now)
	}
	if l.snapshotFrom != 0 && !l.restoring && !l.disk.Flushing() && now >= l.retryAt {
		l.restoring = true
		l.host.Restore(l.snapshotFrom, l.disk.Applied())
	}
	if l.disk.Backlog() < wire.BacklogFull {
		l.subscription.repay()
	}
	if !l.mayApply() {
		return
	}
	s := &l.subscription
	// Without a better choice the source stays, even unlinked: on a slow link its
	// heartbeats wait behind its pushes.
	switch source, ok := l.choose(); {
	case l.elector.Removed():
		s.end()
	case !ok:
	// Data without a cluster id would pass for a restored backup.
	case l.disk.Cluster() == 0 && source.Cluster != 0:
		l.joining = true
		l.disk.Join(source.Cluster, func() { l.joining = false })
	case source.ID != s.source && l.bearsWithSource(source.View, now):
	case source.ID != s.source:
		l.Doubt()
		fallthrough
	case s.broken:
		s.begin(source.ID, l.disk.Applied(), now)
	case now.Since(s.heardAt) > patience:
		s.ask(l.disk.Applied(), now)
	}
}

// Disconnect reports that nothing more will come from a peer.
func (l *Learner) Disconnect(id cluster.NodeID) { l.subscription.disconnect(id) }

// Ignore takes a push that the node has no use for.
func (l *Learner) Ignore(from cluster.NodeID, m *wire.History, now cluster.Instant) {
	if l.subscription.receive(from, m, now) {
		l.subscription.drop()
	}
}

// OnHistory applies a push that a peer made in an epoch, and reports whether only a
// snapshot can help. One from an earlier source is as good as any, if it leaves no gap.
func (l *Learner) OnHistory(from cluster.NodeID, epoch cluster.Epoch, m *wire.History, now cluster.Instant) (tooFarBehind bool) {
	applied := l.disk.Applied()
	if !l.mayApply() || m.After > applied || m.Gone && m.After < applied {
		l.Ignore(from, m, now)
		return false
	}
	current := l.subscription.receive(from, m, now)
	if current && m.Gone {
		l.snapshotFrom = from
		l.subscription.end()
		return true
	}
	// The time passed before these updates, and after all that the node has so far.
	if current && m.After == applied {
		l.host.Served(m.Served)
	}
	whole := l.learn(m.Updates)
	switch {
	case !current:
	case !whole:
		l.subscription.drop()
	case m.More:
		l.levelAt = cluster.LongAgo
	case m.Serves && epoch > l.disk.View().Epoch:
		l.levelAt, l.followedAt = now, now
	default:
		l.levelAt = now
	}
	if l.levelAt == now {
		l.effort.level(now)
	}
	l.finishInstall()
	return false
}

// learn applies those of the updates that are new, and reports whether it got to their end.
func (l *Learner) learn(updates []*kv.Update) bool {
	for _, u := range updates {
		if u.Revision > l.disk.Applied() && (l.install != nil && u.Revision > l.install.Base || !l.disk.Learn(u)) {
			return false
		}
		l.effort.took(weight(u))
	}
	return true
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
func (l *Learner) Rest(now cluster.Instant) {
	l.behind = false
	l.effort.level(now)
	l.Doubt()
	l.subscription.end()
}
