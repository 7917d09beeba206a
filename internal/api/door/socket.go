package door

import (
	"container/list"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

var errNoMemory = errors.New("the memory for handshakes and headers is taken")

// A socket is a TCP connection and all that it has borrowed, which Close gives back.
type socket struct {
	net.Conn
	door     *Door
	accepted time.Time
	spare    bool
	// mixed is set once the socket has paid for being a mixedConn.
	mixed bool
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

// raise reports whether the loan now has n at least.
func (l *loan) raise(n int) bool {
	if n > l.n && l.from.Take(n-l.n) {
		l.n = n
	}
	return n <= l.n
}

func (l *loan) repay() { l.from.Give(l.n) }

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
		l.repay()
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
