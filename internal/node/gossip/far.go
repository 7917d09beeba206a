package gossip

import (
	"net"
	"time"

	"github.com/hashicorp/memberlist"
)

// farthest is the longest round trip at which a node still passes for alive.
const farthest = time.Second

// dialAfar lets a node in another region pass probes that are timed for this one.
// Memberlist repeats over TCP a probe that is late, and waits for the outcome. The kernel
// accepts a connection even for a process that is frozen, so the time to connect is the
// distance alone, and only that is added to the deadline.
func dialAfar(transport *memberlist.NetTransport, to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	began := time.Now()
	conn, err := transport.DialAddressTimeout(to, max(timeout, farthest))
	if err != nil {
		return nil, err
	}
	return farConn{conn, time.Since(began)}, nil
}

type farConn struct {
	net.Conn
	roundTrip time.Duration
}

// SetDeadline allows a round trip to connect, one to be answered, and one for jitter.
func (c farConn) SetDeadline(t time.Time) error { return c.Conn.SetDeadline(t.Add(3 * c.roundTrip)) }
