package door

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// errNoMemory is an error of the network, to which net/http adds no answer.
var errNoMemory = &net.OpError{Op: "read", Net: "tcp", Err: errors.New("the memory for what arrives is taken")}

// A socket is a TCP connection and all that it has borrowed, which Close gives back.
type socket struct {
	net.Conn
	door     *Door
	accepted time.Time
	// life ends when it is closed. The door's end closes it too, until markUsed.
	life     context.Context
	end      context.CancelFunc
	markUsed func() bool

	// These do not change once the socket has been sorted. http2 is set if it has paid for net/http to speak that.
	sorted, spare, http2 bool
	tls                  *tls.ConnectionState

	// claimed is set once a caller has taken the loans over.
	claimed atomic.Bool

	mu                      sync.Mutex
	place, memory, arriving tab
}

// A tab is a loan for a sum that goes up and down. It stays at its floor at least.
type tab struct {
	budget.Loan
	sum, floor int
}

func newSocket(d *Door, conn net.Conn) *socket {
	s, b := &socket{Conn: conn, door: d, accepted: time.Now()}, d.config.Budget
	s.place.Loan, s.memory.Loan, s.arriving.Loan = b.Connections.Loan(""), b.ConnectionBytes.Loan(""), b.ArrivingBytes.Loan("")
	s.life, s.end = context.WithCancel(context.Background())
	bytes := plainBytes
	if d.config.TLS != nil {
		bytes *= 2
	}
	if s.spare = !s.add(&s.place, 1) || !s.add(&s.memory, bytes); s.spare {
		s.reset(&s.place)
	}
	s.markUsed = context.AfterFunc(d.life, func() { s.Close() })
	context.AfterFunc(s.life, func() { s.markUsed() })
	return s
}

// add changes the sum of one of the socket's tabs, and reports whether it could.
func (s *socket) add(t *tab, n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil || !t.Hold(t.sum+n) {
		return false
	}
	t.sum += n
	t.Lower(max(t.sum, t.floor))
	return true
}

func (s *socket) reset(t *tab) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.sum = 0
	t.Repay()
}

// claim puts the connection on the account of the first named caller that uses it. It reports
// false if there is no room for it, at all or in that caller's share.
func (s *socket) claim(caller string) bool {
	if s.spare || caller == "" || s.claimed.Load() {
		return !s.spare
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claimed.Store(s.place.PassTo(caller) && s.memory.PassTo(caller) && s.arriving.PassTo(caller))
	return s.claimed.Load()
}

// payForHTTP2 reports whether net/http may speak it. One small request is paid for good, so that it always gets through.
func (s *socket) payForHTTP2() bool {
	const requestBytes = streamBytes + budget.SmallBytes
	bytes := http2Bytes
	if s.door.config.GRPC {
		bytes += relayBytes
	}
	if s.http2 = !s.spare && s.add(&s.memory, bytes); s.http2 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.memory.floor, s.memory.sum = s.memory.sum, s.memory.sum-requestBytes
	}
	return s.http2
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	// A handshake's message is held as a record, reassembled, and then parsed.
	if !s.sorted && !s.add(&s.arriving, 3*n) {
		return 0, errNoMemory
	}
	return n, err
}

func (s *socket) Close() error {
	s.end()
	for _, t := range []*tab{&s.place, &s.memory, &s.arriving} {
		s.reset(t)
	}
	return s.Conn.Close()
}
