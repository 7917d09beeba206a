package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	magic = "LATCHKEY"
	// A version covers the handshake, the frames and the messages in them. Each set of
	// rules has one. A node announces that of the rules that it has switched to, and links
	// with any that it knows, so only a switch parts it from older releases.
	oldestVersion = 2
	newestVersion = oldestVersion + uint16(kv.NewRules)

	// handshakeTimeout allows for six round trips to another continent.
	handshakeTimeout  = 5 * time.Second
	maxHandshakeBytes = 1 << 10
	readBufferBytes   = 64 << 10
	// writeBufferBytes is the size of a TLS record.
	writeBufferBytes = 16 << 10
)

// A refusal is an obstacle that lasts until an operator removes it.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

var errNotAPeer = errors.New("the other end does not speak Latchkey's peer protocol")

// A hello introduces one end of a connection to the other.
type hello struct {
	cluster.Member
	Cluster cluster.ID
	// Rostered is whether the sender finds itself on its own roster.
	Rostered bool
	// NeverVotes is set on a node that only follows.
	NeverVotes bool
	// Started is when the run began, in Unix nanoseconds. It only ranks the
	// nodes with one id, which all nodes must do alike, skewed or not.
	Started int64
	// Listen is where the sender's listener is bound.
	Listen string
	request
}

// A request is the part of a hello that only the dialler fills in.
type request struct {
	To cluster.NodeID
	// Snapshot asks for a snapshot in place of a link.
	Snapshot bool
	// Trace, if set, asks for a recording of that length in place of a link.
	Trace time.Duration
	// Serial names this connection. Lost names the last link that the dialler
	// had to To, which the other end may not yet know to be dead.
	Serial, Lost uint64
}

func (h *hello) code(c *codec.Coder) {
	h.Code(c)
	codec.Uint(c, &h.Cluster)
	codec.Bool(c, &h.Rostered)
	codec.Int(c, &h.Started)
	codec.String(c, &h.Listen)
	codec.Uint(c, &h.To)
	codec.Bool(c, &h.Snapshot)
	codec.Int(c, &h.Trace)
	codec.Uint(c, &h.Serial)
	codec.Uint(c, &h.Lost)
	codec.Bool(c, &h.NeverVotes)
	codec.Spare(c)
}

// A session is a connection whose ends have been introduced.
type session struct {
	tcp    *net.TCPConn
	socket *socket
	r      *bufio.Reader
	w      *bufio.Writer

	self, peer hello
	// request is the dialler's, whichever end that is.
	request request
}

// close drops the connection. Frames mark their own ends, so TLS need not.
func (s *session) close() { _ = s.socket.Close() }

// handshake introduces the ends of tcp. A dialler passes its request, and a
// listener nil. It closes tcp on failure, and otherwise leaves a deadline on it.
func (m *Mesh) handshake(ctx context.Context, tcp *net.TCPConn, req *request) (*session, error) {
	s := &session{tcp: tcp, socket: &socket{Conn: tcp}, self: m.hello()}
	defer context.AfterFunc(ctx, s.close)()
	if err := s.introduce(m.tls, m.config.Rules(), req); err != nil {
		s.close()
		return nil, explainAlert(err)
	}
	return s, nil
}

func (m *Mesh) hello() hello {
	id, roster := m.config.Identity()
	return hello{
		Member:     m.config.Self,
		Cluster:    id,
		Rostered:   roster.Has(m.config.Self.Voter),
		NeverVotes: m.config.NeverVotes,
		Started:    m.started.UnixNano(),
		Listen:     m.Addr().String(),
	}
}

func (s *session) introduce(secure *tls.Config, rules kv.Rules, req *request) error {
	if err := s.tcp.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	ours := oldestVersion + uint16(rules)
	theirs, err := exchangePreambles(s.tcp, ours, secure != nil)
	if err != nil {
		return err
	}
	err = s.exchangeHellos(secure, req)
	if theirs < ours && hungUp(err) { // A release that lacks our version does so at the sight of it.
		return errOlder(theirs, ours)
	}
	return err
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func errOlder(theirs, ours uint16) error {
	return refuse("it speaks peer protocol version %d, older than this node's %d; upgrade it", theirs, ours)
}

func (s *session) exchangeHellos(secure *tls.Config, req *request) error {
	var stream io.ReadWriter = s.socket
	if secure != nil && req != nil {
		stream = tls.Client(s.socket, secure)
	} else if secure != nil {
		stream = tls.Server(s.socket, secure)
	}
	s.r, s.w = bufio.NewReaderSize(stream, readBufferBytes), bufio.NewWriterSize(stream, writeBufferBytes)

	if req != nil {
		s.self.request = *req
	}
	if err := writeFrame(s.w, kindHello, encode(s.self.code)); err != nil {
		return err
	}
	if err := s.read(kindHello, s.peer.code); err != nil {
		return err
	}
	s.request = s.peer.request
	if req != nil {
		s.request = *req
	}
	return checkCluster(s.self.Cluster, s.peer.Cluster, s.peer.ID)
}

// exchangePreambles trades the magic, the version and whether TLS follows. They
// travel in the clear, so that any mismatch can be named, and in a layout that
// no later version may change. Nothing is negotiated, so nothing is downgraded.
func exchangePreambles(conn io.ReadWriter, version uint16, secure bool) (theirVersion uint16, err error) {
	type preamble struct {
		Magic   [len(magic)]byte
		Version uint16
		Secure  bool
	}
	ours := preamble{[len(magic)]byte([]byte(magic)), version, secure}
	if err := binary.Write(conn, binary.BigEndian, ours); err != nil {
		return 0, err
	}
	var theirs preamble
	if err := binary.Read(conn, binary.BigEndian, &theirs); err != nil {
		return 0, err
	}
	switch {
	case theirs.Magic != ours.Magic:
		err = errNotAPeer
	case theirs.Version > newestVersion:
		err = refuse("it speaks peer protocol version %d, newer than this node's %d; upgrade this node", theirs.Version, newestVersion)
	case theirs.Version < oldestVersion:
		err = errOlder(theirs.Version, ours.Version)
	case theirs.Secure && !ours.Secure:
		err = refusal("it has cluster.secrets and this node has none; give all nodes the same")
	case ours.Secure && !theirs.Secure:
		err = refusal("this node has cluster.secrets and it has none; give all nodes the same")
	}
	return theirs.Version, err
}

func checkCluster(ours, theirs cluster.ID, peer cluster.NodeID) error {
	if ours != 0 && theirs != 0 && ours != theirs {
		return refuse("node %d belongs to cluster %v and this node to cluster %v; check cluster.join and node.data_dir on both",
			peer, theirs, ours)
	}
	return nil
}

func encode(layout func(*codec.Coder)) []byte {
	coder := codec.Encoder(nil)
	layout(&coder)
	return coder.Buffer()
}

// read decodes the next frame of the handshake.
func (s *session) read(want frameKind, layout func(*codec.Coder)) error {
	kind, payload, err := readFrame(s.r, maxHandshakeBytes)
	if err != nil {
		return cutShort(err)
	}
	if kind != want {
		return fmt.Errorf("%w of kind %d", errUnexpected, kind)
	}
	coder := codec.Decoder(payload)
	layout(&coder)
	return coder.End()
}
