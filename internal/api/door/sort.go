package door

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	wrongScheme = "HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n"
	// openingTime is how long a client of HTTP/2 alone may be silent before it is taken for one of gRPC.
	openingTime = time.Second
	// maxOpeningBytes has room for a request's head, and for all of its body that may come unasked.
	maxOpeningBytes = 128 << 10
)

// sort finds out what a client speaks, and passes it on to the server for that.
func (d *Door) sort(s *socket) {
	conn, isGRPC, err := d.greet(s)
	s.sorted = true
	s.reset(&s.arriving)
	switch {
	case err != nil, s.SetDeadline(time.Time{}) != nil, isGRPC && !d.config.GRPC:
		s.Close()
	case !isGRPC:
		d.pass(d.newHTTPConn(conn, s))
	case s.spare || !s.add(&s.memory, grpcBytes):
		d.config.Shed()
		s.Close() // A gRPC client then turns to another node, which it would not for a refusal.
	default:
		d.grpc.pass(newGRPCConn(conn, s))
	}
}

// greet returns the connection above TLS, from its first byte on.
func (d *Door) greet(s *socket) (conn net.Conn, isGRPC bool, err error) {
	conn, err = s, s.SetDeadline(time.Now().Add(d.config.HeaderTimeout))
	if err == nil && d.config.TLS != nil {
		conn, err = d.shakeHands(s)
	}
	if err != nil {
		return nil, false, err
	}
	if s.tls == nil || s.tls.NegotiatedProtocol != "h2" {
		first := make([]byte, len("PRI")) // No method that is served begins as HTTP/2's preface does.
		_, err = io.ReadFull(conn, first)
		return &resumed{conn, first}, strings.HasPrefix(http2.ClientPreface, string(first)), err
	}
	read := make([]byte, len(http2.ClientPreface))
	if s.http2 {
		_, err = io.ReadFull(conn, read)
	} else if read, isGRPC, err = readOpening(conn); err == nil && !isGRPC && !s.payForHTTP2() {
		err = errNoMemory
	}
	if err == nil && !isGRPC && !bytes.HasPrefix(read, []byte(http2.ClientPreface)) {
		err = http2.ConnectionError(http2.ErrCodeProtocol) // net/http would take it for HTTP/1, whose heads are charged.
	}
	return &resumed{conn, read}, isGRPC, err
}

func (d *Door) shakeHands(s *socket) (net.Conn, error) {
	conn := tls.Server(s, d.tls)
	err := conn.Handshake()
	if err != nil && !abandoned(err) {
		d.config.Log.Warn("a TLS handshake failed", "client", s.RemoteAddr().String(), "error", err)
	}
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		_, _ = io.WriteString(s, wrongScheme) // It fails if the client has gone.
	}
	s.tls = new(conn.ConnectionState())
	return conn, err
}

// offer chooses the protocol. A client that can do without HTTP/2 is no gRPC library, and
// gets it only while memory is plentiful.
func (d *Door) offer(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	config, memory, offered := d.config.TLS.Clone(), d.config.Budget.ConnectionBytes, hello.SupportedProtos
	config.NextProtos = []string{"http/1.1"}
	if d.config.GRPC && !slices.Contains(offered, "http/1.1") ||
		slices.Contains(offered, "h2") && memory.Used() < memory.Size/2 && hello.Conn.(*socket).payForHTTP2() {
		config.NextProtos = []string{"h2"}
	}
	return config, nil
}

// abandoned tells a handshake that merely ended from one that shows a mistake, such
// as an untrusted certificate. A cancelled call, a port check and a flood all leave
// the first kind, about which an operator can do nothing.
func abandoned(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Op == "read" || failed.Op == "write" // And not an alert.
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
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
