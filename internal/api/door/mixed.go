package door

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/test/bufconn"
)

// With TLS, HTTP/2 brings a gRPC door both gRPC and plain HTTP, and from a proxy on one
// connection. A gRPC server can serve no HTTP, and is much the faster for gRPC. So it gets the
// connections of gRPC's own clients. net/http gets the others, and relays their gRPC calls to it.

const (
	// openingTime is how long a client of HTTP/2 alone may be silent before it is taken for one of gRPC.
	openingTime = time.Second
	// maxOpeningBytes has room for a request's head, and for all of its body that may come unasked.
	maxOpeningBytes = 128 << 10
	// pipeBytes is the relay's buffer in each direction. It needs one, since both ends of HTTP/2 write before they read.
	pipeBytes = http2FrameBytes
	// relayBytes is what the relay's connection to the gRPC server adds.
	relayBytes = 2*grpcBytes + GRPCWindowBytes + 2*pipeBytes
)

// offerBesideGRPC prefers HTTP/2, as etcd does. A client that offers HTTP/1.1 too is no gRPC library.
func (d *Door) offerBesideGRPC(s *socket, protocols []string) *tls.Config {
	if !slices.Contains(protocols, "http/1.1") || slices.Contains(protocols, "h2") && s.mix() {
		return d.withHTTP2
	}
	return d.withoutHTTP2
}

// mix pays for net/http to serve HTTP/2 on a gRPC door, and reports whether it could.
func (s *socket) mix() bool {
	s.mixed = !s.spare && s.borrow(s.door.config.HTTP2, http2Bytes+relayBytes)
	return s.mixed
}

// sortHTTP2 passes on a connection that has agreed on HTTP/2.
func (d *Door) sortHTTP2(secure *tls.Conn, s *socket) {
	if s.mixed {
		d.pass(d.ready, d.newMixedConn(secure, secure, s))
		return
	}
	s.shakingHands.Store(true) // The opening is charged as a part of the handshake.
	read, isGRPC, err := readOpening(secure)
	s.shakingHands.Store(false)
	s.head.reset()
	switch whole := (&resumed{secure, read}); {
	case err != nil, secure.SetDeadline(time.Time{}) != nil:
		s.Close()
	case isGRPC:
		d.passGRPC(whole, secure, s)
	case s.mix():
		d.pass(d.ready, d.newMixedConn(whole, secure, s))
	default:
		s.Close()
	}
}

// readOpening reads up to a client's first request, and reports whether that is a call of gRPC.
// Such a client waits for the server's settings, so it is sent empty ones. The bytes that are
// returned lack its acknowledgement of those, which net/http would take for an error.
func readOpening(conn net.Conn) (read []byte, isGRPC bool, err error) {
	var seen bytes.Buffer
	in := io.TeeReader(io.LimitReader(conn, maxOpeningBytes), &seen)
	frames := http2.NewFramer(conn, in)
	frames.SetMaxReadFrameSize(http2FrameBytes)
	frames.ReadMetaHeaders, frames.MaxHeaderListSize = hpack.NewDecoder(4<<10, nil), maxOpeningBytes
	if err := errors.Join(conn.SetDeadline(time.Now().Add(openingTime)), frames.WriteSettings()); err != nil {
		return nil, false, err
	}
	_, err = io.CopyN(io.Discard, in, int64(len(http2.ClientPreface)))
	for asked, acknowledged := false, false; err == nil && (!asked || !acknowledged); {
		var frame http2.Frame
		before := seen.Len()
		frame, err = frames.ReadFrame()
		if settings, ok := frame.(*http2.SettingsFrame); ok && settings.IsAck() {
			seen.Truncate(before)
			acknowledged = true
		}
		if head, ok := frame.(*http2.MetaHeadersFrame); ok && err == nil {
			if !asked && slices.ContainsFunc(head.Fields, func(f hpack.HeaderField) bool { return f.Name == "content-type" && namesGRPC(f.Value) }) {
				return seen.Bytes(), true, nil
			}
			asked = true
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return seen.Bytes(), true, nil
	}
	return seen.Bytes(), false, err
}

func namesGRPC(contentType string) bool { return strings.HasPrefix(contentType, "application/grpc") }

// A mixedConn is served by net/http, to which it looks like HTTP/2 without TLS.
type mixedConn struct {
	net.Conn
	socket *socket
	tls    tls.ConnectionState
	// relay leads to the gRPC server, over a connection in memory that is charged as any other.
	relay *httputil.ReverseProxy
}

func (d *Door) newMixedConn(conn net.Conn, secure *tls.Conn, s *socket) *mixedConn {
	life, end := context.WithCancel(context.Background())
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, MaxConnsPerHost: 1,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: http2FrameBytes, MaxReceiveBufferPerStream: GRPCWindowBytes},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			pipe := bufconn.Listen(pipeBytes)
			go func() {
				far, _ := pipe.Accept() // Nothing closes the listener.
				context.AfterFunc(life, func() { far.Close() })
				d.pass(d.readyGRPC, newGRPCConn(pipeEnd{far, conn.RemoteAddr()}, secure, s))
			}()
			return pipe.Dial()
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &mixedConn{Conn: notifyingConn{conn, end}, socket: s, tls: secure.ConnectionState(), relay: &httputil.ReverseProxy{
		Transport: transport, ErrorLog: slog.NewLogLogger(d.config.Log.Handler(), slog.LevelDebug),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "grpc" },
	}}
}

type notifyingConn struct {
	net.Conn
	closed func()
}

func (c notifyingConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// A pipeEnd has the address of the client whose calls it relays.
type pipeEnd struct {
	net.Conn
	client net.Addr
}

func (p pipeEnd) RemoteAddr() net.Addr { return p.client }

// besideGRPC wraps the handler of a gRPC door. Its answers may take any time, while each write is bounded.
func (d *Door) besideGRPC(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(plain http.ResponseWriter, r *http.Request) {
		w, next := patientWriter{plain, d.config.TransferTimeout}, handler
		if conn, ok := r.Context().Value(connKey{}).(*mixedConn); ok {
			r.TLS = &conn.tls
			if namesGRPC(r.Header.Get("Content-Type")) {
				next = conn.relay
				_ = http.NewResponseController(plain).SetReadDeadline(time.Time{}) // HTTP/2 has deadlines.
			}
		}
		w.setDeadline(time.Time{})
		defer func() { w.setDeadline(time.Now().Add(w.timeout)) }() // For what net/http has yet to send.
		// A gRPC error is a head that ends its stream, so Meter must not send that early.
		d.meter(r, func() { next.ServeHTTP(w, r) })
	})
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
