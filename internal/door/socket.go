package door

import (
	"bytes"
	"container/list"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// refusalTimeout bounds the writing of a refusal that no handler makes.
const refusalTimeout = time.Second

var errNoMemory = errors.New("the memory for handshakes and headers is taken")

// A socket is a TCP connection and all that it has borrowed, which Close gives back.
type socket struct {
	net.Conn
	door     *Door
	accepted time.Time
	spare    bool
	// place is a spare's among the door's spares. The door's lock guards it.
	place *list.Element
	head  meter
	// shakingHands is set during a TLS handshake, and used after the first request.
	shakingHands, used atomic.Bool
	// streaming is set while an HTTP/2 request uses the memory that the connection has for one.
	streaming atomic.Bool

	mu     sync.Mutex
	loans  []loan
	closed bool
}

type loan struct {
	from Budget
	n    int
}

func (s *socket) borrow(from Budget, n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || !from.Take(n) {
		return false
	}
	s.loans = append(s.loans, loan{from, n})
	return true
}

func (s *socket) repay() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.loans {
		l.from.Give(l.n)
	}
	s.loans = nil
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	// A handshake's message is held as a record, reassembled, and then parsed.
	if s.shakingHands.Load() && !s.head.add(3*n) {
		return 0, errNoMemory
	}
	return n, err
}

func (s *socket) Close() error {
	err := s.Conn.Close()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.repay()
	s.head.close()
	s.door.leave(s)
	return err
}

func (s *socket) markUsed() {
	if !s.used.Swap(true) {
		s.door.markUsed(s)
	}
}

// A meter borrows for a head as it grows past freeHeadBytes.
type meter struct {
	from Budget

	mu             sync.Mutex
	cost, borrowed int
	closed         bool
}

func (m *meter) add(cost int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cost += cost
	if due := m.cost - freeHeadBytes - m.borrowed; due > 0 {
		if m.closed || !m.from.Take(due) {
			return false
		}
		m.borrowed += due
	}
	return true
}

func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.from.Give(m.borrowed)
	m.cost, m.borrowed = 0, 0
}

func (m *meter) close() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.reset()
}

// readAheadBytes is the size of net/http's buffer. Longer reads go straight to a body.
const readAheadBytes = 4 << 10

// An http1Conn charges for each head of HTTP/1 before net/http parses it, and until
// its request has been answered. It lies above TLS, where the lines can be counted.
type http1Conn struct {
	net.Conn
	socket *socket
	// answering is set from the end of a head to the end of its answer.
	answering atomic.Bool
	// lastCost is what the bytes that net/http last buffered would cost as a head.
	lastCost atomic.Int64
}

func (c *http1Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if len(p) == 1 || len(p) > readAheadBytes {
		return n, err // net/http is looking for a hang-up, or reading a body.
	}
	// A field has three bytes at least. Its text is held as a line, and as strings.
	cost := 2*n + fieldBytes*min(bytes.Count(p[:n], []byte{'\n'}), n/3+1)
	c.lastCost.Store(int64(cost))
	if !c.answering.Load() && !c.socket.head.add(cost) {
		c.refuse(c.socket.door.config.Refusal)
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: errNoMemory} // To which net/http adds no answer.
	}
	return n, err
}

func (c *http1Conn) beginAnswer() {
	c.answering.Store(true)
	c.socket.markUsed()
}

// endAnswer gives a head's memory back. What net/http last buffered may hold the
// start of the next head, so that stays charged.
func (c *http1Conn) endAnswer() {
	c.answering.Store(false)
	c.socket.head.reset()
	if !c.socket.head.add(int(c.lastCost.Load())) {
		c.Close()
	}
}

// refuse sends a last answer, if the client will take it, and hangs up.
func (c *http1Conn) refuse(answer []byte) {
	if c.SetWriteDeadline(time.Now().Add(refusalTimeout)) == nil {
		_, _ = c.Write(answer)
	}
	c.Close()
}

// A secureHTTP1Conn shows net/http that its requests came over TLS.
type secureHTTP1Conn struct{ *http1Conn }

func (c secureHTTP1Conn) ConnectionState() tls.ConnectionState {
	return c.Conn.(*tls.Conn).ConnectionState()
}
