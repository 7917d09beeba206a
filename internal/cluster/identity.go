// Package cluster names the nodes of a cluster, and the rosters and views that
// they form.
package cluster

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
)

// ID tells one cluster from another. It is drawn at founding; zero means that
// a node belongs to none yet.
type ID uint64

func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// NodeID is the number that an operator gives a node, from 1 to 65535.
type NodeID uint16

// DirID is drawn when a data directory is first used. A node that has lost its
// directory has forgotten its promises, and its new DirID shows that.
type DirID uint64

// BootID is drawn each time a node's process starts.
type BootID uint64

// A Voter is a node together with the data directory that holds its promises.
type Voter struct {
	ID  NodeID
	Dir DirID
}

// Code lays the voter out for package codec.
func (v *Voter) Code(c *codec.Coder) {
	codec.Uint(c, &v.ID)
	codec.Uint(c, &v.Dir)
}

// A Member is one run of a voter's process.
type Member struct {
	Voter
	Boot BootID
}

// Code lays the member out for package codec.
func (m *Member) Code(c *codec.Coder) {
	m.Voter.Code(c)
	codec.Uint(c, &m.Boot)
}

// Instant is a reading of one node's monotonic clock. Instants of different
// nodes, or of different runs of one node, cannot be compared.
type Instant time.Duration

// Never is later than every reading, and LongAgo is earlier.
const (
	Never   = Instant(1 << 61)
	LongAgo = -Never
)

// Add returns the instant d after t.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Since returns the time from earlier to t.
func (t Instant) Since(earlier Instant) time.Duration { return time.Duration(t - earlier) }
