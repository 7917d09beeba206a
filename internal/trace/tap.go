package trace

import (
	"fmt"
	"slices"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A Tap hears all that one event loop does, and only that loop may use it. The
// zero Tap is ready.
//
// With no Recorder it only counts each link's messages. Links are FIFO, so the
// counts pair a receipt with its sending, whenever either end began to record,
// and no message has to carry an id.
type Tap struct {
	links     []tally
	recorders []*Recorder
}

type tally struct {
	peer           cluster.NodeID
	id             LinkID
	sent, received uint64
}

// Attach begins to feed r.
func (t *Tap) Attach(r *Recorder) { t.recorders = append(t.recorders, r) }

// Detach stops feeding r.
func (t *Tap) Detach(r *Recorder) {
	t.recorders = slices.DeleteFunc(t.recorders, func(other *Recorder) bool { return other == r })
}

func (t *Tap) on() bool { return len(t.recorders) > 0 }

func (t *Tap) add(e record) {
	for _, r := range t.recorders {
		r.add(e)
	}
	t.recorders = slices.DeleteFunc(t.recorders, (*Recorder).spent)
}

// Peers lists the nodes to which there is a link.
func (t *Tap) Peers() (peers []cluster.NodeID) {
	for _, l := range t.links {
		peers = append(peers, l.peer)
	}
	return peers
}

// linkTo returns nil if there is none.
func (t *Tap) linkTo(peer cluster.NodeID) *tally {
	for i := range t.links {
		if t.links[i].peer == peer {
			return &t.links[i]
		}
	}
	return nil
}

// Up reports a new link, before any message crosses it.
func (t *Tap) Up(peer cluster.NodeID, id LinkID) {
	t.links = append(t.links, tally{peer: peer, id: id})
	if t.on() {
		t.add(record{Action: remark, Kind: Election, Label: fmt.Sprintf("link to %d up", peer)})
	}
}

// Down reports the end of a link.
func (t *Tap) Down(peer cluster.NodeID) {
	t.links = slices.DeleteFunc(t.links, func(l tally) bool { return l.peer == peer })
	if t.on() {
		t.add(record{Action: remark, Kind: Election, Label: fmt.Sprintf("link to %d down", peer)})
	}
}

// Sent reports a message. Without a link it goes nowhere, and is left out.
func (t *Tap) Sent(to cluster.NodeID, m wire.Message) {
	if l := t.linkTo(to); l != nil {
		l.sent++
		if t.on() {
			t.addMessage(send, l, l.sent, m)
		}
	}
}

// Received reports a message that is about to be handled.
func (t *Tap) Received(from cluster.NodeID, m wire.Message) {
	if l := t.linkTo(from); l != nil {
		l.received++
		if t.on() {
			t.addMessage(receive, l, l.received, m)
		}
	}
}

func (t *Tap) addMessage(a action, l *tally, number uint64, m wire.Message) {
	e := describeMessage(m.Body)
	e.Action, e.Peer, e.Link, e.Number = a, l.peer, l.id, number
	t.add(e)
}

// Entered reports the start of a critical section.
func (t *Tap) Entered(s lockmgr.Stripe) {
	if t.on() {
		t.add(record{Action: enter, Kind: Lock, Topic: topic{Stripe: s}})
	}
}

// Exited reports its end.
func (t *Tap) Exited(s lockmgr.Stripe) {
	if t.on() {
		t.add(record{Action: exit, Kind: Lock, Topic: topic{Stripe: s}})
	}
}

// Applied reports that an update has had its turn.
func (t *Tap) Applied(u *kv.Update, outcome kv.Outcome) {
	if t.on() {
		t.add(describeApplied(u, outcome.Verdict))
	}
}

// Elected reports a step of an election.
func (t *Tap) Elected(e election.Event) {
	if t.on() {
		t.add(describeStep(e))
	}
}

// Halted reports the end of the process, which only a simulator lives to tell.
func (t *Tap) Halted() { t.add(record{Action: halt, Kind: Election, Label: "stops"}) }
