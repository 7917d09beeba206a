package node

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// keptElections is how many elections a node's status remembers.
const keptElections = 16

// An Election is how this node came into one view.
type Election struct {
	View  *cluster.View
	Cause cluster.Cause
	// At is when the view became active here, and Took how long the election lasted.
	At   time.Time
	Took time.Duration
	// Sent counts the election messages that this node sent meanwhile, by kind.
	Sent map[string]int
}

type elections struct {
	// recent is oldest first.
	recent []Election
	// since is when the last view ended, and sent counts the messages from then on.
	since time.Time
	sent  [wire.Kinds]int
}

func (n *Node) noteElection(event election.Event) {
	e, v := &n.elections, event.View
	switch event.Step {
	case election.Ended:
		e.since = time.Now()
		if !n.leaving {
			n.log.Info(fmt.Sprintf("an election begins, because %s", event.Cause), "ended_epoch", v.Epoch)
		}
	case election.Proposed:
		n.log.Debug("no higher node has taken over, so this one stands", "epoch", v.Epoch, "members", v.IDs())
	case election.Abandoned:
		n.log.Info(fmt.Sprintf("the proposal of node %d is given up, because %s", v.Coordinator, event.Cause), "epoch", v.Epoch)
	case election.Sidelined:
		n.log.Warn(fmt.Sprintf("node %d is kept out of the view until it keeps pace, because %s", event.Cause.Node, event.Cause),
			"laggard", event.Cause.Node, "reason", event.Cause.Reason.String())
	case election.Activated:
		done := Election{View: v, Cause: event.Cause, At: time.Now(), Took: event.Took, Sent: make(map[string]int)}
		for kind, count := range e.sent {
			if count > 0 {
				done.Sent[wire.Kind(kind).String()] = count
			}
		}
		clear(e.sent[:])
		e.recent = append(e.recent[max(len(e.recent)+1-keptElections, 0):], done)
		n.metrics.viewChanges.WithLabelValues(event.Cause.Reason.String()).Inc()
		n.log.Info(fmt.Sprintf("node %d won the election, which began because %s", v.Coordinator, event.Cause),
			"epoch", v.Epoch, "members", v.IDs(), "strategy", v.Strategy, "took", done.Took.Round(10*time.Microsecond))
		n.followed = 0
		n.rosterLog.activated(v)
	}
}
