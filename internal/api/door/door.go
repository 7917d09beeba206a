// Package door lets HTTP clients in, as far as a node has files and memory for them.
//
// net/http takes memory for whatever a client sends, before any handler can refuse
// it. So a Door stands between the listener and net/http, and charges each thing
// before net/http sees it: a connection when it is accepted, a TLS handshake and the
// head of a request as their bytes arrive, and HTTP/2 before it is offered.
//
// A connection for which there is no room is still let in, as one of a few spares,
// so that it can be told so or ask for the node's health. The oldest spare makes way
// for the next, so stalled clients cannot keep a probe out.
package door

import (
	"container/list"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"
)

// What things cost, in bytes. The stalled-client benchmarks measure the sum.
const (
	// plainBytes is a connection's goroutines and buffers, with a head of freeHeadBytes.
	plainBytes = 24 << 10
	// tlsBytes is what TLS adds.
	tlsBytes = 40 << 10
	// http2Bytes is what HTTP/2 adds: its tables, one head being read, one small
	// request, and the bodies that a client may send unasked.
	http2Bytes = 256<<10 + http2WindowBytes
	// streamBytes is an HTTP/2 request's goroutine and buffers.
	streamBytes = 24 << 10
	// fieldBytes is a parsed header field, beside its text.
	fieldBytes = 128
	// freeHeadBytes of a head are not charged. So however many large heads stall,
	// small requests get through.
	freeHeadBytes = 8 << 10
)

const (
	// spareGrace is how long a spare has for its request before it may have to make way.
	spareGrace = 100 * time.Millisecond
	// acceptPause follows a failed accept, such as for want of files.
	acceptPause = 50 * time.Millisecond
)

// A Budget lends something. Take does not wait, and reports whether it lent.
type Budget interface {
	Take(n int) bool
	Give(n int)
}

// Config says what a Door may spend.
type Config struct {
	// Connections counts connections, and Spares is how many more are let in.
	Connections Budget
	Spares      int
	// Memory lends bytes to connections and HTTP/2 streams.
	Memory Budget
	// HTTP2 lends the bytes that HTTP/2 adds to a connection. Without them, a client
	// is offered only HTTP/1.1.
	HTTP2 Budget
	// Heads lends bytes to handshakes and to the heads of HTTP/1 requests.
	Heads Budget
	// Refusal is the whole HTTP/1.1 answer to a head for which there is no memory.
	Refusal []byte

	// GRPC hands gRPC's calls to the listener from Door.GRPC. Without TLS, that gets all of HTTP/2.
	GRPC bool
	// Shed, if set, is called for each gRPC connection that is closed for want of room.
	Shed func()
	// Messages lends bytes to their large requests.
	Messages Budget
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// HeaderTimeout bounds a handshake and the reading of a head. TransferTimeout bounds
	// the reading of a request and the writing of its answer.
	HeaderTimeout, TransferTimeout, IdleTimeout time.Duration
	MaxHeaderBytes                              int
	Log                                         *slog.Logger
}

// A Door is a net.Listener whose connections are paid for, and past their handshake.
// Serve it with the http.Server that its Server method returns.
type Door struct {
	net.Listener
	config Config
	// tls has the keys of session tickets, and leads each handshake to one of the other two.
	tls, withHTTP2, withoutHTTP2 *tls.Config

	ready, readyGRPC chan net.Conn
	closed           chan struct{}
	close            func() error
	tasks            sync.WaitGroup

	mu sync.Mutex
	// spares has a *socket for each spare, oldest first.
	spares list.List
	// unused has the connections that have brought no request yet. It is nil once
	// the door is closed.
	unused map[*socket]struct{}
}

// Open begins to accept from a listener, which the door then owns.
func Open(listener net.Listener, config Config) *Door {
	d := &Door{
		Listener: listener, config: config,
		withHTTP2: offering(config.TLS, "h2", "http/1.1"), withoutHTTP2: offering(config.TLS, "http/1.1"),
		ready: make(chan net.Conn), readyGRPC: make(chan net.Conn), closed: make(chan struct{}), unused: make(map[*socket]struct{}),
	}
	d.tls = &tls.Config{GetConfigForClient: d.offer}
	d.close = sync.OnceValue(d.shut)
	d.tasks.Go(d.run)
	return d
}

// Accept returns the next connection that is ready for a request.
func (d *Door) Accept() (net.Conn, error) { return d.take(d.ready) }

func (d *Door) take(ready <-chan net.Conn) (net.Conn, error) {
	select {
	case conn := <-ready:
		return conn, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

// Close stops accepting. It also closes the connections that clients dialled ahead,
// which spares a shutdown the wait for them.
func (d *Door) Close() error { return d.close() }

func (d *Door) shut() error {
	close(d.closed)
	err := d.Listener.Close()
	d.mu.Lock()
	unused := d.unused
	d.unused = nil
	d.mu.Unlock()
	for s := range unused {
		s.Close()
	}
	d.tasks.Wait()
	return err
}

func (d *Door) run() {
	for failing := false; ; {
		conn, err := d.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			if !failing {
				d.config.Log.Warn("clients cannot connect", "error", err)
			}
			failing = true
			time.Sleep(acceptPause)
			continue
		}
		failing = false
		s := d.admit(conn)
		switch {
		case !d.enter(s):
			s.Close()
		case d.config.TLS != nil:
			d.tasks.Go(func() { d.shakeHands(s) })
		case d.config.GRPC:
			d.tasks.Go(func() { d.sort(s, s) })
		default:
			d.pass(d.ready, &http1Conn{Conn: s, socket: s})
		}
	}
}

// admit pays for a connection, or else makes it a spare.
func (d *Door) admit(conn net.Conn) *socket {
	s := &socket{Conn: conn, door: d, accepted: time.Now(), head: meter{from: d.config.Heads}}
	bytes := plainBytes
	if d.config.TLS != nil {
		bytes += tlsBytes
	}
	if !s.borrow(d.config.Connections, 1) || !s.borrow(d.config.Memory, bytes) {
		s.repay()
		s.spare = true
		d.makeWay()
	}
	return s
}

// makeWay returns once there is room for one more spare.
func (d *Door) makeWay() {
	for oldest := d.spareInTheWay(); oldest != nil; oldest = d.spareInTheWay() {
		if time.Since(oldest.accepted) >= spareGrace {
			oldest.Close()
		} else {
			time.Sleep(time.Millisecond)
		}
	}
}

func (d *Door) spareInTheWay() *socket {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.spares.Len() < max(d.config.Spares, 1) {
		return nil
	}
	return d.spares.Front().Value.(*socket)
}

// enter lists a new connection, unless the door has closed.
func (d *Door) enter(s *socket) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unused == nil {
		return false
	}
	d.unused[s] = struct{}{}
	if s.spare {
		s.place = d.spares.PushBack(s)
	}
	return true
}

func (d *Door) markUsed(s *socket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.unused, s)
}

func (d *Door) leave(s *socket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.unused, s)
	if s.place != nil {
		d.spares.Remove(s.place)
	}
}

func (d *Door) pass(ready chan<- net.Conn, conn net.Conn) {
	select {
	case ready <- conn:
	case <-d.closed:
		conn.Close()
	}
}
