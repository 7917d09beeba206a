package door

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
)

const (
	// http2WindowBytes is how much of its bodies an HTTP/2 client may send ahead.
	http2WindowBytes = 256 << 10
	// http2FrameBytes is the least that the protocol allows. A frame is read whole.
	http2FrameBytes = 16 << 10
)

// Server returns a server for the door's connections. Unless the door is for gRPC,
// its handler must put each request through Meter.
func (d *Door) Server(handler http.Handler) *http.Server {
	c := &d.config
	var protocols *http.Protocols
	if c.GRPC {
		handler, protocols = d.besideGRPC(handler), new(http.Protocols)
		protocols.SetHTTP1(true)
		protocols.SetUnencryptedHTTP2(c.TLS != nil)
	}
	return &http.Server{
		Handler: handler, ConnState: track, ConnContext: withConn, Protocols: protocols, MaxHeaderBytes: c.MaxHeaderBytes,
		ReadHeaderTimeout: c.HeaderTimeout, ReadTimeout: c.TransferTimeout, WriteTimeout: c.TransferTimeout, IdleTimeout: c.IdleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxReadFrameSize: http2FrameBytes, MaxReceiveBufferPerConnection: http2WindowBytes, MaxReceiveBufferPerStream: http2WindowBytes,
			// A write deadline resets a stream whose window is shut. It cannot if the
			// socket is full, since the reset queues behind the data.
			WriteByteTimeout: c.TransferTimeout,
		},
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
	}
}

// parts returns what lies beneath a connection that the door has passed on. With
// HTTP/2 there is no http1Conn.
func parts(conn net.Conn) (*socket, *http1Conn) {
	switch c := conn.(type) {
	case *http1Conn:
		return c.socket, c
	case secureHTTP1Conn:
		return c.socket, c.http1Conn
	case *mixedConn:
		return c.socket, nil
	default:
		return c.(*tls.Conn).NetConn().(*socket), nil
	}
}

func track(conn net.Conn, state http.ConnState) {
	switch s, http1 := parts(conn); {
	case state == http.StateActive && http1 == nil:
		s.markUsed()
	case state == http.StateActive:
		http1.beginAnswer()
	case state == http.StateIdle && http1 != nil:
		http1.endAnswer()
	}
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

func socketOf(r *http.Request) *socket {
	s, _ := parts(r.Context().Value(connKey{}).(net.Conn))
	return s
}

// Spare reports whether a request came on a connection for which there was no room.
// It should be answered at once, and its connection closed.
func Spare(r *http.Request) bool { return socketOf(r).spare }

// Meter calls serve, and charges for an HTTP/2 stream until its answer has been sent.
// It resets a stream for which there is no memory, since even a refusal would be held
// for as long as the client left it unread.
func (d *Door) Meter(w http.ResponseWriter, r *http.Request, serve func()) {
	d.meter(r, func() {
		serve()
		if r.ProtoMajor == 2 {
			_ = http.NewResponseController(w).Flush() // It fails if the client has gone.
		}
	})
}

func (d *Door) meter(r *http.Request, serve func()) {
	if r.ProtoMajor != 2 {
		serve()
		return
	}
	cost := streamBytes + 2*len(r.RequestURI) + len(r.Host) + fieldBytes*len(r.Trailer)
	for name, values := range r.Header {
		for _, value := range values {
			cost += fieldBytes + len(name) + len(value)
		}
	}
	switch s := socketOf(r); {
	case d.config.Memory.Take(cost):
		defer d.config.Memory.Give(cost)
	case cost <= streamBytes+freeHeadBytes && s.streaming.CompareAndSwap(false, true):
		defer s.streaming.Store(false)
	default:
		panic(http.ErrAbortHandler)
	}
	serve()
}
