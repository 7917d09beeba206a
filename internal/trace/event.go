// Package trace records what nodes do, and draws it as a space-time diagram.
//
// A Tap on each node's event loop feeds Recorders (tap.go, describe.go, topic.go).
// Merge joins their Parts into one Trace, in an order that respects causality, and
// stamps it with Lamport and vector clocks (merge.go, section.go). A Query picks a
// page of that (page.go), which is laid out (layout.go, labels.go) and written as
// SVG (svg.go, drawing.go).
//
// The clocks are the diagram's own, and tick at every recorded event. A node's
// real Lamport clock ticks only for updates, so it would tell few events apart.
package trace

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// A Kind is the part of the protocol that an event belongs to.
type Kind uint8

// The kinds.
const (
	Lock Kind = iota
	Update
	Ack
	Election
	Heartbeat
	CatchUp
	kindCount
)

var kindNames = [kindCount]string{"lock", "update", "ack", "election", "heartbeat", "catch-up"}

func (k Kind) String() string { return kindNames[k] }

// KindNames lists what ParseKind accepts.
func KindNames() []string { return slices.Clone(kindNames[:]) }

// ParseKind is the inverse of String.
func ParseKind(name string) (Kind, bool) {
	i := slices.Index(kindNames[:], name)
	return Kind(i), i >= 0
}

type action uint8

const (
	send action = iota
	receive
	enter
	exit
	apply
	// halt is the end of a view or of a process, and so of its critical sections.
	halt
	remark
	actionCount
)

// A record is one thing that a node did. It never holds a value.
type record struct {
	At     time.Duration
	Action action
	Kind   Kind
	// Label is drawn, and Detail is told on request.
	Label, Detail string `json:",omitempty"`
	// Peer, Link and Number identify a message, alike at both ends: it is the
	// Number-th in its direction since that connection came up.
	Peer   cluster.NodeID `json:",omitempty"`
	Link   LinkID         `json:",omitempty"`
	Number uint64         `json:",omitempty"`
	Topic  topic
}

// A LinkID names a connection. Both ends know it by the same one, which is not zero.
type LinkID uint64
