package sim

import (
	"math/rand/v2"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/replica/durable"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
	"github.com/latchkey-kv/latchkey/internal/trace"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/store"
)

// A machine is a node's hardware and config, which outlast its processes.
type machine struct {
	w        *world
	id       cluster.NodeID
	disk     *disk
	settings cluster.Settings
	knows    kv.Rules
	// process is nil while the node is down.
	process *process
	// routes holds the state of the network from here to each machine.
	routes     []route
	stuttering *stutter
	// recorder is nil unless the run is to be drawn.
	recorder *trace.Recorder
}

func (w *world) newMachine(id cluster.NodeID) *machine {
	m := &machine{w: w, id: id, disk: w.newDisk(), settings: w.settings, routes: make([]route, w.size())}
	if !w.upgrades {
		m.upgrade()
	}
	return m
}

func (m *machine) neverVotes() bool { return int(m.id) > m.w.founders+m.w.spares }

// A process is one run of a node: what package node is in production.
type process struct {
	*machine
	self    cluster.Member
	replica *replica.Replica
	store   *store.Store
	hub     *watch.Hub
	tap     trace.Tap
	care    care

	// Its monotonic clock started at born, and runs at rate.
	born time.Duration
	rate float64
	// lostTime is set once that clock has stood still. Its leases then prove nothing.
	lostTime bool

	inbox []func()
	// turnPlanned is set while a turn of the loop is on the agenda, and alarm is
	// when the earliest timer is.
	turnPlanned bool
	alarm       time.Duration
	turnFunc    func()
	paused      bool
	// leaving is set once it is told to stop, and left once its replica has heard of that.
	leaving, left bool
	// ends holds its end of the connection to each machine.
	ends []linkEnd

	// view is the one that it is active in, if any.
	view *cluster.View
	// applied is its store's revision, as the oracle has followed it.
	applied kv.Revision
	// unanswered counts the requests that it has taken.
	unanswered int
}

func (m *machine) start() {
	w := m.w
	if m.process != nil {
		return
	}
	w.tell("n%d starts", m.id)
	p := &process{
		machine: m, born: w.now, rate: 1 + clock.MaxDrift*pick(w.rand, -1, 1, 2*w.rand.Float64()-1),
		self:  cluster.Member{Voter: cluster.Voter{ID: m.id, Dir: m.disk.id}, Boot: cluster.BootID(w.rand.Uint64())},
		alarm: time.Duration(cluster.Never), ends: make([]linkEnd, len(w.machines)),
	}
	m.process, p.turnFunc = p, p.turn
	if m.recorder != nil {
		p.tap.Attach(m.recorder)
	}
	var recovery *durable.Recovery
	p.store, recovery = m.disk.recover(w)
	p.hub = watch.NewHub(p.store)
	w.oracle.resume(p)

	wall := clock.Reading(w.now)
	if !w.timely {
		wall += clock.Reading(w.spread(time.Hour))
	}
	config := replica.Config{
		Config: election.Config{
			Self: p.self, Size: w.founders, NamesOthers: w.founders > 1, NeverVotes: m.neverVotes(), Settings: m.settings, Knows: m.knows,
			Clock: clock.NewSynchronized(0, wall), Rand: rand.New(rand.NewPCG(w.rand.Uint64(), 0)),
		},
		Limits:     durable.Limits{HistoryBytes: 1 << 30, FlushBytes: 1 << 20, FlushRecords: w.rand.IntN(4)},
		QuotaBytes: 1 << 30, SlowestPaced: 4 << 20, NewStrategy: w.newStrategy,
		Wall: func() time.Time { return time.Unix(0, int64(wall)+int64(p.clock())) },
	}
	// Where the roster may change, only the first start can found a cluster.
	if int(m.id) > w.founders || w.operator && w.oracle.latest != nil {
		config.Size, config.NamesOthers = 1, true
	}
	if w.shortHistory {
		config.HistoryBytes, config.HoldBytes, config.FlushBytes = 1, w.holdBytes, 4<<10
		config.SlowestPaced = 64 << 10
	}
	if w.slice > 0 {
		p.store.SetSlice(w.slice)
	}
	p.replica = replica.New(config, p, recovery, 0)
	p.wake()
	for _, other := range w.machines {
		w.redial(m, other)
	}
}

func (p *process) serves() bool { return p.replica.Gate().Serving() }

