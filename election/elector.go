package election

import (
	"math/rand/v2"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/cluster"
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
	// Settings are the node's vote on those of the view.
	Settings cluster.Settings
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
	// Restoring is set while a snapshot replaces the data.
	Restoring bool
	// DiskStalled is set while a disk request has failed or is overdue, and
	// DiskSlow from well before that.
	DiskSlow, DiskStalled bool
}

// An Event is a step of an election, for logs and metrics.
type Event struct {
	Step  Step
	Cause cluster.Cause
	View  *cluster.View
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
)

// phase is how far a node has come in the view that it has promised.
type phase uint8

const (
	idle phase = iota
	promising
	promised
	installing
	installed
	active
)

// An Elector is one node's part in agreeing on views. Its caller sets the time
// with Advance, gives it any number of inputs, and then calls Settle.
type Elector struct {
	Config
	host Host
	now  cluster.Instant

	peers     []*peer // In id order.
	heartbeat heartbeat

	phase phase
	// view is nil in phase idle.
	view *cluster.View
	// since is when view was promised, and giveUpAt when it must be active.
	since, giveUpAt cluster.Instant
	// stretches counts the proposals since the last view that ran out of time.
	stretches int
	// last is the latest view known to be over, and why the election began.
	last wire.End
	// over has the latest few such views. Rivals can share an epoch, so the
	// highest does not stand for them all.
	over []cluster.Ballot
	// served is the last view in which this run was active.
	served *cluster.View

	bully    bully
	proposal *proposal
	leases   leases
	steward  steward
	wish     cluster.Change
	leaving  bool
	// changed is set when something that a plan depends on may have changed.
	changed bool
}

// New returns the Elector of a node that has just started, and so has no view.
func New(config Config, host Host, now cluster.Instant) *Elector {
	e := &Elector{Config: config, host: host, now: now, served: new(cluster.View), changed: true}
	e.last.Cause = cluster.Cause{Reason: cluster.Startup, Node: config.Self.ID}
	e.heartbeat.next = now
	e.bully.compromiseAt = cluster.Never
	e.assumeGrants(host.Condition().View)
	return e
}

// Advance sets the time at which the next inputs are handled.
func (e *Elector) Advance(now cluster.Instant) {
	// After a pause of its own, a node cannot tell who else was silent.
	if now.Since(e.now) > 4*heartbeatInterval {
		e.heartbeat.blameAfter = now.Add(linkTimeout)
	}
	e.now = now
}

// Settle acts on the inputs so far, and on the time.
func (e *Elector) Settle() {
	if e.now >= e.heartbeat.next {
		e.heartbeat.due, e.changed = true, true
	}
	if e.changed || e.now >= e.Deadline() {
		e.changed = false
		e.watchView()
		e.tryActivate()
		e.improveView()
		e.runBully()
	}
	if e.heartbeat.due {
		e.beat()
	}
}

// Deadline returns when Settle is next due.
func (e *Elector) Deadline() cluster.Instant {
	if e.heartbeat.due {
		return e.now
	}
	deadline := e.heartbeat.next
	if e.phase == idle && e.bully.until > e.bully.checked {
		deadline = min(deadline, e.bully.until)
	}
	if e.proposal != nil && e.proposal.allInstalled() {
		deadline = min(deadline, e.leasesEnd())
	}
	return deadline
}

// Witness takes note of the epoch on a peer's message, before the message is
// handled. A member is active only once all have installed and no outsider
// holds a lease, so its word is as good as the coordinator's.
func (e *Elector) Witness(from cluster.NodeID, epoch cluster.Epoch) {
	if e.phase == installed && epoch == e.view.Epoch && e.view.Rank(from) >= 0 {
		e.activate()
	}
}

// Receive handles a heartbeat or an election message.
func (e *Elector) Receive(from cluster.NodeID, m wire.Message) {
	p := e.peer(from)
	switch body := m.Body.(type) {
	case *wire.Ping:
		e.onPing(p, m.Epoch, body)
	case *wire.Pong:
		e.onPong(p, body)
	case *wire.Logged:
		p.tail = append(p.tail, body.Update)
	default:
		tail := p.tail
		if p.tail = nil; e.Trusts(from) {
			e.handle(from, body, tail)
		}
	}
}

func (e *Elector) handle(from cluster.NodeID, body wire.Body, tail []*kv.Update) {
	switch m := body.(type) {
	case *wire.End:
		e.onEnd(m)
	case *wire.Election:
		e.onElection(from, m)
	case *wire.Answer:
		e.onAnswer(from, m)
	case *wire.Propose:
		e.onPropose(from, m)
	case *wire.Refuse:
		e.onRefuse(from, m)
	case *wire.Promise:
		e.onPromise(from, m, tail)
	case *wire.Install:
		e.onInstall(m, tail)
	case *wire.Installed:
		e.onInstalled(from, m)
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
	for _, m := range e.view.Members {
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
func (e *Elector) Forming() bool { return e.phase != idle && e.phase != active }

// jitter returns a time between d and twice d from now.
func (e *Elector) jitter(d time.Duration) cluster.Instant {
	return e.now.Add(d + time.Duration(e.Rand.Int64N(int64(d))))
}
