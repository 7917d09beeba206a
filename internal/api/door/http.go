package door

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// http2WindowBytes is how much of its bodies an HTTP/2 client may send ahead.
	http2WindowBytes = 256 << 10
	// http2FrameBytes is the least that the protocol allows. A frame is read whole.
	http2FrameBytes = 16 << 10
	// readAheadBytes is the size of net/http's buffer. Longer reads go straight to a body.
	readAheadBytes = 4 << 10
)

// Server returns a server for the door's connections, which all look to it as if they had no TLS.
func (d *Door) Server(handler http.Handler) *http.Server {
	c, protocols := &d.config, new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { connOf(r).serve(handler, w, r) }),
		ConnState: func(conn net.Conn, state http.ConnState) { conn.(*httpConn).track(state) },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		Protocols: protocols, MaxHeaderBytes: c.MaxHeaderBytes,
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

type connKey struct{}

func connOf(r *http.Request) *httpConn { return r.Context().Value(connKey{}).(*httpConn) }

// Admit reports whether there is room for a request's connection, and charges it to the caller if
// that has a name. If there is none, the request should be answered at once, and its connection closed.
func Admit(r *http.Request, caller string) bool { return connOf(r).socket.claim(caller) }

// An httpConn is served by net/http. With HTTP/1 it charges for each head before that is parsed,
// since a field takes forty times its bytes, and until its request has been answered.
type httpConn struct {
	net.Conn
	socket *socket
	// relay is set if it may bring gRPC's calls.
	relay http.Handler
	// answering is set from the end of a head to the end of its answer.
	answering atomic.Bool
	// nextCost is that of the pipelined heads among the bytes that net/http last buffered.
	nextCost atomic.Int64
}

func (d *Door) newHTTPConn(conn net.Conn, s *socket) *httpConn {
	c := &httpConn{Conn: conn, socket: s}
	if s.http2 && d.config.GRPC {
		c.relay = d.newRelay(s)
	}
	return c
}

func (c *httpConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.socket.http2 || len(p) == 1 || len(p) > readAheadBytes {
		return n, err // net/http is looking for a hang-up, or reading a body.
	}
	rest := p[:n]
	if !c.answering.Load() {
		const leadingBytes = 4 // net/http skips as many line ends before a request.
		skipped := min(leadingBytes, n)
		head, _, _ := bytes.Cut(rest[skipped:], []byte("\n\r\n"))
		if !c.socket.add(&c.socket.arriving, headCost(rest[:skipped+len(head)])) {
			c.socket.door.config.Shed()
			c.Close() // Or net/http might read on, without these bytes.
			return 0, errNoMemory
		}
		_, rest, _ = bytes.Cut(rest, []byte{'\n'}) // The first line may be this request's own.
	}
	// No field is parsed before a request line, so a body costs nothing here.
	_, pipelined, _ := bytes.Cut(rest, []byte(" HTTP/"))
	c.nextCost.Store(int64(headCost(pipelined)))
	return n, err
}

// headCost counts text twice, since it is held as a line and as strings. A field
// has three bytes at least.
func headCost(text []byte) int {
	return 2*len(text) + fieldBytes*min(bytes.Count(text, []byte{'\n'}), len(text)/3+1)
}

// track gives a head's memory back after its answer. What net/http last buffered may hold the
// start of the next head, so that stays charged.
func (c *httpConn) track(state http.ConnState) {
	s := c.socket
	switch {
	case state == http.StateActive && !c.answering.Swap(true):
		s.markUsed()
	case state == http.StateIdle && !s.http2:
		c.answering.Store(false)
		if s.reset(&s.arriving); !s.add(&s.arriving, int(c.nextCost.Load())) {
			c.Close()
		}
	}
}

// serve charges for an HTTP/2 stream until its answer has been sent. It resets one for which there
// is no memory, since even a refusal would be held for as long as the client left it unread.
func (c *httpConn) serve(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	s, config := c.socket, &c.socket.door.config
	r.TLS = s.tls
	if s.http2 {
		cost := streamBytes + 2*len(r.RequestURI) + len(r.Host) + fieldBytes*len(r.Trailer)
		for name, values := range r.Header {
			for _, value := range values {
				cost += fieldBytes + len(name) + len(value)
			}
		}
		if !s.add(&s.memory, cost) {
			panic(http.ErrAbortHandler)
		}
		defer s.add(&s.memory, -cost)
	}
	if config.GRPC { // Its answers may take any time, while each write is bounded.
		patient := patientWriter{w, config.TransferTimeout}
		patient.setDeadline(time.Time{})
		defer func() { patient.setDeadline(time.Now().Add(patient.timeout)) }() // For what net/http has yet to send.
		w = patient
	}
	// These calls fail only if the client has gone.
	if c.relay != nil && namesGRPC(r.Header.Get("Content-Type")) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		c.relay.ServeHTTP(w, r) // Its error is a head that ends the stream, which a flush would send too early.
	} else if handler.ServeHTTP(w, r); s.http2 {
		_ = http.NewResponseController(w).Flush()
	}
}

// A patientWriter has a deadline only while it writes, since HTTP/2 resets even a quiet stream at one.
type patientWriter struct {
	http.ResponseWriter
	timeout time.Duration
}

func (w patientWriter) setDeadline(t time.Time) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(t) // It fails if the client has gone.
}

func (w patientWriter) Write(p []byte) (int, error) {
	w.setDeadline(time.Now().Add(w.timeout))
	defer w.setDeadline(time.Time{})
	return w.ResponseWriter.Write(p)
}

func (w patientWriter) FlushError() error {
	w.setDeadline(time.Now().Add(w.timeout))
	defer w.setDeadline(time.Time{})
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
