package wire

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// End says that a view, formed or not, is over.
type End struct {
	Ballot cluster.Ballot
	Cause  cluster.Cause
}

// Election is the bully algorithm's challenge to a higher id.
type Election struct {
	// After repeats the End that led here, which may still be on its way.
	After End
}

// Answer replies to an Election. OK means that its sender takes over.
type Answer struct{ OK bool }

// Propose is the bully algorithm's COORDINATOR message. It asks for a promise.
type Propose struct {
	View  *cluster.View
	After End
}

// Refuse turns a proposal down.
type Refuse struct {
	Ballot   cluster.Ballot
	Promised cluster.Epoch
}

// Logged is one update of the tail that belongs to the sender's next Promise
// or Install. A whole tail may not fit in a frame.
type Logged struct{ Update *kv.Update }

// Promise says that its sender has durably left all earlier views, and what it
// knows of them. Its logged updates above Applied come just before it.
type Promise struct {
	Ballot     cluster.Ballot
	LogEpoch   cluster.Epoch
	Applied    kv.Revision
	ReadLeases []ReadLease
}

// A ReadLease is one that the sender helped to grant, and that may still run.
type ReadLease struct {
	Holder cluster.Voter
	Epoch  cluster.Epoch
	Left   time.Duration
}

// Install gives a view its starting history: all that Source has applied up to
// Base, and then the updates that come just before this message.
type Install struct {
	View   *cluster.View
	Base   kv.Revision
	Source cluster.NodeID
}

// Installed says that its sender has made the starting history durable. It is
// repeated when a holder gives one of the leases up, which the coordinator may not hear.
type Installed struct {
	Ballot cluster.Ballot
	// ReadLeases takes the place of the list in the Promise.
	ReadLeases []ReadLease
}

// Activate has only its envelope to offer: any message from a node that is
// active in a view activates the others.
type Activate struct{}

func (*End) Kind() Kind       { return KindEnd }
func (*Election) Kind() Kind  { return KindElection }
func (*Answer) Kind() Kind    { return KindAnswer }
func (*Propose) Kind() Kind   { return KindPropose }
func (*Refuse) Kind() Kind    { return KindRefuse }
func (*Logged) Kind() Kind    { return KindLogged }
func (*Promise) Kind() Kind   { return KindPromise }
func (*Install) Kind() Kind   { return KindInstall }
func (*Installed) Kind() Kind { return KindInstalled }
func (*Activate) Kind() Kind  { return KindActivate }

func (m *End) code(c *codec.Coder) {
	m.Ballot.Code(c)
	m.Cause.Code(c)
}

func (m *Election) code(c *codec.Coder) { m.After.code(c) }

func (m *Answer) code(c *codec.Coder) { codec.Bool(c, &m.OK) }

func (m *Propose) code(c *codec.Coder) {
	codeView(c, &m.View)
	m.After.code(c)
}

func (m *Refuse) code(c *codec.Coder) {
	m.Ballot.Code(c)
	codec.Uint(c, &m.Promised)
}

func (m *Logged) code(c *codec.Coder) { kv.CodeUpdate(c, &m.Update) }

func (m *Promise) code(c *codec.Coder) {
	m.Ballot.Code(c)
	codec.Uint(c, &m.LogEpoch)
	codec.Uint(c, &m.Applied)
	codeReadLeases(c, &m.ReadLeases)
}

// codeView leaves a view the room to grow that its stored form lacks.
func codeView(c *codec.Coder, v **cluster.View) {
	cluster.CodeView(c, v)
	codec.Spare(c)
}

func codeReadLeases(c *codec.Coder, leases *[]ReadLease) {
	for i := range codec.Len(c, leases) {
		lease := &(*leases)[i]
		lease.Holder.Code(c)
		codec.Uint(c, &lease.Epoch)
		codec.Int(c, &lease.Left)
	}
}

func (m *Install) code(c *codec.Coder) {
	codeView(c, &m.View)
	codec.Uint(c, &m.Base)
	codec.Uint(c, &m.Source)
}

func (m *Installed) code(c *codec.Coder) {
	m.Ballot.Code(c)
	codeReadLeases(c, &m.ReadLeases)
}

func (*Activate) code(*codec.Coder) {}
