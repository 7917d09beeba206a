package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// maxSnapshots bounds the snapshots and traces that a node serves at once.
	maxSnapshots = 4
	// A source may take long to prepare a snapshot. It shows signs of life
	// meanwhile, so a frozen or cut-off one is noticed after maxSourceSilence.
	signOfLifeEvery  = time.Second
	maxSourceSilence = 8 * time.Second
	// maxPreparation ends those signs, for a source whose disk has hung.
	maxPreparation = 15 * time.Minute
	// maxReaderStall ends a snapshot that is no longer being read.
	maxReaderStall = 30 * time.Second
	// pieceBytes is the size of the frames that carry a snapshot.
	pieceBytes = 256 << 10
)

var errBusy = fmt.Errorf("it is already serving %d snapshots or traces", maxSnapshots)

// Fetch streams what the peer's Serve writes, over a connection of its own so
// that the link is not held up. The reader returns io.EOF only if Serve
// succeeded and all has arrived. It fails once ctx ends or the mesh is closed.
func (m *Mesh) Fetch(ctx context.Context, id cluster.NodeID) (io.ReadCloser, error) {
	return m.fetch(ctx, request{To: id, Snapshot: true})
}

// FetchTrace is Fetch for what the peer's ServeTrace writes. d is above zero.
func (m *Mesh) FetchTrace(ctx context.Context, id cluster.NodeID, d time.Duration) (io.ReadCloser, error) {
	return m.fetch(ctx, request{To: id, Trace: d})
}

// wanted names what a request for a download asks for.
func (r request) wanted() string {
	if r.Trace > 0 {
		return "trace"
	}
	return "snapshot"
}

func (m *Mesh) fetch(ctx context.Context, req request) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(m.life, cancel)
	release := func() { detach(); cancel() }

	err := errors.New("its address is not known")
	for _, addr := range m.addressesOf(req.To) {
		var s *session
		s, err = m.dial(ctx, addr, req)
		if err == nil {
			return newDownload(ctx, s, release), nil
		}
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	release()
	return nil, fmt.Errorf("%s from node %d: %w", req.wanted(), req.To, err)
}

// addressesOf lists where an id may be found. If it is linked, other runs under
// that id are left out, and the link stands in for a discovery.
func (m *Mesh) addressesOf(id cluster.NodeID) []string {
	c := m.linkTo(id)
	m.mu.Lock()
	defer m.mu.Unlock()
	var addrs []string
	for member, t := range m.targets {
		if member.ID == id && (c == nil || c.Peer().Voter == member.Voter) {
			addrs = append(addrs, t.addr)
		}
	}
	if c != nil {
		addrs = append(addrs, c.session.peerAddr())
	}
	return addrs
}

// A download reads a snapshot's frames as one stream.
type download struct {
	ctx     context.Context
	session *session
	release func()
	piece   []byte
	err     error
}

func newDownload(ctx context.Context, s *session, release func()) *download {
	s.socket.idle = maxSourceSilence
	context.AfterFunc(ctx, s.close)
	return &download{ctx: ctx, session: s, release: release}
}

func (d *download) Read(p []byte) (int, error) {
	for len(d.piece) == 0 {
		if d.err != nil {
			return 0, d.err
		}
		d.piece, d.err = d.next()
	}
	n := copy(p, d.piece)
	d.piece = d.piece[n:]
	return n, nil
}

func (d *download) next() ([]byte, error) {
	kind, payload, err := readFrame(d.session.r, pieceBytes)
	switch {
	case d.ctx.Err() != nil:
		err = d.ctx.Err()
	case err != nil:
		err = cutShort(err)
	case kind == kindData:
		return payload, nil
	case kind == kindPing:
		return nil, nil
	case kind == kindEnd:
		return nil, io.EOF
	case kind == kindFailed:
		err = fmt.Errorf("the node gave up: %q", payload)
	default:
		err = fmt.Errorf("%w of kind %d", errUnexpected, kind)
	}
	return nil, fmt.Errorf("%s from node %d: %w", d.session.request.wanted(), d.session.peer.ID, err)
}

func (d *download) Close() error {
	d.release()
	return nil
}

// serve answers a Fetch.
func (m *Mesh) serve(s *session) {
	defer s.close()
	defer context.AfterFunc(m.life, s.close)()
	s.socket.idle = maxReaderStall
	kind, reason := kindEnd, ""
	if err := m.upload(s); err != nil {
		m.config.Logger.Warn("a "+s.request.wanted()+" was not sent in full", "to", s.peer.ID, "error", err)
		kind, reason = kindFailed, fmt.Sprintf("%.1000v", err)
	}
	_ = writeFrame(s.w, kind, []byte(reason)) // If this is lost, the reader fails too.
}

func (m *Mesh) upload(s *session) error {
	select {
	case m.serving <- struct{}{}:
		defer func() { <-m.serving }()
	default:
		return errBusy
	}
	pieces, served := &pieceWriter{frames: s.w, last: time.Now()}, make(chan struct{})
	var signs sync.WaitGroup
	signs.Go(func() { pieces.showLife(served) })
	defer signs.Wait()
	defer close(served)

	w := bufio.NewWriterSize(pieces, pieceBytes)
	var err error
	if d := s.request.Trace; d > 0 {
		err = m.config.ServeTrace(d, w)
	} else {
		err = m.config.Serve(s.peer.Member, w)
	}
	if err != nil {
		return err
	}
	return w.Flush()
}

// A pieceWriter cuts a stream into frames.
type pieceWriter struct {
	mu     sync.Mutex
	frames *bufio.Writer
	last   time.Time // When the stream last moved.
}

func (w *pieceWriter) Write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for piece := range slices.Chunk(p, pieceBytes) {
		if err := writeFrame(w.frames, kindData, piece); err != nil {
			return n, err
		}
		n, w.last = n+len(piece), time.Now()
	}
	return n, nil
}

func (w *pieceWriter) showLife(until <-chan struct{}) {
	for {
		select {
		case <-until:
			return
		case <-time.After(signOfLifeEvery):
		}
		if !w.mu.TryLock() {
			continue // A piece is on its way.
		}
		if time.Since(w.last) < maxPreparation {
			_ = writeFrame(w.frames, kindPing, nil) // The next piece reports it too.
		}
		w.mu.Unlock()
	}
}