func (p *process) alive() bool { return p.process == p }

func (p *process) clock() cluster.Instant { return cluster.Instant(float64(p.w.now-p.born) * p.rate) }

// input queues something for the replica. Inputs that arrive close together
// share a turn of the loop.
func (p *process) input(do func()) {
	p.inbox = append(p.inbox, do)
	p.wake()
}

func (p *process) wake() {
	if !p.turnPlanned {
		p.turnPlanned = true
		p.w.after(1+p.w.upTo(p.w.latency/4), p.turnFunc)
	}
}

func (p *process) turn() {
	p.turnPlanned = false
	if !p.alive() || p.paused {
		return
	}
	w := p.w
	p.replica.Advance(p.clock())
	for i := 0; i < len(p.inbox); i++ {
		p.inbox[i]()
	}
	p.inbox = p.inbox[:0]
	p.replica.Settle()
	if err := p.replica.Err(); err != nil {
		w.failf("n%d has stopped: %v", p.id, err)
	}
	w.checkTimers(p)
	p.sendFrames()
	if p.leaving && p.replica.Quiet() {
		p.exit(orderly)
		return
	}
	if at := p.born + time.Duration(float64(p.replica.Deadline())/p.rate) + 1; at < p.alarm {
		p.alarm = at
		w.after(max(at-w.now, 0), func() {
			if p.alarm == at {
				p.alarm = time.Duration(cluster.Never)
				p.wake()
			}
		})
	}
}

// leave begins a clean stop. As on a real node, gossip says goodbye only after the
// replica has dropped its lease, which a frozen process has yet to do.
func (p *process) leave() {
	p.leaving = true
	p.input(func() {
		p.replica.Leave()
		p.left = true
	})
}

// exit ends the process. Its disk keeps what was durable, and perhaps what was
// being written.
func (p *process) exit(how ending) {
	p.tap.Halted()
	p.disk.interrupt(p.w)
	for i := range p.ends {
		if c := p.ends[i].arriving; c != nil {
			c.close(how)
		}
	}
	p.process = nil
	if p.w.havoc > 0 && p.knows == kv.OldRules && !p.w.oneIn(4) {
		p.upgrade()
	}
	p.w.gossipAbout(p)
}

func (p *process) Elected(e election.Event) {
	w, v := p.w, e.View
	p.tap.Elected(e)
	switch e.Step {
	case election.Ended:
		p.view = nil
		w.paths["view ended: "+Path(e.Cause.Reason.String())]++
		w.tell("n%d ends view %d: %s", p.id, v.Epoch, e.Cause)
	case election.Proposed:
		w.tell("n%d proposes view %d of %v, roster %v", p.id, v.Epoch, v.IDs(), describe(v.Roster))
		w.oracle.proposed = append(w.oracle.proposed, v)
	case election.Abandoned:
		w.paths["proposal ended: "+Path(e.Cause.Reason.String())]++
		w.tell("n%d abandons view %d: %s", p.id, v.Epoch, e.Cause)
	case election.Sidelined:
		w.tell("n%d knows that %s", p.id, e.Cause)
		return
	case election.Activated:
		p.view = v
		w.tell("n%d activates view %d under %s", p.id, v.Epoch, v.Strategy)
		w.checkView(p, v)
	}
	w.oracle.lastElection = w.now
	if (e.Step == election.Ended || e.Step == election.Abandoned) && e.Cause.Reason.Fault() {
		w.oracle.lastBlame = w.now
	}
}

func (p *process) Following(member cluster.NodeID) { p.w.tell("n%d follows n%d", p.id, member) }

func (p *process) Applied(u *kv.Update, outcome kv.Outcome) {
	p.tap.Applied(u, outcome)
	p.w.checkApplied(p, u, outcome)
	p.hub.Publish(u, outcome)
}

func (p *process) Voided(u *kv.Update) {
	p.w.paths[pathLockFailure]++
	if p.w.excludes(p.view) {
		p.w.failf("mutual exclusion: n%d's update %d is void under %s", p.id, u.Revision, p.view.Strategy)
	}
}

func (p *process) Entered(s lockmgr.Stripe, _ time.Duration) {
	p.tap.Entered(s)
	p.w.checkEntry(p, s)
}

func (p *process) Exited(s lockmgr.Stripe) {
	p.tap.Exited(s)
	delete(p.w.oracle.holders, hold{p.view.Epoch, s})
}
