package door

import (
	"crypto/tls"
	"io"
	"net"
	"time"

	"golang.org/x/net/http2"
)

const (
	// GRPCBufferBytes is the size that a gRPC server's read buffer is charged at.
	GRPCBufferBytes = 16 << 10
	// GRPCWindowBytes is what a gRPC server may let a client send on a stream before it is read.
	GRPCWindowBytes = 64 << 10
	// grpcBytes is what gRPC adds to a connection: that buffer, its tables and its goroutines.
	grpcBytes = GRPCBufferBytes + 16<<10
)

// GRPC returns the listener for a gRPC server. Its connections are of type *GRPCConn.
// To close it is to close the door.
func (d *Door) GRPC() net.Listener { return grpcListener{d} }

type grpcListener struct{ *Door }

func (l grpcListener) Accept() (net.Conn, error) { return l.take(l.readyGRPC) }

// sort tells gRPC from HTTP/1.1 by the first bytes. No method that is served begins
// as HTTP/2's preface does.
func (d *Door) sort(conn net.Conn, s *socket) {
	secure, _ := conn.(*tls.Conn)
	first := make([]byte, len("PR"))
	err := conn.SetReadDeadline(time.Now().Add(d.config.HeaderTimeout))
	if err == nil {
		_, err = io.ReadFull(conn, first)
	}
	whole := &resumed{conn, first}
	switch isGRPC := string(first) == http2.ClientPreface[:len(first)]; {
	case err != nil, conn.SetReadDeadline(time.Time{}) != nil:
		s.Close()
	case !isGRPC && secure != nil:
		d.pass(d.ready, secureHTTP1Conn{&http1Conn{Conn: whole, socket: s}, secure})
	case !isGRPC:
		d.pass(d.ready, &http1Conn{Conn: whole, socket: s})
	default:
		d.passGRPC(whole, secure, s)
	}
}

func (d *Door) passGRPC(conn net.Conn, secure *tls.Conn, s *socket) {
	if s.spare || !s.borrow(d.config.Memory, grpcBytes) {
		d.config.shed()
		s.Close() // A gRPC client then turns to another node, which it would not for a refusal.
		return
	}
	d.pass(d.readyGRPC, newGRPCConn(conn, secure, s))
}

func (c *Config) shed() {
	if c.Shed != nil {
		c.Shed()
	}
}

// A resumed connection gives out again the bytes that have been read from it.
type resumed struct {
	net.Conn
	read []byte
}

func (r *resumed) Read(p []byte) (int, error) {
	if len(r.read) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.read)
	if r.read = r.read[n:]; len(r.read) == 0 {
		r.read = nil
	}
	return n, nil
}
