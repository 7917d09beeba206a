// Package door lets clients in, as far as a node has files and memory for them.
//
// net/http and gRPC take memory for whatever a client sends, before any handler can refuse
// it, and their own limits hold for one connection and not for all. So a Door stands between
// the listener and them, and charges each thing before they see it: a connection when it is
// accepted, a TLS handshake, a head or a message as its bytes arrive, and HTTP/2 before it is offered.
//
// A connection for which there is no room is still let in, as one of a few spares,
// so that it can be told so or ask for the node's health. The oldest spare makes way
// for the next, so stalled clients cannot keep a probe out.
package door

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// What things cost, in bytes. The stalled-client benchmarks measure the sum.
const (
	// plainBytes is a connection's goroutines and buffers, with a small head. TLS adds as much again.
	plainBytes = 24 << 10
	// http2Bytes is what HTTP/2 adds: its tables, one head being read, and the bodies that a client may send unasked.
	http2Bytes = 256<<10 + http2WindowBytes
	// streamBytes is an HTTP/2 request's goroutine and buffers.
	streamBytes = 24 << 10
	// fieldBytes is a parsed header field, beside its text.
	fieldBytes = 128
)

const (
	// spareGrace is how long a spare has for its request before it may have to make way.
	spareGrace = 100 * time.Millisecond
	// acceptPause follows a failed accept, such as for want of files.
	acceptPause = 50 * time.Millisecond
)

// Config says what a Door may spend.
type Config struct {
	Budget *budget.Budget
	// Spares is how many connections are let in beyond the budget. It is one at least.
	Spares int
	// GRPC hands gRPC's calls to the listener from Door.GRPC. Without TLS, that gets all of HTTP/2.
	GRPC bool
	// Shed is called for each connection that is closed for want of room.
	Shed func()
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
	exit
	grpc   exit
	config Config
	// tls has the keys of session tickets.
	tls *tls.Config
	// life ends when the door closes.
	life  context.Context
	close func() error
	tasks sync.WaitGroup
	// spares are oldest first. Only the accepting goroutine uses them.
	spares []*socket
}

// An exit is the listener for one kind of connection.
type exit struct {
	net.Listener
	door  *Door
	ready chan net.Conn
}

// Open begins to accept from a listener, which the door then owns.
func Open(listener net.Listener, config Config) *Door {
	life, end := context.WithCancel(context.Background())
	d := &Door{config: config, life: life}
	d.exit, d.grpc = exit{listener, d, make(chan net.Conn)}, exit{listener, d, make(chan net.Conn)}
	d.tls = &tls.Config{GetConfigForClient: d.offer}
	d.close = sync.OnceValue(func() error {
		end()
		defer d.tasks.Wait()
		return listener.Close()
	})
	d.tasks.Go(d.run)
	return d
}

// GRPC returns the listener for a gRPC server. Its connections are of type *GRPCConn.
func (d *Door) GRPC() net.Listener { return d.grpc }

// Accept returns the next connection that is ready for a request.
func (e exit) Accept() (net.Conn, error) {
	select {
	case conn := <-e.ready:
		return conn, nil
	case <-e.door.life.Done():
		return nil, net.ErrClosed
	}
}

// Close closes the door. It also closes the connections that clients dialled ahead,
// which spares a shutdown the wait for them.
func (e exit) Close() error { return e.door.close() }

func (e exit) pass(conn net.Conn) {
	select {
	case e.ready <- conn:
	case <-e.door.life.Done():
		conn.Close()
	}
}

func (d *Door) run() {
	for failing := false; ; {
		conn, err := d.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err == nil:
			s := d.admit(conn)
			d.tasks.Go(func() { d.sort(s) })
		case !failing:
			d.config.Log.Warn("clients cannot connect", "error", err)
		default:
			time.Sleep(acceptPause)
		}
		failing = err != nil
	}
}

// admit pays for a connection, or else makes it a spare once there is room for one more.
func (d *Door) admit(conn net.Conn) *socket {
	s := newSocket(d, conn)
	if !s.spare {
		return s
	}
	d.spares = slices.DeleteFunc(d.spares, func(s *socket) bool { return s.life.Err() != nil })
	if len(d.spares) >= d.config.Spares {
		oldest := d.spares[0]
		select {
		case <-oldest.life.Done():
		case <-time.After(spareGrace - time.Since(oldest.accepted)):
			oldest.Close()
		}
	}
	d.spares = append(d.spares, s)
	return s
}
