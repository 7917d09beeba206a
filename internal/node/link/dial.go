package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// redialEvery is the least time between the starts of two dials.
	redialEvery = 200 * time.Millisecond
	// recheckEvery replaces it for a peer that has dialled this node. The link
	// works then, but a wrong peer.advertise should still come to light.
	recheckEvery = 2 * time.Second
	// connectTimeout bounds the round trip to a peer.
	connectTimeout = 1200 * time.Millisecond
	// patience is how long dials may fail before that is a problem. It covers
	// a peer that is starting or stopping.
	patience = time.Second
)

// A target is a run that gossip has found. Each run is dialled, even under an
// id that is linked: that is how restarts and duplicates are noticed.
type target struct {
	member cluster.Member
	addr   string
	life   context.Context
	end    context.CancelFunc
	wake   chan struct{}

	// The rest belongs to the goroutine that pursues the target.

	answered     cluster.Member // Who was at addr when it was last dialled.
	lost         uint64         // The serial of the last link that ended.
	failingSince time.Time
}

// Discover dials a peer at once, and again whenever there is no link to it. It
// does not block.
func (m *Mesh) Discover(peer cluster.Member, addr string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if peer == m.config.Self || m.life.Err() != nil {
		return
	}
	if known := m.targets[peer]; known != nil {
		if known.addr == addr {
			select {
			case known.wake <- struct{}{}:
			default:
			}
			return
		}
		known.end()
	}
	t := &target{member: peer, addr: addr, wake: make(chan struct{}, 1)}
	t.life, t.end = context.WithCancel(m.life)
	m.targets[peer] = t
	if m.running {
		m.tasks.Go(func() { m.pursue(t) })
	}
}

// Forget stops dialling a run. A link to it stays up, since gossip can be wrong.
func (m *Mesh) Forget(peer cluster.Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.targets[peer]; t != nil {
		t.end()
		delete(m.targets, peer)
	}
}

func (m *Mesh) discovered(peer cluster.Member) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.targets[peer] != nil
}

func (m *Mesh) pursue(t *target) {
	defer m.trouble.Clear(t.subject())
	for t.life.Err() == nil {
		began := time.Now()
		if c := m.linkTo(t.member.ID); c == nil || c.Peer() != t.answered {
			m.review(t, m.dialLink(t))
		}
		if t.answered == m.config.Self {
			return // The target is an earlier run of this node.
		}
		if c := m.linkTo(t.member.ID); c != nil {
			m.awaitEnd(t, c)
		}
		select {
		case <-time.After(redialEvery - time.Since(began)):
		case <-t.wake:
		case <-t.life.Done():
		}
	}
}

// awaitEnd waits while c makes dialling t needless.
func (m *Mesh) awaitEnd(t *target, c *Conn) {
	var recheck <-chan time.Time
	if c.Peer() != t.answered {
		if c.Peer() != t.member {
			return // Which of the two runs is alive remains to be seen.
		}
		recheck = time.After(recheckEvery)
	}
	select {
	case <-c.done:
		t.lost = c.session.request.Serial
	case <-recheck:
	case <-t.life.Done():
	}
}

func (m *Mesh) dialLink(t *target) error {
	t.answered = cluster.Member{}
	// A serial is never zero, which stands for none.
	s, err := m.dial(t.life, t.addr, request{To: t.member.ID, Serial: rand.Uint64() | 1, Lost: t.lost})
	if err != nil {
		return err
	}
	t.answered = s.peer.Member
	return m.admit(m.life, s)
}

// review keeps the list of problems in step with the outcome of a dial.
func (m *Mesh) review(t *target, err error) {
	if t.life.Err() != nil {
		return
	}
	id := t.member.ID
	_, lasting := errors.AsType[refusal](err)
	// That a run is gone is no news once another has taken its place.
	c := m.linkTo(id)
	succeeded := id == m.config.Self.ID || c != nil && c.Peer() != t.member
	switch {
	case lasting && succeeded && t.answered == cluster.Member{}:
		m.Forget(t.member) // Its address has passed to a stranger.
	case lasting:
		m.trouble.Report(t.subject(), fmt.Sprintf("no link with node %d at %s: %v", id, t.addr, err))
	case err == nil || succeeded:
		t.failingSince = time.Time{}
		m.trouble.Clear(t.subject())
	case t.failingSince.IsZero():
		t.failingSince = time.Now()
	case time.Since(t.failingSince) >= patience:
		m.trouble.Report(t.subject(), fmt.Sprintf(
			"cannot reach node %d at %s: %v; check that it is running and that its peer.advertise is right", id, t.addr, err))
	}
}

func (t *target) subject() string { return fmt.Sprint(t.member, t.addr) }

// dial opens a session with the node req.To.
func (m *Mesh) dial(ctx context.Context, addr string, req request) (*session, error) {
	tcp, err := m.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	s, err := m.handshake(ctx, tcp, &req)
	if err == nil && s.peer.ID != req.To {
		s.close()
		return nil, fmt.Errorf("node %d answers there", s.peer.ID)
	}
	return s, err
}

// connect tries the last known addresses of a name in turn, without waiting for DNS.
// It starts another attempt beside one that is slow, since that beats waiting a
// second for TCP to repeat a lost SYN, and a far peer still gets its time.
func (m *Mesh) connect(ctx context.Context, addr string) (*net.TCPConn, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	ips, err := m.config.Names.Lookup(ctx, host)
	if len(ips) == 0 {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	type attempt struct {
		ip   int
		conn net.Conn
		err  error
	}
	ended, failed := make(chan attempt), make(map[int]bool)
	for started := 0; len(failed) < len(ips); started++ {
		ip := started % len(ips)
		go func() {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ips[ip].String(), port))
			select {
			case ended <- attempt{ip, conn, err}:
			case <-ctx.Done():
				if err == nil {
					_ = conn.Close()
				}
			}
		}()
		select {
		case a := <-ended:
			if a.err == nil {
				return a.conn.(*net.TCPConn), nil
			}
			failed[a.ip], err = true, a.err
		case <-time.After(redialEvery):
		case <-ctx.Done():
			return nil, cmp.Or(err, fmt.Errorf("no answer in %v: %w", connectTimeout, ctx.Err()))
		}
	}
	return nil, err
}

// peerAddr returns the best guess at the peer's listener that s alone allows.
func (s *session) peerAddr() string {
	host, port, _ := net.SplitHostPort(s.peer.Listen)
	if ip := net.ParseIP(host); ip == nil || ip.IsUnspecified() {
		host, _, _ = net.SplitHostPort(s.tcp.RemoteAddr().String())
	}
	return net.JoinHostPort(host, port)
}
