package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// maxSilence ends a link whose peer sends nothing. A new connection works
	// as soon as a partition heals; the old one would wait out TCP's backoff.
	maxSilence = 3 * time.Second
	// drainTime is how long a closed link may go on sending what it has queued.
	drainTime = 100 * time.Millisecond
	// pongTimeout is how long a contested link has to show that it is alive.
	pongTimeout = time.Second
)

var (
	errClosed       = errors.New("closed by this node")
	errClosedByPeer = errors.New("closed by the peer")
	errReplaced     = errors.New("replaced by a newer connection")
)

// A Conn is a link to one run of a peer. Frames arrive intact and in order
// until it ends. Its methods are safe for concurrent use.
type Conn struct {
	session *session
	config  *Config

	// life ends, with the cause, once no more frames are sent or delivered.
	life context.Context
	end  context.CancelCauseFunc
	// done is closed once the handler has heard the last of this link, and of
	// all earlier links to the same id.
	done chan struct{}

	// announced is whether the peer knows this node's cluster id.
	announced atomic.Bool

	mu sync.Mutex // Keeps frames whole; guards session.w.

	pingMu sync.Mutex
	pings  []chan struct{} // Unanswered, oldest first.
}

func newConn(s *session, config *Config) (*Conn, error) {
	out, err := newOutbox(s.tcp)
	if err != nil {
		return nil, err
	}
	if err := s.tcp.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	s.socket.idle, s.socket.out = maxSilence, out
	c := &Conn{session: s, config: config, done: make(chan struct{})}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.announced.Store(s.self.Cluster != 0)
	return c, nil
}

// Peer returns the run of the node at the other end.
func (c *Conn) Peer() cluster.Member { return c.session.peer.Member }

// Serial names the link, alike at both ends. It is not zero.
func (c *Conn) Serial() uint64 { return c.session.request.Serial }

// Send sends a frame, without blocking and without keeping the slice. If the
// frame exceeds MaxFrameBytes or the queue is full, the link ends; on a link
// that has ended, Send does nothing. While the node belongs to no cluster, Send
// calls Config.Identity.
func (c *Conn) Send(frame []byte) {
	if !c.announced.Load() {
		c.announceCluster()
	}
	c.send(kindData, frame)
}

// announceCluster puts a cluster id that this node has taken since the
// handshake ahead of the first frame that it sends in that cluster.
func (c *Conn) announceCluster() {
	if id, _ := c.config.Identity(); id != 0 {
		coder := codec.Encoder(nil)
		codec.Uint(&coder, &id)
		c.send(kindCluster, coder.Buffer())
		c.announced.Store(true)
	}
}

func (c *Conn) send(kind frameKind, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.live() {
		return
	}
	if err := writeFrame(c.session.w, kind, payload); err != nil {
		// Ending under the lock keeps any later frame from following the gap.
		c.abort(err)
		return
	}
	c.session.socket.out.flush()
}

// Close ends the link without blocking. Queued frames have 100 ms to leave, and
// then the handler's Down is called. The mesh goes on to dial a new link.
func (c *Conn) Close() {
	if c.live() {
		c.end(errClosed)
		c.session.socket.out.close()
		time.AfterFunc(drainTime, func() { c.abort(errClosed) })
	}
}

// abort ends the link at once. The first cause stands.
func (c *Conn) abort(cause error) {
	c.end(cause)
	c.session.socket.out.close()
	c.session.close()
}

func (c *Conn) live() bool { return c.life.Err() == nil }

// answersPing reports whether the peer was running at some time after the call.
// Received bytes would not show that: a dead process may have sent them.
func (c *Conn) answersPing() bool {
	pong := make(chan struct{})
	c.pingMu.Lock()
	c.pings = append(c.pings, pong)
	c.pingMu.Unlock()
	c.send(kindPing, nil)
	select {
	case <-pong:
		return true
	case <-c.life.Done():
	case <-time.After(pongTimeout):
	}
	return false
}

func (c *Conn) onPong() {
	c.pingMu.Lock()
	defer c.pingMu.Unlock()
	if len(c.pings) > 0 {
		close(c.pings[0])
		c.pings = c.pings[1:]
	}
}

// run tells the handler the link's story, once that of the previous link to the
// same id, if any, is over.
func (c *Conn) run(previous *Conn) {
	defer close(c.done)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(c.session.socket.out.run)
	if previous != nil {
		<-previous.done
	}
	if !c.live() {
		c.session.close()
		return
	}
	c.config.Handler.Up(c)
	err := c.receive()
	if errors.Is(err, io.EOF) {
		err = errClosedByPeer
	}
	c.abort(err)
	c.config.Handler.Down(c, context.Cause(c.life))
}

func (c *Conn) receive() error {
	theirs, sameCluster := c.session.peer.Cluster, false
	for {
		kind, payload, err := readFrame(c.session.r, MaxFrameBytes)
		if err != nil {
			return err
		}
		if !c.live() {
			// Closing with unread input would reset the connection, and lose
			// the frames that are draining.
			continue
		}
		switch kind {
		case kindData:
			// Either node may have joined a cluster since the handshake.
			if !sameCluster && theirs != 0 {
				ours, _ := c.config.Identity()
				if err := checkCluster(ours, theirs, c.Peer().ID); err != nil {
					return err
				}
				sameCluster = ours == theirs
			}
			c.config.Handler.Frame(c, payload)
		case kindCluster:
			coder := codec.Decoder(payload)
			codec.Uint(&coder, &theirs)
			if err := coder.End(); err != nil {
				return err
			}
			sameCluster = false
		case kindPing:
			c.send(kindPong, nil)
		case kindPong:
			c.onPong()
		default:
			return fmt.Errorf("%w of kind %d", errUnexpected, kind)
		}
	}
}
