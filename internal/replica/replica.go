package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/wal"
	"github.com/latchkey-kv/latchkey/internal/replica/admit"
	"github.com/latchkey-kv/latchkey/internal/replica/catchup"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/internal/replica/upkeep"
	"github.com/latchkey-kv/latchkey/internal/replica/waiters"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/store"
)

// RequestTimeout is how long a request waits for a view, or within one.
const RequestTimeout = 4500 * time.Millisecond

var (
	// ErrNotApplied answers a request that has had no effect, and never will.
	ErrNotApplied = errors.New("not applied")
	// ErrOutcomeUnknown answers a request that may have had its effect, or may yet.
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// Config describes one run of a node.
type Config struct {
	election.Config
	durable.Limits
	// QuotaBytes bounds the data that this node's writes may grow to.
	QuotaBytes int64
	// SlowestPaced is the lowest rate of catching up for which writes are slowed.
	SlowestPaced wire.Rate
	// Wall reads the wall clock, which only labels updates.
	Wall func() time.Time
	// NewStrategy is lockmgr.New, unless a test wants a faulty strategy.
	NewStrategy func(name string, g lockmgr.Group) (lockmgr.Strategy, error)
}

// A Host does a Replica's I/O, and hears what it does. None of its methods blocks
// or calls the Replica; each result comes back as an input of its own.
type Host interface {
	durable.Disk
	Send(to cluster.NodeID, m wire.Message)
	// Restore fetches a peer's snapshot, for Restored. If its revision lies above
	// the given one, it becomes the node's durable data.
	Restore(from cluster.NodeID, above kv.Revision)

	Elected(election.Event)
	// Following reports that the node begins to serve through a member.
	Following(member cluster.NodeID)
	Applied(*kv.Update, kv.Outcome)
	// Voided reports an own update that was void because the lock failed.
	Voided(*kv.Update)
	// Entered and Exited enclose a tenure. The end of a view ends them all.
	Entered(s lockmgr.Stripe, waited time.Duration)
	Exited(s lockmgr.Stripe)
}

// A route gets requests done while it lasts.
type route interface {
	begin(*Write)
	// release takes back what a write has or waits for.
	release(*Write)
	beginRead(*Read)
}

// A Replica hands each input to the part that it concerns. It is not safe for
// concurrent use, except for its Gate. Its caller sets the time with Advance,
// gives it any number of inputs, and then calls Settle.
type Replica struct {
	// receipts are the bytes that each caller has had this node keep for idempotency keys.
	receipts admit.Tally

	config  Config
	host    Host
	store   *store.Store
	now     cluster.Instant
	lamport clock.Lamport

	elector *election.Elector
	disk    *durable.State
	learner *catchup.Learner
	feed    *catchup.Feed
	escort  catchup.Escort
	waiters *waiters.Room
	keeper  *upkeep.Keeper
	gate    *Gate
	writes  writes
	reads   reads
	change  rosterChange
	errands errands
	// session is nil unless a view is active, and relay unless the node follows.
	session *session
	relay   *relay
	// route is the one of them that takes requests, if either does.
	route route

	// lastSync is how long the last append to the log took, which ended at syncedAt.
	lastSync time.Duration
	syncedAt cluster.Instant
	leaving  bool
	// err is damage in the store. Nothing happens after it.
	err error
}

// New returns the replica of a node that has just replayed its log.
func New(config Config, host Host, from *durable.Recovery, now cluster.Instant) *Replica {
	r := &Replica{config: config, host: host, store: from.Store(), now: now, gate: newGate(from.Store())}
	in := inside{r}
	r.disk = from.Resume(config.Limits, host, in, now)
	r.elector = election.New(config.Config, in, now)
	r.learner = catchup.New(config.Self, in, r.elector, r.disk, config.SlowestPaced, now)
	r.feed = catchup.NewFeed(r.store, in.Send)
	r.waiters = waiters.New(in, config.Self)
	r.keeper = upkeep.New(r.store, in.runChore)
	r.gate.reach(r.disk.Applied())
	return r
}

// Gate returns what lets other goroutines read without the replica.
func (r *Replica) Gate() *Gate { return r.gate }

// Err reports damage in the store, after which the node must stop.
func (r *Replica) Err() error { return r.err }

// Advance sets the time. It must have been read after the next inputs arrived.
func (r *Replica) Advance(now cluster.Instant) {
	if served := min(now, r.servingUntil()).Since(r.now); served > 0 {
		r.store.Advance(served)
	}
	r.now = now
	r.elector.Advance(now)
}

// Connect reports a new connection to a peer.
func (r *Replica) Connect(m cluster.Member) { r.elector.Connect(m) }

// Disconnect reports that the connection to a peer has ended.
func (r *Replica) Disconnect(id cluster.NodeID) {
	r.elector.Disconnect(id)
	r.learner.Disconnect(id)
	r.feed.Disconnect(id)
}

// Suspect reports a serf failure event.
func (r *Replica) Suspect(m cluster.Member) { r.elector.Suspect(m) }

// Departed reports a serf leave event.
func (r *Replica) Departed(m cluster.Member) { r.elector.Departed(m) }

// SetSettings changes this node's vote on the settings of the view.
func (r *Replica) SetSettings(s cluster.Settings) { r.elector.SetSettings(s) }

// Receive handles a message from a connected peer.
func (r *Replica) Receive(from cluster.NodeID, m wire.Message) {
	if r.err != nil {
		return
	}
	r.elector.Witness(from, m.Epoch)
	switch m.Body.(type) {
	case *wire.Update:
		r.elector.Receive(from, m)
		if r.session != nil {
			r.session.receive(from, m)
		}
	case *wire.Ack, *wire.Lock:
		if r.session != nil {
			r.session.receive(from, m)
		}
	case *wire.Follow, *wire.History, *wire.Took, *wire.Forward, *wire.Reply, *wire.Ask, *wire.Told:
		r.receiveFollowing(from, m)
	default:
		r.elector.Receive(from, m)
	}
}

func (r *Replica) learns() bool { return r.session == nil && !r.leaving && r.err == nil }

// Logged reports how the last Append ended.
func (r *Replica) Logged(seq wal.Seq, err error) {
	r.lastSync, r.syncedAt = r.syncAge(), r.now
	stored := r.disk.Logged(seq, err)
	if r.session != nil {
		r.session.order.Stored(stored, r.now)
	}
}

// Flushed reports how the last Flush ended.
func (r *Replica) Flushed(err error) { r.disk.Flushed(err) }

// Scrub is that of [durable.State]. It calls then from within a later input.
func (r *Replica) Scrub(end kv.Revision, then func(keep wal.Seq)) { r.disk.Scrub(end, then) }

// Copied reports the progress of the last Restore.
func (r *Replica) Copied(bytes int) { r.learner.Copied(bytes) }

// Restored reports how the last Restore ended. On success, loaded is the store
// that is now durable, and is left with the old content for the host to close.
func (r *Replica) Restored(loaded *store.Store, err error) {
	r.learner.Restored(r.now, err)
	if err == nil {
		r.disk.Replace(loaded)
		r.feed.Replaced()
		r.gate.reach(r.disk.Applied())
		r.writes.loseTrack(fmt.Errorf("%w: this node fell behind and caught up from a snapshot", ErrOutcomeUnknown))
		r.waiters.Skipped()
	}
}

// Submit starts a write.
func (r *Replica) Submit(w *Write) {
	if acquire, ok := w.Command.(*command.Acquire); ok {
		w.waitAs(r.waiters.Start(w.Write, acquire, w.Done))
	} else {
		r.submit(w)
	}
}

func (r *Replica) submit(w *Write) {
	switch err := r.disk.Err(); {
	case err != nil && !r.leaving && r.session != nil && !r.elector.Dispensable(): // No other node could take it either.
		w.Done(command.Answer{}, fmt.Errorf("%w: %w", ErrNotApplied, err))
	case err != nil, r.retired():
		w.Done(command.Answer{}, r.unavailable(ErrNotApplied))
	default:
		r.writes.add(w, r.now)
		r.begin(w)
	}
}

// begin takes a write's first step, unless it must wait for a route.
func (r *Replica) begin(w *Write) {
	if r.route != nil {
		r.route.begin(w)
	}
}

// Cancel reports that the client of an acquire has hung up without an answer,
// even if Done has been called. Other writes run their course.
func (r *Replica) Cancel(w *Write) {
	if w.waiter != nil {
		r.waiters.Cancel(w.waiter, fmt.Errorf("%w: the client hung up", ErrOutcomeUnknown))
	}
}

// Read starts a read.
func (r *Replica) Read(read *Read) {
	if r.retired() {
		read.Done(r.unavailable(ErrNotApplied))
		return
	}
	r.reads.add(read, r.now)
	if r.route != nil {
		r.route.beginRead(read)
	}
}

// serving reports whether this node takes requests in an active view.
func (r *Replica) serving() bool { return r.session != nil && r.session.serves }

// source returns the member through which this node takes requests, or zero.
func (r *Replica) source() cluster.NodeID {
	if r.relay == nil {
		return 0
	}
	return r.relay.member
}

// startServing starts every request again on a route. The node has applied all that
// any earlier view could keep, so an own update that it has not met is lost. A lock
// that was granted up to the revision stale is renewed before its client hears of it.
func (r *Replica) startServing(on route, stale kv.Revision) {
	r.route = on
	r.writes.dropSent()
	r.gate.open()
	for w := r.writes.oldest; w != nil; w = w.newer {
		on.begin(w)
	}
	for _, read := range r.reads.waiting {
		on.beginRead(read)
	}
	r.waiters.Resume(stale)
}

// stopServing drops all that lasted for one route: stripes, queues and questions.
func (r *Replica) stopServing() {
	r.gate.close(r.now)
	r.session, r.relay, r.route = nil, nil, nil
	r.waiters.Suspend()
}

// retired reports whether this node will never serve again.
func (r *Replica) retired() bool { return r.leaving || r.session == nil && r.elector.Removed() }

// Settle does all that the inputs so far and the time allow. Putting that off
// until a burst of inputs is over lets them share tenures, frames and fsyncs.
func (r *Replica) Settle() {
	if r.err != nil {
		return
	}
	// First what the heartbeat will tell of, and then the elector, which sends it
	// and may end or activate a view.
	if r.session == nil {
		r.learner.Assess()
	}
	r.change.pursue(r)
	r.reportLoad()
	r.elector.Settle()
	r.escort.Look(r.now, r.elector.Trusted)
	// A request that is overdue must not be started.
	r.expireRequests(r.now.Add(-RequestTimeout))
	if r.session != nil {
		r.session.settle()
	} else if r.learns() {
		r.learner.Settle(r.now)
		r.follow()
	}
	if err := r.feed.Settle(r.now, r.disk.Applied(), r.serving()); err != nil {
		inside{r}.Fail(err)
	}
	// The disk comes last, so that one batch takes the records of all the above.
	snapshotWanted, _ := r.learner.Snapshot()
	r.disk.Settle(r.now, r.err == nil && !snapshotWanted)
}

// Deadline returns when Settle is next due, if no input comes first. Coarse
// timeouts ride on the heartbeat.
func (r *Replica) Deadline() cluster.Instant {
	if (r.feed.Busy(r.disk.Applied()) || r.disk.Busy()) && r.err == nil {
		return r.now
	}
	deadline := min(r.elector.Deadline(), r.waiters.Deadline())
	if r.session != nil {
		deadline = min(deadline, r.session.deadline())
	}
	if at := r.reads.stuckAt(); at > r.now && r.route != nil {
		deadline = min(deadline, at)
	}
	if at := r.escort.FreeAt(); at > r.now {
		deadline = min(deadline, at)
	}
	return deadline
}

// Leave ends this node's part in the cluster, and answers every request.
func (r *Replica) Leave() {
	r.leaving = true
	r.elector.Leave()
	r.stopServing()
	r.disk.Hurry()
	r.expireRequests(cluster.Never)
}

// Quiet reports whether the disk has done all that it can, after Leave.
func (r *Replica) Quiet() bool { return r.disk.Quiet() }

// expireRequests answers the requests that arrived before a time.
func (r *Replica) expireRequests(before cluster.Instant) {
	for w := r.writes.oldest; w != nil && w.arrived <= before; w = r.writes.oldest {
		verdict := ErrNotApplied
		if w.update != nil {
			verdict = ErrOutcomeUnknown
		} else if r.route != nil {
			r.route.release(w)
		}
		r.writes.reply(w, command.Answer{}, r.unavailable(verdict))
	}
	r.reads.expire(before, func() error { return r.unavailable(ErrNotApplied) })
	r.waiters.Expire(before)
	r.change.expire(r, before)
}
