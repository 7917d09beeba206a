package cluster

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/codec"
)

// A Reason is a kind of event that ends a view or a proposal.
type Reason uint8

// The reasons. Their numbers are part of the peer protocol.
const (
	Startup Reason = iota
	GossipFailure
	Left
	LinkBroken
	NoProgress
	DiskTrouble
	Joining
	NewSettings
	NewRoster
	Timeout
	Refused
	Superseded
	TooFarBehind
	// Reasons is how many there are.
	Reasons
)

var reasons = [Reasons]struct{ label, text string }{
	Startup:       {"startup", "node %d has started and has no view"},
	GossipFailure: {"serf_failure", "serf reports that node %d has failed"},
	Left:          {"left", "node %d is leaving"},
	LinkBroken:    {"link_broken", "the link to node %d broke"},
	NoProgress:    {"no_progress", "node %d stopped answering heartbeats"},
	DiskTrouble:   {"disk", "the disk of node %d is failing or stalled"},
	Joining:       {"join", "node %d has caught up and wants in"},
	NewSettings:   {"settings", "node %d finds that most configs name another lock strategy or setting"},
	NewRoster:     {"roster", "node %d is changing the roster"},
	Timeout:       {"timeout", "node %d did not finish forming the view in time"},
	Refused:       {"refused", "node %d refused the proposal"},
	Superseded:    {"superseded", "node %d knows of a later view"},
	TooFarBehind:  {"behind", "node %d is too far behind"},
}

// String returns a label for metrics and for scripts.
func (r Reason) String() string { return reasons[r].label }

// A Cause is why an election began.
type Cause struct {
	Reason Reason
	// Node is the one that the reason is about.
	Node NodeID
}

// String tells the cause in plain words.
func (c Cause) String() string { return fmt.Sprintf(reasons[c.Reason].text, c.Node) }

// Code lays the cause out for package codec.
func (c *Cause) Code(coder *codec.Coder) {
	codec.Uint(coder, &c.Reason)
	codec.Uint(coder, &c.Node)
	if c.Reason >= Reasons {
		c.Reason = Startup
		coder.Fail()
	}
}
