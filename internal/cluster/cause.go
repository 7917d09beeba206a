package cluster

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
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
	// Unknown stands for any reason that a later release adds.
	Unknown
	Overdue
	SlowLink
	SlowDisk
	// Majority ends no view. It begins the election that ends an outage.
	Majority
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
	Overdue:       {"overdue", "node %d answers much later than a majority"},
	SlowLink:      {"slow_link", "round trips to node %d stay far above what a majority needs"},
	SlowDisk:      {"slow_disk", "the disk of node %d holds writes back"},
	Majority:      {"majority", "node %d reaches a majority again"},
	Unknown:       {"unknown", "of node %d, for a reason that only a later release knows"},
}

// String returns a label for metrics and for scripts.
func (r Reason) String() string { return reasons[r].label }

// Lateness reports whether the reason is that a node's answers came late, or not at all.
func (r Reason) Lateness() bool { return r == Overdue || r == SlowLink || r == NoProgress }

// Laggard reports whether the reason is that a node works, but too slowly.
func (r Reason) Laggard() bool { return r == Overdue || r == SlowLink || r == SlowDisk }

// Fault reports whether the reason is that a node or its link failed, or was too slow.
func (r Reason) Fault() bool {
	return r.Laggard() || r == NoProgress || r == GossipFailure || r == Timeout ||
		r == LinkBroken || r == DiskTrouble || r == TooFarBehind
}

// Code lays the reason out for package codec.
func (r *Reason) Code(c *codec.Coder) {
	codec.Uint(c, r)
	if *r >= Reasons {
		*r = Unknown
	}
}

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
	c.Reason.Code(coder)
	codec.Uint(coder, &c.Node)
}
