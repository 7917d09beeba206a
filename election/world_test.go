package election

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// hop is how long every message and every disk request takes.
	hop = time.Millisecond
	// ages outlasts every timeout and back-off.
	ages = 20 * time.Second
	// pastEpoch is the view that every node has installed when a world begins.
	pastEpoch = 5
)

type ids = []cluster.NodeID

// A link is a pair of nodes.
type link [2]cluster.NodeID

// A world runs Electors in lock step, on a simulated clock.
type world struct {
	t     *testing.T
	now   cluster.Instant
	hosts []*host
	// cuts lose all messages, both ways, and break no connection.
	cuts []link
	// due is what happens at the next hop.
	due []func()
	// proposed and activated list views as their coordinators report them.
	proposed, activated []*cluster.View
}

// A host is a node without data, whose disk is its Condition.
type host struct {
	// won is the end of its last election.
	won Event

	w       *world
	self    cluster.Member
	vote    cluster.Settings
	state   Condition
	tail    []*kv.Update
	elector *Elector // Nil while the node is down.
	// serving is the active view, and install the last order to install one.
	serving *cluster.View
	install *wire.Install
	// These keep a disk request from ever finishing.
	promiseHangs, installHangs bool
	// said is the last message that the node sent.
	said wire.Body
}

func voters(list ...cluster.NodeID) (voters []cluster.Voter) {
	for _, id := range list {
		voters = append(voters, cluster.Voter{ID: id, Dir: 1})
	}
	return voters
}

// newWorld returns nodes 1 to size, all on the roster and none started.
func newWorld(t *testing.T, size cluster.NodeID) *world {
	w := &world{t: t}
	past := &cluster.View{Ballot: cluster.Ballot{Epoch: pastEpoch, Coordinator: size}, Cluster: 1}
	for id := cluster.NodeID(1); id <= size; id++ {
		past.Roster.Voters = append(past.Roster.Voters, voters(id)...)
		w.hosts = append(w.hosts, &host{
			w: w, self: cluster.Member{Voter: voters(id)[0]},
			state: Condition{Cluster: past.Cluster, View: past, Promised: pastEpoch, CaughtUp: true},
		})
	}
	return w
}

func (w *world) host(id cluster.NodeID) *host { return w.hosts[id-1] }

// start boots nodes, and connects them to all that are up.
func (w *world) start(list ...cluster.NodeID) {
	for _, id := range list {
		h := w.host(id)
		h.self.Boot++
		h.elector = New(Config{
			Self: h.self, Size: len(w.hosts), NamesOthers: true, Settings: h.vote,
			Clock: clock.NewSynchronized(0, 0), Rand: rand.New(rand.NewPCG(uint64(id), 0)),
		}, h, w.now)
		for _, other := range w.neighbours(h) {
			h.elector.Connect(other.self)
			other.elector.Connect(h.self)
		}
	}
}

func (w *world) crash(list ...cluster.NodeID) {
	for _, id := range list {
		h := w.host(id)
		h.elector, h.serving = nil, nil
		for _, other := range w.neighbours(h) {
			other.elector.Disconnect(id)
		}
	}
}

func (w *world) neighbours(h *host) []*host {
	return slices.DeleteFunc(slices.Clone(w.hosts), func(other *host) bool {
		return other == h || other.elector == nil || w.isCut(h.self.ID, other.self.ID)
	})
}

func (w *world) isCut(a, b cluster.NodeID) bool {
	return slices.Contains(w.cuts, link{a, b}) || slices.Contains(w.cuts, link{b, a})
}

func (w *world) step() {
	w.now = w.now.Add(hop)
	up := slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return h.elector == nil })
	for _, h := range up {
		h.elector.Advance(w.now)
	}
	due := w.due
	w.due = nil
	for _, happen := range due {
		happen()
	}
	for _, h := range up {
		h.elector.Settle()
	}
}

func (w *world) run(d time.Duration) {
	for range d / hop {
		w.step()
	}
}

// until runs the world until a condition holds, and returns how long that took.
func (w *world) until(what string, holds func() bool) time.Duration {
	w.t.Helper()
	began := w.now
	for ; !holds(); w.step() {
		if w.now.Since(began) > ages {
			w.t.Fatalf("waited in vain for %s; the views were %v", what, membersOf(w.activated))
		}
	}
	return w.now.Since(began)
}

// untilView waits until these nodes, and no others, serve in one view.
func (w *world) untilView(members ...cluster.NodeID) time.Duration {
	w.t.Helper()
	return w.until(fmt.Sprint("a view of ", members), func() bool {
		v := w.host(members[0]).serving
		return v != nil && slices.Equal(v.IDs(), members) &&
			!slices.ContainsFunc(members, func(id cluster.NodeID) bool { return w.host(id).serving != v })
	})
}

func membersOf(views []*cluster.View) (members []ids) {
	for _, v := range views {
		members = append(members, v.IDs())
	}
	return members
}

func (w *world) wantViews(what string, got []*cluster.View, want ...ids) {
	w.t.Helper()
	if !slices.EqualFunc(membersOf(got), want, slices.Equal) {
		w.t.Errorf("the %s views are %v, want %v", what, membersOf(got), want)
	}
}

// later gives this run of the node an input at the next hop.
func (h *host) later(input func(*Elector)) {
	run := h.elector
	h.w.due = append(h.w.due, func() {
		if run != nil && run == h.elector {
			input(run)
		}
	})
}

func (h *host) Send(to cluster.NodeID, body wire.Body) {
	h.said = body
	m, sender := wire.Message{Body: body}, h.elector
	if h.serving != nil {
		m.Epoch = h.serving.Epoch
	}
	h.w.host(to).later(func(e *Elector) {
		if sender == h.elector && !h.w.isCut(h.self.ID, to) {
			e.Witness(h.self.ID, m.Epoch)
			e.Receive(h.self.ID, m)
		}
	})
}

func (h *host) Condition() Condition { return h.state }

func (h *host) Tail() []*kv.Update { return h.tail }

func (h *host) Promise(b cluster.Ballot) {
	h.state.Promised = b.Epoch
	if !h.promiseHangs {
		h.later(func(e *Elector) { e.Promised(b) })
	}
}

func (h *host) Install(m *wire.Install, tail []*kv.Update) {
	if h.installHangs {
		return
	}
	h.install, h.tail = m, tail
	h.state.Cluster, h.state.View, h.state.Applied = m.View.Cluster, m.View, m.Base
	h.later(func(e *Elector) { e.Installed(m.View.Ballot) })
}

func (h *host) Activate(v *cluster.View) { h.serving = v }

func (h *host) End() { h.serving = nil }

func (h *host) Notify(event Event) {
	if event.Step == Activated {
		h.won = event
	}
	switch {
	case event.Step == Proposed:
		h.w.proposed = append(h.w.proposed, event.View)
	case event.Step == Activated && event.View.Coordinator == h.self.ID:
		h.w.activated = append(h.w.activated, event.View)
	}
}
