package election

import (
	"math/rand/v2"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/cluster/health"
	"github.com/latchkey-kv/latchkey/internal/cluster/readlease"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// Config describes one run of a node.
type Config struct {
	Self cluster.Member
	// Size is how many nodes found the cluster.
	Size int
	// NamesOthers is set if the node's join list names another node.
	NamesOthers bool
	// NeverVotes is set on a node that only follows. It is in no view or roster.
	NeverVotes bool
	// Settings are the node's vote on those of the view.
	Settings cluster.Settings
	// Knows are the latest rules by which the node can apply an update.
	Knows kv.Rules
	// Clock is kept in step with the peers' by way of the heartbeats.
	Clock *clock.Synchronized
	Rand  *rand.Rand
}

// A Host is the node around an Elector: its links, its log and its data.
type Host interface {
	Send(to cluster.NodeID, body wire.Body)
	Condition() Condition
	// Tail returns the logged updates above the applied revision, in order.
	Tail() []*kv.Update
	// Promise makes an epoch durable, with all that was logged before it, and
	// then calls Elector.Promised.
	Promise(cluster.Ballot)
	// Install catches up to the base, durably replaces the tail and the view,
	// and then calls Elector.Installed. End calls it off.
	Install(install *wire.Install, tail []*kv.Update)
	// Activate applies the tail, and starts to serve.
	Activate(*cluster.View)
	// End gives up the view, whether it was active or only forming.
	End()
	Notify(Event)
}

// Condition is the state of a Host. What it has asked its log to store counts.
type Condition struct {
	Cluster cluster.ID
	// View is the last one installed, or the zero View.
	View     *cluster.View
	Promised cluster.Epoch
	Applied  kv.Revision
	CaughtUp bool
	// Behind and Pace are as in wire.Status.
	Behind bool
	Pace   wire.Rate
	// Restoring is set while a snapshot replaces the data.
	Restoring bool
	// DiskStalled is set while a disk request has failed or is overdue, and
	// DiskSlow from well before that.
	DiskSlow, DiskStalled bool
	// Serves is set while it takes requests as a member. Source is the member through
	// which it takes them from outside a view, or zero.
	Serves bool
	Source cluster.NodeID
}

// A Node is one run of a node, and what it last said of itself.
type Node struct {
	cluster.Member
	*wire.Status
}

// An Event is a step of an election, for logs and metrics.
type Event struct {
	Step  Step
	Cause cluster.Cause
	View  *cluster.View
	// Took, with Activated, is how long the election lasted.
	Took time.Duration
}

// Step says what an Event reports.
type Step uint8

// The steps.
const (
	// Ended is the end of an active view, and so the start of an election.
	Ended Step = iota
	// Proposed is this node's own proposal.
	Proposed
	// Abandoned is the end of a view that never became active here.
	Abandoned
	// Activated comes with the cause that began the election.
	Activated
	// Sidelined says that a node outside the active view is kept out as a laggard,
	// or for another reason than before.
	Sidelined
)

// An Elector is one node's part in agreeing on views. Its caller sets the time
// with Advance, gives it any number of inputs, and then calls Settle. The Elector
// passes messages between its parts, each of which owns its state.
type Elector struct {
	Config
	host         Host
	started, now cluster.Instant

	health    *health.Monitor
	granted   *readlease.Ledger
	readLease readlease.Holder
	bully     bully
	steward   steward
	seat      seat
	demand    demand
	stopwatch stopwatch
	// proposal is set while this node coordinates a forming view.
	proposal *proposal

	// nextBeat is when a heartbeat is due, and lastPing the SentAt of the latest.
	nextBeat, lastPing cluster.Instant
	// tails gathers the updates that come before a peer's Promise or Install.
	tails   map[cluster.NodeID][]*kv.Update
	wish    cluster.Change
	load    Load
	leaving bool
	// laggards are those that the host has been told of.
	laggards []cluster.Cause
	// changed is set when something that a plan depends on may have changed.
	changed bool
}

// New returns the Elector of a node that has just started, and so has no view.
func New(config Config, host Host, now cluster.Instant) *Elector {
	e := &Elector{
		Config: config, host: host, started: now, now: now, nextBeat: now, tails: make(map[cluster.NodeID][]*kv.Update),
		health: health.NewMonitor(config.Self.Voter, config.NeverVotes, host.Condition().View.Roster, now), demand: noDemand,
		granted: readlease.NewLedger(host.Condition().View, now), readLease: readlease.None(),
		steward: steward{compromiseAt: cluster.Never}, stopwatch: startedAt(now),
		seat: seat{served: new(cluster.View), last: wire.End{Cause: cluster.Cause{Reason: cluster.Startup, Node: config.Self.ID}}},
	}
	e.bully = bully{node: e, rand: config.Rand}
	return e
}

// Advance sets the time at which the next inputs are handled.
func (e *Elector) Advance(now cluster.Instant) {
	e.now = now
	e.health.Advance(now, e.Deadline())
}

// Settle acts on the inputs so far, and on the time. The steps that may end a view
// come first, so that the election begins, and the peers hear of it, in this call.
func (e *Elector) Settle() {
	if !e.changed && e.now < e.Deadline() {
		return
	}
	e.changed = false
	if e.seat.view != nil {
		e.watchView()
	} else {
		e.watchRivals()
	}
	if e.now >= e.proposal.startsAt(e.granted) {
		e.activate()
		e.sendOthers(new(wire.Activate))
	}
	if v := e.seat.view; e.seat.phase == active && v.Coordinator == e.Self.ID {
		cause, better := e.steward.improve(v, e.survey(), e.now)
		if better {
			e.End(cause)
		}
	}
	e.bully.allowFor(e.health.LongestTrip())
	e.bully.step(e.now)
	if e.now >= e.nextBeat {
		e.beat()
	}
	e.meetDemand()
}

// Deadline returns when Settle is next due.
func (e *Elector) Deadline() cluster.Instant {
	return min(e.nextBeat, e.demand.deadline(), e.bully.deadline(), e.proposal.startsAt(e.granted))
}

// Connect reports a new connection. The last one to that id has been reported
// broken.
func (e *Elector) Connect(m cluster.Member) {
	e.health.Connect(m)
	e.announce()
}

// Disconnect reports a broken connection. Messages may have been lost with it,
// so a view that needs it is over.
func (e *Elector) Disconnect(id cluster.NodeID) {
	e.health.Disconnect(id)
	delete(e.tails, id)
	if e.seat.with(id) {
		e.End(cluster.Cause{Reason: cluster.LinkBroken, Node: id})
	}
	e.bully.onCrash(id, e.now)
	if status := e.health.Peer(id).Status; status == nil || !status.NeverVotes {
		e.announce()
	}
}

// Suspect reports a serf failure event. It is a hint, which a live link overrules.
func (e *Elector) Suspect(m cluster.Member) {
	if e.health.Peer(m.ID).Member == m {
		e.health.Suspect(m.ID)
		e.changed = true
	}
}

// Departed reports a serf leave event. Only the node itself causes one, after it
// has dropped its lease.
func (e *Elector) Departed(m cluster.Member) {
	if e.seat.served.Has(m) {
		e.granted.Surrender(m.Voter, e.seat.served.Epoch)
		e.changed = true
	}
	if e.seat.view != nil && e.seat.view.Has(m) {
		e.End(cluster.Cause{Reason: cluster.Left, Node: m.ID})
	}
}

// Witness takes note of the epoch on a peer's message, before the message is
// handled. A member is active only once all have installed and no outsider
// holds a lease, so its word is as good as the coordinator's.
func (e *Elector) Witness(from cluster.NodeID, epoch cluster.Epoch) {
	if e.seat.phase == installed && epoch == e.seat.view.Epoch && e.seat.with(from) {
		e.activate()
	}
}

// Receive handles a heartbeat or an election message, and notes the size of an update.
func (e *Elector) Receive(from cluster.NodeID, m wire.Message) {
	switch body := m.Body.(type) {
	case *wire.Ping:
		e.onPing(e.health.Peer(from).Member, m.Epoch, body)
	case *wire.Pong:
		e.onPong(e.health.Peer(from).Member, body)
	case *wire.Update:
		e.health.Carried(from, len(body.Update.Encoded()))
	case *wire.Logged:
		e.tails[from] = append(e.tails[from], body.Update)
	default:
		if e.Trusts(from) {
			e.handle(from, body, e.tails[from])
		}
		delete(e.tails, from)
	}
}

func (e *Elector) handle(from cluster.NodeID, body wire.Body, tail []*kv.Update) {
	switch m := body.(type) {
	case *wire.End:
		e.onEnd(m)
	case *wire.Election:
		e.onEnd(&m.After)
		e.bully.onElection(from)
	case *wire.Answer:
		e.bully.onAnswer(from, m.OK, e.now)
	case *wire.Propose:
		e.onPropose(from, m)
	case *wire.Refuse:
		e.onRefuse(from, m)
	case *wire.Promise:
		e.onPromise(from, m, tail)
	case *wire.Install:
		e.onInstall(m, tail)
	case *wire.Installed:
		if e.proposal.expects(from, m.Ballot) {
			e.proposal.onInstalled(from, m.ReadLeases, e.now)
			e.changed = true
		}
	}
}

// send delivers a message, behind the tail that belongs to it, even to this node.
func (e *Elector) send(to cluster.NodeID, body wire.Body, tail ...*kv.Update) {
	if to == e.Self.ID {
		e.handle(to, body, tail)
		return
	}
	for _, u := range tail {
		e.host.Send(to, &wire.Logged{Update: u})
	}
	e.host.Send(to, body)
}

// sendOthers sends to the other members of the view.
func (e *Elector) sendOthers(body wire.Body, tail ...*kv.Update) {
	for _, m := range e.seat.view.Members {
		if m != e.Self {
			e.send(m.ID, body, tail...)
		}
	}
}

// SetSettings changes this node's vote on the settings of the view.
func (e *Elector) SetSettings(settings cluster.Settings) {
	e.Settings = settings
	e.announce()
}

// Leave ends this node's view, and keeps it out of all later ones.
func (e *Elector) Leave() {
	e.leaving = true
	e.End(cluster.Cause{Reason: cluster.Left, Node: e.Self.ID})
	e.announce()
}

// Forming reports whether this node has promised a view that is not yet active.
func (e *Elector) Forming() bool { return e.seat.phase != idle && e.seat.phase != active }
