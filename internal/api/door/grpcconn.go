package door

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

const (
	// callBytes is a gRPC stream's goroutine and headers, with a small request and its answer.
	callBytes = 20 << 10
	// freeMessageBytes is the size of such a request.
	freeMessageBytes = 8 << 10

	frameHeadBytes, messageHeadBytes = 9, 5
)

var errPadded = errors.New("a gRPC message is padded, which no gRPC library does")

// A GRPCConn charges for each stream from its first frame to its last, and for its messages
// as the bytes arrive. A handler could do neither: gRPC reads a whole message before it calls one,
// and queues an answer for as long as its client leaves it unread. A connection is ended if there is
// no memory for what it sends, or if it stalls in a large message.
type GRPCConn struct {
	net.Conn
	secure *tls.Conn
	socket *socket
	config *Config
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
	// beyond the free size.
	latestBytes, earlierBytes, largeBytes int
	// large is for largeBytes, so that stalled transfers keep no small request out.
	small, large loan
	clock        *time.Timer
}

func newGRPCConn(conn net.Conn, secure *tls.Conn, s *socket) *GRPCConn {
	c := &GRPCConn{
		Conn: conn, secure: secure, socket: s, config: &s.door.config, streams: make(map[uint32]*grpcStream),
		in: splitter{headBytes: frameHeadBytes, left: len(http2.ClientPreface)}, out: splitter{headBytes: frameHeadBytes},
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// TLS returns the state of the connection's TLS, or nil if it has none.
func (c *GRPCConn) TLS() *tls.ConnectionState {
	if c.secure == nil {
		return nil
	}
	return new(c.secure.ConnectionState())
}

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
		if err := c.receive(c.in.frame(), began, payload); err != nil {
			if errors.Is(err, errNoMemory) {
				c.config.shed()
			}
			return 0, err
		}
	}
	return n, err
}

// receive takes a part of a frame's payload.
func (c *GRPCConn) receive(f http2.FrameHeader, began bool, payload []byte) error {
	s := c.streams[f.StreamID]
	switch {
	case c.streams == nil:
		return net.ErrClosed
	case began && f.Type == http2.FrameRSTStream:
		c.endStream(f.StreamID)
	case began && f.Type == http2.FrameHeaders && f.StreamID > c.newest:
		s = &grpcStream{messages: splitter{headBytes: messageHeadBytes}, small: loan{from: c.config.Memory}, large: loan{from: c.config.Messages}}
		c.newest, c.streams[f.StreamID] = f.StreamID, s
		c.socket.markUsed()
		return s.charge()
	case f.Type != http2.FrameData || s == nil || len(payload) == 0:
	case f.Flags.Has(http2.FlagDataPadded):
		return errPadded
	default:
		s.receive(payload)
		s.runClock(c.config.TransferTimeout, c.Close)
		return s.charge()
	}
	return nil
}

func (s *grpcStream) receive(data []byte) {
	for len(data) > 0 {
		part, rest, began := s.messages.next(data)
		if began {
			s.earlierBytes, s.latestBytes = min(s.earlierBytes+s.latestBytes, GRPCWindowBytes), messageHeadBytes
			s.stopClock()
		}
		s.latestBytes, data = s.latestBytes+len(part), rest
		s.largeBytes = max(s.largeBytes, s.latestBytes-freeMessageBytes)
	}
}

// runClock calls overdue if a large message takes too long to arrive.
func (s *grpcStream) runClock(limit time.Duration, overdue func() error) {
	if s.messages.left == 0 {
		s.stopClock()
	} else if s.clock == nil && s.latestBytes > freeMessageBytes {
		s.clock = time.AfterFunc(limit, func() { _ = overdue() })
	}
}

func (s *grpcStream) stopClock() {
	if s.clock != nil {
		s.clock.Stop()
		s.clock = nil
	}
}

func (s *grpcStream) charge() error {
	if !s.small.raise(callBytes+s.earlierBytes) || !s.large.raise(s.largeBytes) {
		return errNoMemory
	}
	return nil
}

func (s *grpcStream) end() {
	s.stopClock()
	s.small.repay()
	s.large.repay()
}

func (c *GRPCConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.config.TransferTimeout)); err != nil {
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
		s.end()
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
