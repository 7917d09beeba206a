// Package link keeps one TCP connection between each pair of nodes, and carries
// opaque frames over it.
//
// A link is reliable and ordered until it ends. Nothing is sent again on the
// next one: the layer above treats a broken link as the end of its view.
//
// A connection opens in four steps:
//
//  1. Both ends send a preamble: magic, protocol version, and whether they have
//     secrets.
//  2. With secrets, TLS 1.3 authenticates both ends and protects the rest.
//  3. Both send a hello, which says who they are and of which cluster.
//  4. Both give a verdict, which settles simultaneous dials and duplicate ids.
//
// Of two running nodes with one id, one is told to stop, even if both run on
// copies of one directory. A restart differs from a copy in that its predecessor
// answers no ping, which takes a second at most to find out.
//
// A connection that fetches a snapshot or a trace skips the last step.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/link/names"
	"github.com/latchkey-kv/latchkey/internal/node/link/trouble"
)

// maxHandshakes bounds the incoming connections that are not yet links or
// snapshots. Further ones wait in the kernel's backlog.
const maxHandshakes = 128

// Config describes one node's end of all its links.
type Config struct {
	Self cluster.Member
	// NeverVotes is set on a node that only follows.
	NeverVotes bool
	// Listen is the address to bind: the setting peer.listen.
	Listen string
	// Secrets turn TLS on. The first is used, and all are accepted.
	Secrets []string
	// Names resolves the peers' addresses.
	Names  *names.Book
	Logger *slog.Logger
	// Identity returns the node's present cluster id, or zero, and its roster.
	// It is called from any goroutine, and must not block.
	Identity func() (cluster.ID, cluster.Roster)
	// Rules returns those that the node has switched to. Peers that lack them are refused.
	Rules   func() kv.Rules
	Handler Handler
	// Serve writes a snapshot for a peer that called Fetch.
	Serve func(peer cluster.Member, w io.Writer) error
	// ServeTrace writes a recording for a peer that called FetchTrace.
	ServeTrace func(d time.Duration, w io.Writer) error
}

// A Handler hears what happens on the links. For one node id the calls come in
// strict order: Up, any number of Frames, Down, and only then the next link's
// Up. Calls for different ids are concurrent. A call that blocks holds its peer
// back.
type Handler interface {
	Up(*Conn)
	// Frame delivers a frame, which is the handler's to keep.
	Frame(*Conn, []byte)
	Down(*Conn, error)
	// Fatal says, at most once, that this node uses another's id and must stop.
	Fatal(error)
}

// A Mesh is one node's links. Its methods are safe for concurrent use.
type Mesh struct {
	config   Config
	tls      *tls.Config
	listener *net.TCPListener
	started  time.Time
	trouble  *trouble.Board
	serving  chan struct{} // Holds a token for each snapshot being served.
	fatal    sync.Once

	// life ends under mu, so that no link or task begins after Close.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	mu      sync.Mutex
	running bool
	// links holds the latest link to each id, until its Down has returned.
	links   map[cluster.NodeID]*Conn
	targets map[cluster.Member]*target
}

// Listen binds the peer port. Nothing is accepted or dialled before Start.
func Listen(config Config) (*Mesh, error) {
	secure, err := newTLSConfig(config.Secrets)
	if err != nil {
		return nil, fmt.Errorf("cluster.secrets: %w", err)
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("peer.listen %q: %w; choose a free port on an address of this machine", config.Listen, err)
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	m := &Mesh{
		config:   config,
		tls:      secure,
		listener: listener.(*net.TCPListener),
		started:  time.Now(),
		trouble:  trouble.NewBoard(config.Logger),
		serving:  make(chan struct{}, maxSnapshots),
		links:    map[cluster.NodeID]*Conn{},
		targets:  map[cluster.Member]*target{},
	}
	m.life, m.end = context.WithCancel(context.Background())
	return m, nil
}

// Start begins to accept and dial links, and so to call the handler.
func (m *Mesh) Start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running || m.life.Err() != nil {
		return
	}
	m.running = true
	m.tasks.Go(m.accept)
	for _, t := range m.targets {
		m.tasks.Go(func() { m.pursue(t) })
	}
}

// Addr returns the address that the peer port is bound to.
func (m *Mesh) Addr() net.Addr { return m.listener.Addr() }

// Problems describes, for an operator, what keeps links from forming now.
func (m *Mesh) Problems() []string { return m.trouble.List() }

// Close closes every link as Conn.Close does, and breaks off snapshots. It
// returns after the last call of the handler or Serve has, so the caller must
// not be what those wait for.
func (m *Mesh) Close() error {
	m.mu.Lock()
	m.end()
	for _, c := range m.links {
		c.Close()
	}
	m.mu.Unlock()
	err := m.listener.Close()
	m.tasks.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// linkTo returns the live link to an id, or nil.
func (m *Mesh) linkTo(id cluster.NodeID) *Conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.links[id]; c != nil && c.live() {
		return c
	}
	return nil
}

func (m *Mesh) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		tcp, err := m.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			m.trouble.Report("accept", fmt.Sprintf("cannot accept connections on peer.listen: %v", err))
			time.Sleep(redialEvery)
			continue
		}
		handshakes <- struct{}{}
		m.tasks.Go(func() {
			defer func() { <-handshakes }()
			err := m.answer(tcp)
			host, _, _ := net.SplitHostPort(tcp.RemoteAddr().String())
			if _, lasting := errors.AsType[refusal](err); lasting {
				m.trouble.Report(host, fmt.Sprintf("no link with a node that dialled from %s: %v", host, err))
			} else if err != nil {
				m.config.Logger.Debug("an incoming peer connection failed", "from", host, "error", err)
			}
		})
	}
}

func (m *Mesh) answer(tcp *net.TCPConn) error {
	s, err := m.handshake(m.life, tcp, nil)
	switch {
	case err != nil:
		return err
	case s.request.To != s.self.ID:
		s.close() // The dialler sees that too, and reports it.
	case s.self.Cluster == 0 && s.peer.Cluster != 0 && !m.discovered(s.peer.Member):
		// A new node must not fall to whichever cluster calls first. Gossip
		// knows which one its cluster.join leads to.
		s.close()
	case s.request.Snapshot, s.request.Trace > 0:
		m.tasks.Go(func() { m.serve(s) })
	default:
		return m.admit(m.life, s)
	}
	return nil
}
