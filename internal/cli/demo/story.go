package demo

import (
	"cmp"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// A Story is all that happened in one demo, as the nodes and clients reported it.
type Story struct {
	Nodes    []int
	Strategy string
	Began    time.Time
	Acts     []Act
	Verdict  Verdict
	// Diagram is the failover under load as SVG, if Options asked for it.
	Diagram []byte
}

// An Action is something that the demo does to a node.
type Action int

// The actions.
const (
	// FreezeAtRest happens while no client writes, so that only serf can notice it.
	FreezeAtRest Action = iota
	Freeze
	Resume
	Kill
	Restart
)

// An Act is one action and what came of it.
type Act struct {
	Action Action
	Node   int
	At     time.Time
	// Elections is in the order of their epochs. There is usually one.
	Elections []Election
	// Pause is the longest time in which no client had an increment acknowledged.
	// It is zero if the clients were at rest.
	Pause time.Duration
	// Acknowledged counts the increments from the start of the demo to the end of the act.
	Acknowledged int64
}

// An Election is the forming of one view, as its members tell it.
type Election struct {
	Epoch   uint64
	Winner  int
	Members []int
	// Accounts has each member's own report, by its id.
	Accounts map[int]localcluster.Election
}

// hear adds one node's account of an election.
func (a *Act) hear(node int, account localcluster.Election) {
	i, found := slices.BinarySearchFunc(a.Elections, account.Epoch, func(e Election, epoch uint64) int { return cmp.Compare(e.Epoch, epoch) })
	if !found {
		a.Elections = slices.Insert(a.Elections, i, Election{
			Epoch: account.Epoch, Winner: account.Coordinator, Members: account.Members, Accounts: map[int]localcluster.Election{},
		})
	}
	a.Elections[i].Accounts[node] = account
}
