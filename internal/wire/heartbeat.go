package wire

import (
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Ping is a heartbeat. One round trip serves links, leases, quorum reads and
// clock synchronization alike.
type Ping struct {
	// SentAt is later in each heartbeat of one run than in the last.
	SentAt cluster.Instant
	// Asks is the lease that the sender wants, or zero.
	Asks time.Duration
	// Status is left out of the extra heartbeats that requests cause.
	Status *Status
}

// Pong answers a Ping.
type Pong struct {
	SentAt cluster.Instant
	// Vouches is the epoch in which both nodes were active, or zero.
	Vouches cluster.Epoch
	// Grants is the lease that the sender has recorded, or zero.
	Grants time.Duration
	Clock  clock.Reading
}

// Status is what a node tells its peers about itself.
type Status struct {
	Cluster cluster.ID
	// View is the last one that it installed. Its epoch is the log epoch.
	View     *cluster.View
	Promised cluster.Epoch
	// Ballot is the view that it is forming or active in, if any.
	Ballot  cluster.Ballot
	Applied kv.Revision
	// Fit is set if it is caught up, has a working disk and is not leaving.
	Fit bool
	// SlowDisk is set well before a stalled disk makes it unfit.
	SlowDisk bool
	// SlowLog is set while the disk cannot store a write: an append is late, or a request has failed.
	SlowLog bool
	// Stalled is set while it is long in applying updates, or a renewal has long waited there.
	Stalled bool
	Backlog Backlog
	// SyncTime is how long an append to its log takes.
	SyncTime time.Duration
	// Links leaves out the nodes that never vote.
	Links []cluster.Member
	// Shuns lists the nodes that it keeps on probation, and ShunsFor the reason for each.
	Shuns    []cluster.NodeID
	ShunsFor []cluster.Reason
	// Serves is set while it takes requests as an active member of View. Source is the
	// member through which it takes them from outside a view, or zero.
	Serves bool
	Source cluster.NodeID
	// Feeds lists the linked nodes whose Source it is. Nodes that never vote are not told.
	Feeds []cluster.BootID
	// Behind is set while it has been catching up for a while. Pace, unless zero, is how
	// fast the members may write if it is to get level.
	Behind bool
	Pace   Rate
	// Wish is the change of roster that an operator has asked it for.
	Wish cluster.Change
	// Knows are the latest rules of its release, and Offers those that all its peers know too.
	Knows, Offers kv.Rules

	// The rest comes from its config.
	Settings    cluster.Settings
	Size        int
	NamesOthers bool
	NeverVotes  bool
}

// A Rate is in bytes a second.
type Rate uint64

// Backlog says how far a node's disk is behind, and so which writes must wait.
type Backlog uint8

// The backlogs.
const (
	BacklogNone Backlog = iota
	// BacklogHalf slows the bulky writes.
	BacklogHalf
	// BacklogFull stops all writes.
	BacklogFull
)

func (*Ping) Kind() Kind { return KindPing }
func (*Pong) Kind() Kind { return KindPong }

func (m *Ping) code(c *codec.Coder) {
	codec.Int(c, &m.SentAt)
	codec.Int(c, &m.Asks)
	if codec.Optional(c, &m.Status) {
		m.Status.code(c)
	}
}

func (m *Pong) code(c *codec.Coder) {
	codec.Int(c, &m.SentAt)
	codec.Uint(c, &m.Vouches)
	codec.Int(c, &m.Grants)
	codec.Int(c, &m.Clock)
}

func (s *Status) code(c *codec.Coder) {
	codec.Uint(c, &s.Cluster)
	codeView(c, &s.View)
	codec.Uint(c, &s.Promised)
	s.Ballot.Code(c)
	codec.Uint(c, &s.Applied)
	codec.Bool(c, &s.Fit)
	codec.Bool(c, &s.SlowDisk)
	codec.Bool(c, &s.SlowLog)
	codec.Uint(c, &s.Backlog)
	codec.Int(c, &s.SyncTime)
	for i := range codec.Len(c, &s.Links) {
		s.Links[i].Code(c)
	}
	codec.Uints(c, &s.Shuns)
	for i := range codec.Len(c, &s.ShunsFor) {
		s.ShunsFor[i].Code(c)
	}
	s.Wish.Code(c)
	s.Settings.Code(c)
	codec.Int(c, &s.Size)
	codec.Bool(c, &s.NamesOthers)
	codec.Bool(c, &s.NeverVotes)
	codec.Bool(c, &s.Serves)
	codec.Uint(c, &s.Source)
	codec.Uints(c, &s.Feeds)
	codec.Extra(c, func() {
		codec.Uint(c, &s.Knows)
		codec.Uint(c, &s.Offers)
		codec.Bool(c, &s.Stalled)
		codec.Bool(c, &s.Behind)
		codec.Uint(c, &s.Pace)
	})
	if len(s.Shuns) != len(s.ShunsFor) || s.Backlog > BacklogFull {
		c.Fail()
	}
}
