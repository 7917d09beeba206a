package replica

import (
	"errors"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wal"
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
	// QuotaBytes bounds the data that this node's writes may grow to.
	QuotaBytes int64
	// HistoryBytes is how much history is kept.
	HistoryBytes int
	// FlushBytes of applied updates start a flush ahead of its time. It takes at
	// least FlushRecords of the users' records.
	FlushBytes, FlushRecords int
	// NewStrategy is lockmgr.New, unless a test wants a faulty strategy.
	NewStrategy func(name string, g lockmgr.Group) (lockmgr.Strategy, error)
}

// A Host does a Replica's I/O. None of its methods blocks or calls the Replica;
// each result comes back as an input of its own.
type Host interface {
	Send(to cluster.NodeID, m wire.Message)
	// Append makes a batch durable, for Logged. One is under way at a time.
	Append(batch []byte)
	// Trim lets the batches before keep go.
	Trim(keep wal.Seq)
	// Flush commits f, for Flushed. One is under way at a time.
	Flush(f *store.Flush)
	// Restore fetches a peer's snapshot, for Restored. If its revision lies above
	// the given one, it becomes the node's durable data.
	Restore(from cluster.NodeID, above kv.Revision)
	Observer
}

// An Observer hears what a Replica does.
type Observer interface {
	Elected(election.Event)
	Applied(*kv.Update, kv.Outcome)
	// Voided reports an own update that was void because the lock failed.
	Voided(*kv.Update)
	// Entered and Exited enclose a tenure. The end of a view ends them all.
	Entered(s lockmgr.Stripe, waited time.Duration)
	Exited(s lockmgr.Stripe)
}

// A Replica is not safe for concurrent use, except for its Gate. Its caller sets
// the time with Advance, gives it any number of inputs, and then calls Settle.
type Replica struct {
	config  Config
	host    Host
	store   *store.Store
	elector *election.Elector
	lamport clock.Lamport
	gate    *Gate
	now     cluster.Instant

	durable
	applied kv.Revision
	log     log
	flush   flush
	catchUp catchUp

	// session is nil unless a view is active.
	session *session
	// unservedSince is when this node last stopped serving.
	unservedSince cluster.Instant

	writes writeList
	// sent holds the own updates whose fate is open, in revision order.
	sent []*Write
	// excused is the latest update that may void a write though every lock held.
	excused kv.Revision
	reads   []*Read
	claims  claims
	upkeep  upkeep
	change  *rosterChange

	leaving bool
	// err is damage in the store. Nothing happens after it.
	err error
}

// New returns the replica of a node that has just replayed its log.
func New(config Config, host Host, from *Recovery, now cluster.Instant) *Replica {
	r := &Replica{
		config: config, host: host, store: from.store, gate: newGate(), now: now, unservedSince: now,
		durable: from.durable, applied: from.store.Revision(), claims: newClaims(),
	}
	r.dropTailThrough(r.applied)
	r.gate.applied.Store(uint64(r.applied))
	r.log.committed = r.applied
	r.flush = flush{began: now, revision: from.flushed, clock: r.store.Clock()}
	r.catchUp.levelAt = cluster.LongAgo
	r.writes.init()
	r.elector = election.New(config.Config, electoralHost{r}, now)
	r.logCheckpoint(nil)
	return r
}

// Gate returns what lets other goroutines read without the replica.
func (r *Replica) Gate() *Gate { return r.gate }

// Err reports damage in the store, after which the node must stop.
func (r *Replica) Err() error { return r.err }

func (r *Replica) fail(err error) {
	r.err = err
	r.gate.close(r.now)
}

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
	if r.catchUp.asked == id {
		r.catchUp.asked = 0
	}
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
	switch body := m.Body.(type) {
	case *wire.Update, *wire.Ack, *wire.Lock:
		if s := r.session; s != nil && m.Epoch == s.view.Epoch {
			r.receiveInView(s, from, m)
		}
	case *wire.Fetch:
		r.onFetch(from, body)
	case *wire.History:
		r.onHistory(from, body)
	default:
		r.elector.Receive(from, m)
	}
}

func (r *Replica) receiveInView(s *session, from cluster.NodeID, m wire.Message) {
	rank := s.view.Rank(from)
	if rank < 0 {
		return
	}
	r.lamport.Witness(m.Time)
	switch body := m.Body.(type) {
	case *wire.Update:
		r.accept(s, body.Update)
	case *wire.Ack:
		s.order.onAck(rank, body)
	case *wire.Lock:
		s.strategy.Receive(lockmgr.Rank(rank), body.Message, &s.effects)
		r.sendLockMessages(s)
	}
}

// Settle does all that the inputs so far and the time allow. Putting that off
// until a burst of inputs is over lets them share tenures, frames and fsyncs.
func (r *Replica) Settle() {
	if r.err != nil {
		return
	}
	r.assess()
	r.pursueChange()
	r.elector.Settle()
	r.expireRequests()
	if s := r.session; s != nil {
		r.wakeStrategy(s)
		for again := true; again && r.err == nil; {
			r.commit(s)
			r.confirm(s)
			r.keepHouse(s)
			r.lock(s)
			r.decide(s)
			r.admit(s, &s.bulk.narrow)
			r.admit(s, &s.bulk.wide)
			again = len(s.wanted) > 0 || len(s.effects.Grants) > 0
		}
		r.acknowledge(s)
		r.probe(s)
		r.publishLease(s)
	}
	r.fetch()
	r.startFlush()
	r.startAppend()
}

// Deadline returns when Settle is next due, if no input comes first. Coarse
// timeouts ride on the heartbeat.
func (r *Replica) Deadline() cluster.Instant {
	deadline := r.elector.Deadline()
	if s := r.session; s != nil {
		deadline = min(deadline, r.ackDeadline(s), r.strategyDeadline(s), r.expiryDeadline(s), r.claims.deadline())
	}
	return deadline
}

// Leave ends this node's part in the cluster, and answers every request.
func (r *Replica) Leave() {
	r.leaving = true
	r.elector.Leave()
	r.expireRequests()
}

// expireRequests answers the requests that have waited long enough.
func (r *Replica) expireRequests() {
	overdue := r.now.Add(-RequestTimeout)
	if r.leaving {
		overdue = cluster.Never
	}
	r.expireWrites(overdue)
	r.expireReads(overdue)
	r.expireClaims(overdue)
	r.expireChange(overdue)
}

func (r *Replica) send(to cluster.NodeID, body wire.Body) {
	m := wire.Message{Body: body}
	if r.session != nil {
		m.Epoch, m.Time = r.session.view.Epoch, r.lamport.Now()
	}
	r.host.Send(to, m)
}

func (r *Replica) broadcast(s *session, body wire.Body) {
	for rank, m := range s.view.Members {
		if rank != s.rank {
			r.send(m.ID, body)
		}
	}
}
