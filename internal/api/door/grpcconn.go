package door

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// GRPCBufferBytes is the size that a gRPC server's read buffer is charged at.
	GRPCBufferBytes = 16 << 10
	// GRPCWindowBytes is what a gRPC server may let a client send on a stream before it is read.
	GRPCWindowBytes = 64 << 10
	// grpcBytes is what gRPC adds to a connection: that buffer, its tables and its goroutines.
	grpcBytes = GRPCBufferBytes + 16<<10
	// callBytes is a gRPC stream's goroutine and headers, with a small request and its answer.
	callBytes = 20 << 10

	frameHeadBytes, messageHeadBytes = 9, 5
)

// A GRPCConn charges for each stream from its first frame to its last, and for its messages
// as the bytes arrive. A handler could do neither: gRPC reads a whole message before it calls one,
// and queues an answer for as long as its client leaves it unread. A connection is ended if there is
// no memory for what it sends, or if it stalls in a large message.
type GRPCConn struct {
	net.Conn
	socket *socket
	life   context.Context
	end    context.CancelFunc
	// Only Read uses in and newest, and only Write uses out.
	in, out splitter
	newest  uint32

	mu sync.Mutex
	// streams has those that are open. It is nil once the connection is closed.
	streams map[uint32]*grpcStream
}

type grpcStream struct {
	messages splitter
	// latestBytes is how much of the latest message has come, and earlierBytes how much of those
	// before it may be unread. largeBytes is what the largest, which a handler may still hold, has
	// beyond a small one. That is charged apart, so that stalled transfers keep no small request out.
	latestBytes, earlierBytes, largeBytes int
	clock                                 *time.Timer
}

func newGRPCConn(conn net.Conn, s *socket) *GRPCConn {
	c := &GRPCConn{
		Conn: conn, socket: s, streams: make(map[uint32]*grpcStream),
		in: splitter{headBytes: frameHeadBytes, left: len(http2.ClientPreface)}, out: splitter{headBytes: frameHeadBytes},
	}
	c.life, c.end = context.WithCancel(s.life)
	return c
}

// TLS returns the state of the connection's TLS, or nil if it has none.
func (c *GRPCConn) TLS() *tls.ConnectionState { return c.socket.tls }

// RemoteAddr is the client's, even through the relay.
func (c *GRPCConn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// Admit is that of an HTTP request, for a call on this connection.
func (c *GRPCConn) Admit(caller string) bool { return c.socket.claim(caller) }

// Life ends when the connection is closed.
func (c *GRPCConn) Life() context.Context { return c.life }

func (c *GRPCConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	for rest := p[:n]; len(rest) > 0; {
		var payload []byte
		var began bool
		payload, rest, began = c.in.next(rest)
		if !c.receive(c.in.frame(), began, payload) {
			c.socket.door.config.Shed()
			return 0, errNoMemory
		}
	}
	return n, err
}

// receive takes a part of a frame's payload, and reports whether it could charge for that.
func (c *GRPCConn) receive(f http2.FrameHeader, began bool, payload []byte) bool {
	switch s := c.streams[f.StreamID]; {
	case c.streams == nil:
	case began && f.Type == http2.FrameRSTStream:
		c.endStream(f.StreamID)
	case began && f.Type == http2.FrameHeaders && f.StreamID > c.newest:
		if !c.socket.add(&c.socket.memory, callBytes) {
			return false
		}
		if c.newest == 0 {
			c.socket.markUsed()
		}
		c.newest, c.streams[f.StreamID] = f.StreamID, &grpcStream{messages: splitter{headBytes: messageHeadBytes}}
	case f.Type == http2.FrameData && s != nil && len(payload) > 0:
		return !f.Flags.Has(http2.FlagDataPadded) && c.receiveData(s, payload) // No gRPC library pads.
	}
	return true
}

func (c *GRPCConn) receiveData(s *grpcStream, data []byte) bool {
	earlier, large := s.earlierBytes, s.largeBytes
	for len(data) > 0 {
		part, rest, began := s.messages.next(data)
		if began {
			earlier, s.latestBytes = min(earlier+s.latestBytes, GRPCWindowBytes), messageHeadBytes
		}
		s.latestBytes, data = s.latestBytes+len(part), rest
		large = max(large, s.latestBytes-budget.SmallBytes)
		if s.messages.left == 0 {
			s.stopClock()
		} else if s.clock == nil && s.latestBytes > budget.SmallBytes {
			s.clock = time.AfterFunc(c.socket.door.config.TransferTimeout, func() { c.Close() })
		}
	}
	return c.raise(&c.socket.memory, &s.earlierBytes, earlier) && c.raise(&c.socket.arriving, &s.largeBytes, large)
}

// raise changes a stream's part of a tab, and reports whether it could.
func (c *GRPCConn) raise(t *tab, part *int, to int) bool {
	if to != *part && c.socket.add(t, to-*part) {
		*part = to
	}
	return to == *part
}

func (s *grpcStream) stopClock() {
	if s.clock != nil {
		s.clock.Stop()
		s.clock = nil
	}
}

func (c *GRPCConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.socket.door.config.TransferTimeout)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Write(p)
	if err != nil {
		c.Close() // gRPC would wait for a read to fail too.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for rest := p[:n]; len(rest) > 0; {
		var began bool
		_, rest, began = c.out.next(rest)
		if f := c.out.frame(); began && (f.Type == http2.FrameRSTStream || f.Type == http2.FrameHeaders && f.Flags.Has(http2.FlagHeadersEndStream)) {
			c.endStream(f.StreamID)
		}
	}
	return n, err
}

func (c *GRPCConn) endStream(id uint32) {
	if s := c.streams[id]; s != nil {
		delete(c.streams, id)
		s.stopClock()
		c.socket.add(&c.socket.memory, -callBytes-s.earlierBytes)
		c.raise(&c.socket.arriving, &s.largeBytes, 0)
	}
}

// Close gives back what the connection and its streams have borrowed.
func (c *GRPCConn) Close() error {
	c.mu.Lock()
	for id := range c.streams {
		c.endStream(id)
	}
	c.streams = nil
	c.mu.Unlock()
	c.end()
	return c.Conn.Close()
}

// A splitter divides bytes into HTTP/2's frames, or into gRPC's messages. Each is a head, which
// tells the length of the payload after it.
type splitter struct {
	headBytes int
	// head is the latest one, or the first have bytes of the next. left is what its payload lacks.
	head       [frameHeadBytes]byte
	have, left int
}

// next cuts off the bytes of one payload, with what comes before them of its head. It reports
// whether they complete that head.
func (s *splitter) next(p []byte) (payload, rest []byte, began bool) {
	if s.left == 0 {
		n := copy(s.head[s.have:s.headBytes], p)
		p, s.have = p[n:], s.have+n
		if s.have < s.headBytes {
			return nil, nil, false
		}
		s.have, s.left, began = 0, s.length(), true
	}
	n := min(s.left, len(p))
	s.left -= n
	return p[:n], p[n:], began
}

func (s *splitter) length() int {
	if s.headBytes == messageHeadBytes {
		return int(binary.BigEndian.Uint32(s.head[1:]))
	}
	return int(binary.BigEndian.Uint32(s.head[:]) >> 8)
}

func (s *splitter) frame() http2.FrameHeader {
	return http2.FrameHeader{Type: http2.FrameType(s.head[3]), Flags: http2.Flags(s.head[4]), StreamID: binary.BigEndian.Uint32(s.head[5:]) &^ (1 << 31)}
}
