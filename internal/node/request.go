package node

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

var errStopped = fmt.Errorf("%w: this node is shutting down", replica.ErrNotApplied)

// Submit starts writes together. Each one's Done is called within
// replica.RequestTimeout, usually on the event loop, and must not block. Its error
// wraps replica.ErrNotApplied or replica.ErrOutcomeUnknown, and also the disk's
// error if that is the cause and no other node can take over.
func (n *Node) Submit(writes ...*replica.Write) {
	inputs := make([]input, 0, 16)
	for _, w := range writes {
		inputs = append(inputs, input{write: w})
	}
	if !n.inbox.post(inputs...) {
		for _, w := range writes {
			w.Done(command.Answer{}, errStopped)
		}
	}
}

// Cancel gives up a submitted acquire, even one that is done. Its client must never
// hear of a grant, and gets the returned error in place of the answer.
func (n *Node) Cancel(w *replica.Write, cause error) error {
	n.inbox.post(input{call: func() { n.replica.Cancel(w) }})
	return fmt.Errorf("%w: %w", replica.ErrOutcomeUnknown, cause)
}

// Consistency says what a read makes sure of.
type Consistency uint8

// The consistencies.
const (
	// Quorum reads are linearizable whatever the clocks do.
	Quorum Consistency = iota
	// ReadLease reads are linearizable if clocks run at nearly the same rate, and never stop.
	ReadLease
	// Stale reads make sure of nothing.
	Stale
)

// Readable reports whether Sync would return at once. It never waits.
func (n *Node) Readable(scope replica.Scope, c Consistency) bool {
	if c == ReadLease {
		return n.gate.Open(n.now(), scope)
	}
	return c == Stale || n.gate.Alone(scope)
}

// StartSync starts reads together, so that they share a round of heartbeats. Each one's Done
// is like a write's.
func (n *Node) StartSync(reads ...*replica.Read) {
	inputs := make([]input, 0, 16)
	for _, read := range reads {
		inputs = append(inputs, input{read: read})
	}
	if !n.inbox.post(inputs...) {
		for _, read := range reads {
			read.Done(errStopped)
		}
	}
}

// Sync waits, for replica.RequestTimeout at most, until the store may be read for
// a request that has arrived. The error wraps replica.ErrNotApplied.
func (n *Node) Sync(scope replica.Scope, c Consistency) error {
	if n.Readable(scope, c) {
		return nil
	}
	done := make(chan error, 1)
	n.StartSync(&replica.Read{Scope: scope, TrustsClock: c == ReadLease, Done: func(err error) { done <- err }})
	return <-done
}

// Amending reports whether a change to tokens, roles or quotas is on its way to this node's store.
func (n *Node) Amending() bool { return n.gate.Serving() && n.gate.Amending() }

// Ready reports whether the node takes requests, as a member or as a follower.
func (n *Node) Ready() bool { return n.gate.Serving() }

// CutOffFor returns how long ago the node was last known to serve with a
// majority. On a healthy cluster that is a heartbeat's length at most.
func (n *Node) CutOffFor() time.Duration { return max(n.now().Since(n.gate.Vouched()), 0) }

// SetSettings changes this node's vote on the settings of the view.
func (n *Node) SetSettings(s cluster.Settings) { n.call(func() { n.replica.SetSettings(s) }) }

// ChangeRoster adds a node or removes one, and waits until the change is done.
// The error wraps replica.ErrChangeRefused, replica.ErrNotApplied or
// replica.ErrOutcomeUnknown.
func (n *Node) ChangeRoster(c cluster.Change) error {
	done := make(chan error, 1)
	if !n.call(func() { n.replica.ChangeRoster(c, func(err error) { done <- err }) }) {
		return errStopped
	}
	return <-done
}
