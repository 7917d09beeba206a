package wire

import (
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Stream numbers the subscriptions of one run of a node, from 1.
type Stream uint64

// Follow subscribes to the applied updates that follow a revision, in place of the
// sender's last subscription. With Stream zero it only ends that one, and with a Stream
// that is open it does nothing.
type Follow struct {
	Stream Stream
	After  kv.Revision
}

// History is one push of a subscription.
type History struct {
	Stream  Stream
	After   kv.Revision
	Updates []*kv.Update
	// More is set if Updates stops short of what the sender has applied.
	More bool
	// Gone ends the subscription: only a snapshot can help.
	Gone bool
	// Serves is set if the sender takes requests as a member of its view.
	Serves bool
	// Served is how long the sender's TTLs have run since its last push, if it had
	// pushed all that it had applied then.
	Served time.Duration
}

// Bytes is what the push counts against its connection's window: about its size.
func (m *History) Bytes() int {
	size := 64
	for _, u := range m.Updates {
		size += len(u.Encoded())
	}
	return size
}

// Took reopens the window by the size of pushes that have been dealt with.
type Took struct{ Bytes int }

// An Errand names a write that a node has passed on. A member may answer after that node
// has restarted and begun to count again, so it has the run too.
type Errand struct {
	Boot   cluster.BootID
	Number uint64
}

// Forward asks a member to make a follower's write, which package command encodes.
type Forward struct {
	Errand Errand
	Write  []byte
}

// Reply answers a Forward. Only a Decided one has an Answer, and the others a Reason.
type Reply struct {
	Errand Errand
	Fate   Fate
	Answer []byte
	Reason string
}

// Fate is what became of a forwarded write.
type Fate uint8

// The fates.
const (
	Decided Fate = iota
	// Declined writes were not applied, and another member may do better.
	Declined
	// Impossible writes were not applied, and no other member would do better.
	Impossible
	// Uncertain writes may have been applied.
	Uncertain
)

// Ask has a member make a read of all keys, for the reads that wait on a follower.
type Ask struct {
	// SentAt is later in each Ask of one run than in the last, and Boot is that run.
	Boot   cluster.BootID
	SentAt cluster.Instant
	Quorum bool
}

// Told answers an Ask with the revision that the read found, unless it Failed.
type Told struct {
	Boot    cluster.BootID
	SentAt  cluster.Instant
	Applied kv.Revision
	Failed  bool
}

func (*Follow) Kind() Kind  { return KindFollow }
func (*History) Kind() Kind { return KindHistory }
func (*Took) Kind() Kind    { return KindTook }
func (*Forward) Kind() Kind { return KindForward }
func (*Reply) Kind() Kind   { return KindReply }
func (*Ask) Kind() Kind     { return KindAsk }
func (*Told) Kind() Kind    { return KindTold }

func (m *Follow) code(c *codec.Coder) {
	codec.Uint(c, &m.Stream)
	codec.Uint(c, &m.After)
}

func (m *History) code(c *codec.Coder) {
	codec.Uint(c, &m.Stream)
	codec.Uint(c, &m.After)
	kv.CodeUpdates(c, &m.Updates)
	codec.Bool(c, &m.More)
	codec.Bool(c, &m.Gone)
	codec.Bool(c, &m.Serves)
	codec.Int(c, &m.Served)
}

func (m *Took) code(c *codec.Coder) { codec.Int(c, &m.Bytes) }

func (e *Errand) code(c *codec.Coder) {
	codec.Uint(c, &e.Boot)
	codec.Uint(c, &e.Number)
}

func (m *Forward) code(c *codec.Coder) {
	m.Errand.code(c)
	codec.Bytes(c, &m.Write)
}

func (m *Reply) code(c *codec.Coder) {
	m.Errand.code(c)
	codec.Uint(c, &m.Fate)
	codec.Bytes(c, &m.Answer)
	codec.String(c, &m.Reason)
}

func (m *Ask) code(c *codec.Coder) {
	codec.Uint(c, &m.Boot)
	codec.Int(c, &m.SentAt)
	codec.Bool(c, &m.Quorum)
}

func (m *Told) code(c *codec.Coder) {
	codec.Uint(c, &m.Boot)
	codec.Int(c, &m.SentAt)
	codec.Uint(c, &m.Applied)
	codec.Bool(c, &m.Failed)
}
