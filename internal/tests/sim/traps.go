package sim

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// A moment is a step of the protocol: the sending of a kind of message, or one
// of the constants below.
type moment wire.Kind

const (
	snapshotLoaded = moment(wire.Kinds + iota)
	// firstApply is when an update is first applied anywhere.
	firstApply
	// jointView is when a view with two rosters becomes active.
	jointView
)

// A trap is a fault that waits for a moment. Random times seldom fall inside an
// election or an install, which is where the bugs are.
type trap struct {
	at    moment
	fault faultKind
}

var delicateMoments = []moment{
	moment(wire.KindElection), moment(wire.KindPropose), moment(wire.KindPromise), moment(wire.KindPromise),
	moment(wire.KindLogged), moment(wire.KindInstall), moment(wire.KindInstall), moment(wire.KindInstalled),
	moment(wire.KindActivate), moment(wire.KindHistory), moment(wire.KindUpdate), moment(wire.KindUpdate),
	moment(wire.KindForward), moment(wire.KindReply), moment(wire.KindTold),
	moment(wire.KindAck), moment(wire.KindLock), snapshotLoaded, firstApply, firstApply, jointView,
}

func (w *world) setTrap(fault faultKind) {
	w.traps = append(w.traps, trap{pick(w.rand, delicateMoments...), fault})
}

// spring strikes one of the two machines of a moment, if a trap waits for it.
func (w *world) spring(at moment, a, b *machine) {
	i := slices.IndexFunc(w.traps, func(t trap) bool { return t.at == at })
	if i < 0 {
		return
	}
	fault := w.traps[i].fault
	w.traps = slices.Delete(w.traps, i, i+1)
	if w.oneIn(3) {
		a, b = b, a
	}
	w.later(pick(w.rand, 0, w.upTo(w.latency), w.upTo(w.latency+w.diskLatency)), func() { w.strike(fault, a, b) })
}

// noteMessage counts the rare paths that a message shows, and springs its trap.
func (w *world) noteMessage(p *process, to cluster.NodeID, m wire.Message) {
	switch body := m.Body.(type) {
	case *wire.Ping, *wire.Pong:
		return
	case *wire.Update:
		w.oracle.unapplied[identify(body.Update)] = true
		w.checkOrigin(p, body.Update)
	case *wire.History:
		w.paths[pathHistory] += min(len(body.Updates), 1)
	case *wire.Reply:
		w.paths[pathForwarded]++
	case *wire.Told:
		w.paths[pathFollowerRead]++
	case *wire.Refuse:
		w.paths[pathRefusal]++
	case *wire.Promise:
		w.checkPromise(p, body)
	}
	w.spring(moment(m.Body.Kind()), p.machine, w.machines[to-1])
}
