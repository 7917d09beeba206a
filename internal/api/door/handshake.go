package door

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
)

const wrongScheme = "HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n"

// shakeHands passes a connection on once it speaks TLS.
func (d *Door) shakeHands(s *socket) {
	conn := tls.Server(s, d.tls)
	ctx, cancel := context.WithTimeout(context.Background(), d.config.HeaderTimeout)
	defer cancel()
	s.shakingHands.Store(true)
	err := conn.HandshakeContext(ctx)
	s.shakingHands.Store(false)
	s.head.reset()
	switch {
	case err != nil:
		d.failHandshake(s, err)
	case d.config.GRPC && conn.ConnectionState().NegotiatedProtocol == "h2":
		d.sortHTTP2(conn, s)
	case d.config.GRPC:
		d.sort(conn, s)
	case conn.ConnectionState().NegotiatedProtocol == "h2":
		d.pass(d.ready, conn)
	default:
		d.pass(d.ready, secureHTTP1Conn{&http1Conn{Conn: conn, socket: s}, conn})
	}
}

// offer chooses the protocols that a client may speak.
func (d *Door) offer(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	s := hello.Conn.(*socket)
	if d.config.GRPC {
		return d.offerBesideGRPC(s, hello.SupportedProtos), nil
	}
	if slices.Contains(hello.SupportedProtos, "h2") && !s.spare && s.borrow(d.config.HTTP2, http2Bytes) {
		return d.withHTTP2, nil
	}
	return d.withoutHTTP2, nil
}

func (d *Door) failHandshake(s *socket, err error) {
	if !abandoned(err) {
		d.config.Log.Warn("a TLS handshake failed", "client", s.RemoteAddr().String(), "error", err)
	}
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		(&http1Conn{Conn: s, socket: s}).refuse([]byte(wrongScheme))
	}
	s.Close()
}

// abandoned tells a handshake that merely ended from one that shows a mistake, such
// as an untrusted certificate. A cancelled call, a port check and a flood all leave
// the first kind, about which an operator can do nothing.
func abandoned(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Op == "read" || failed.Op == "write" // And not an alert.
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errNoMemory)
}

// offering returns a config that offers some protocols. It is nil for plain HTTP.
func offering(config *tls.Config, protocols ...string) *tls.Config {
	config = config.Clone()
	if config != nil {
		config.NextProtos = protocols
	}
	return config
}
