package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxAnswerBytes bounds a body that is read whole. The largest is a page of a
	// list: 5 MiB, which JSON's escapes can make six times longer.
	maxAnswerBytes = 64 << 20
	// probeEvery is how often a node that holds a long request is asked whether
	// it is alive, and probeTimeout how long it has to say so.
	probeEvery   = time.Second
	probeTimeout = 1500 * time.Millisecond
	// healthTarget is asked for without the token.
	healthTarget = "/healthz"
)

var errSilent = errors.New("no answer in time")

// A node is one endpoint.
type node struct {
	address   *url.URL
	transport *transport
	batcher   batcher

	// probing lets all the requests that wait on this node share one probe.
	probing  sync.Mutex
	probedAt time.Time
	wasAlive bool
}

func newNode(address *url.URL, t *transport, patience time.Duration) *node {
	n := &node{address: address, transport: t}
	n.batcher.init(n, patience)
	return n
}

// name is the endpoint as messages give it.
func (n *node) name() string { return n.address.Host + n.address.EscapedPath() }

// A response is a node's answer to one message.
type response struct {
	head
	body []byte
	// stream stands in for body if the request asked for one and succeeded.
	stream *stream
	// from is the node that answered, and sent the time just before it was asked.
	from *node
	sent time.Time
	// repeated is set if an earlier attempt may have been applied.
	repeated bool
}

func (r *response) ok() bool { return r.status/100 == 2 }

// limits say when an attempt gives up on its node.
type limits struct {
	// patience is how long the node may be silent.
	patience time.Duration
	// probe extends that for as long as the node shows that it is alive.
	probe bool
	// deadline, if set, ends even an answer that is still arriving.
	deadline time.Time
}

func (l *limits) allowance() time.Duration {
	if l.deadline.IsZero() {
		return l.patience
	}
	return min(l.patience, time.Until(l.deadline))
}

// exchange sends m as a request of its own, and reads the whole answer.
func (n *node) exchange(ctx context.Context, m message, l limits) (response, error) {
	res, err := n.open(ctx, m, l)
	if err != nil || res.stream == nil {
		return res, err
	}
	return res.whole()
}

// open is exchange, but leaves the body of a success to be read from a stream.
func (n *node) open(ctx context.Context, m message, l limits) (response, error) {
	c, err := n.transport.take(ctx, n.address, l.allowance())
	if err != nil {
		return response{}, err
	}
	c.limits = l
	s := &stream{conn: c}
	if ctx.Done() != nil {
		s.detach = context.AfterFunc(ctx, func() { c.abort(context.Cause(ctx)) })
	}
	stopWatching := func() {}
	if l.probe {
		stopWatching = n.watchOver(c)
	}
	s.answer, err = c.roundTrip(m) //nolint:bodyclose // Closing the body would drain it; s.Close ends the connection instead.
	stopWatching()
	c.limits.probe = false
	if err != nil {
		s.Close()
		return response{}, err
	}
	res := response{head: headOf(s.answer), stream: s}
	if !res.ok() {
		return res.whole()
	}
	return res, nil
}

// whole turns a streamed response into one with a body.
func (r response) whole() (_ response, err error) {
	s := r.stream
	defer s.Close()
	r.stream = nil
	if r.length >= 0 && r.length <= maxAnswerBytes {
		r.body = make([]byte, r.length)
		_, err = io.ReadFull(s, r.body)
		return r, err
	}
	r.body, err = io.ReadAll(io.LimitReader(s, maxAnswerBytes+1))
	if len(r.body) > maxAnswerBytes {
		err = fmt.Errorf("the answer is over %d bytes", maxAnswerBytes)
	}
	return r, err
}

// watchOver aborts c if the node stops answering probes before stop is called.
func (n *node) watchOver(c *conn) (stop func()) {
	dead, declareDead := context.WithCancel(context.Background())
	spare := context.AfterFunc(dead, func() { c.abort(errSilent) })
	first := time.AfterFunc(probeEvery, func() {
		defer declareDead()
		for n.alive() && sleep(dead, probeEvery) {
		}
	})
	return func() {
		first.Stop()
		if !spare() {
			c.abort(errSilent) // Now, before anyone else can be using c.
		}
		declareDead()
	}
}

func (n *node) alive() bool {
	n.probing.Lock()
	defer n.probing.Unlock()
	if time.Since(n.probedAt) > probeEvery/2 {
		_, err := n.exchange(context.Background(), message{method: http.MethodGet, target: healthTarget},
			limits{patience: max(probeTimeout, n.batcher.patience)})
		n.probedAt, n.wasAlive = time.Now(), err == nil
	}
	return n.wasAlive
}

// A stream is the body of an answer. It fails if its node falls silent; time in
// which nobody is reading does not count.
type stream struct {
	conn   *conn
	answer *http.Response
	// detach, if set, stops the end of the call's context from aborting conn.
	detach func() bool
	// ended is set once the whole body has been read.
	ended, closed atomic.Bool
}

func (s *stream) Read(p []byte) (int, error) {
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := s.answer.Body.Read(p)
	if errors.Is(err, io.EOF) {
		s.ended.Store(true)
	}
	return n, err
}

func (s *stream) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	c, detached := s.conn, s.detach == nil || s.detach()
	if detached && s.answer != nil && (s.ended.Load() || s.answer.ContentLength == 0) && !s.answer.Close && c.in.Buffered() == 0 {
		c.transport.keep(c)
	} else {
		c.abort(net.ErrClosed)
	}
	return nil
}
