package link

import (
	"cmp"
	"context"
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// A verdict is one end's answer to a connection.
type verdict uint8

const (
	accepted verdict = iota
	// declined has no consequences: the nodes are linked already, or it is too
	// early to tell, and the dialler may try again.
	declined
	// duplicate says that a running node has a better right to the other end's id.
	duplicate
	// copied is duplicate, where both run on copies of one data directory.
	copied
	// crowded says that cluster.MaxFollowers other nodes follow already.
	crowded
)

func (v *verdict) code(c *codec.Coder) { codec.Uint(c, v) }

// outranks reports whether a has a better right than b to the id that both use.
// This node's roster counts first, then their own, and then who started first.
// Rosters cannot tell two copies of one directory apart.
func outranks(a, b *hello, roster cluster.Roster) bool {
	if has := roster.Has(a.Voter); has != roster.Has(b.Voter) {
		return has
	}
	if a.Rostered != b.Rostered && a.Voter != b.Voter {
		return a.Rostered
	}
	return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.Dir, b.Dir), cmp.Compare(a.Boot, b.Boot)) < 0
}

// verdictOn returns the verdict on a run that a living rival outranks.
func verdictOn(loser, rival cluster.Member) verdict {
	if loser.Voter == rival.Voter {
		return copied
	}
	return duplicate
}

// admit makes a link of s, or closes it. The end with the higher id gives its
// verdict first, and the other has the last word. Since that end alone chooses
// between simultaneous dials, the loser never comes up on either.
func (m *Mesh) admit(ctx context.Context, s *session) (err error) {
	linked := false
	defer func() {
		if !linked {
			s.close()
		}
	}()
	defer context.AfterFunc(ctx, s.close)()
	if s.peer.ID == s.self.ID {
		return m.meetNamesake(s)
	}
	if c := m.linkTo(s.peer.ID); c != nil && c.session.request.Serial == s.request.Lost {
		c.abort(errClosedByPeer)
	}

	decides := s.self.ID < s.peer.ID
	if decides {
		if ok, err := m.hearVerdict(s); !ok {
			return err
		}
	}
	ours := m.judge(s)
	if ours != accepted || !decides {
		if err := writeFrame(s.w, kindVerdict, encode(ours.code)); err != nil {
			return err
		}
	}
	switch ours {
	case declined:
		return nil
	case duplicate, copied:
		return errDuplicate(s.peer.ID)
	case crowded:
		return refuse("node %d is a follower too many; a cluster takes %d", s.peer.ID, cluster.MaxFollowers)
	case accepted:
	}
	if !decides {
		if ok, err := m.hearVerdict(s); !ok {
			return err
		}
	}
	linked, err = m.install(s, decides)
	return err
}

// judge weighs the peer against any other run that is linked under its id.
func (m *Mesh) judge(s *session) verdict {
	m.mu.Lock()
	full := m.fullFor(&s.peer)
	m.mu.Unlock()
	if full {
		return crowded
	}
	rival := m.linkTo(s.peer.ID)
	if rival == nil || rival.Peer() == s.peer.Member {
		return accepted
	}
	if _, roster := m.config.Identity(); outranks(&s.peer, &rival.session.peer, roster) {
		return accepted
	}
	// The rival may be the peer's dead predecessor, whose link is half open.
	switch {
	case rival.answersPing():
		return verdictOn(s.peer.Member, rival.Peer())
	case rival.Peer().Voter == s.peer.Voter:
		rival.abort(errReplaced) // A restart need not wait for the old link to time out.
		return accepted
	case rival.live():
		return declined
	default:
		return accepted
	}
}

// hearVerdict reports whether the peer accepts the connection.
func (m *Mesh) hearVerdict(s *session) (bool, error) {
	var theirs verdict
	if err := s.read(kindVerdict, theirs.code); err != nil {
		return false, err
	}
	if theirs == duplicate || theirs == copied {
		return false, m.yieldID(theirs, fmt.Sprintf("node %d is linked to another node with that id", s.peer.ID))
	}
	if theirs == crowded {
		return false, refuse("it has the %d followers that a cluster takes; stop one of them", cluster.MaxFollowers)
	}
	return theirs == accepted, nil
}

// fullFor reports whether a peer would be one follower too many. The caller holds mu.
func (m *Mesh) fullFor(peer *hello) bool {
	others := 0
	for id, c := range m.links {
		if id != peer.ID && c.live() && c.session.peer.NeverVotes {
			others++
		}
	}
	return peer.NeverVotes && others >= cluster.MaxFollowers
}

// meetNamesake settles a connection between two runs with one id. Both ends
// rank the same two hellos, so exactly one yields.
func (m *Mesh) meetNamesake(s *session) error {
	switch {
	case s.peer.Member == s.self.Member:
		return nil // An earlier run had this address.
	case outranks(&s.self, &s.peer, cluster.Roster{}):
		return errDuplicate(s.peer.ID)
	default:
		return m.yieldID(verdictOn(s.self.Member, s.peer.Member), fmt.Sprintf("the node at %s has it too", s.peerAddr()))
	}
}

// yieldID stops this node for using another's id. A duplicate goes on if its
// roster says that the id is its own, since the accuser's roster may be the one
// that is out of date. A copy has no such excuse: its roster is copied too.
func (m *Mesh) yieldID(v verdict, evidence string) error {
	cure := "give each node its own node.id and node.data_dir"
	if v == copied {
		cure = "one node.data_dir is a copy of the other, and this node started later; never start a node from a copy"
	}
	err := refuse("duplicate node.id %d: %s; %s", m.config.Self.ID, evidence, cure)
	if _, roster := m.config.Identity(); v == copied || !roster.Has(m.config.Self.Voter) {
		m.fatal.Do(func() { m.config.Handler.Fatal(err) })
	}
	return err
}

func errDuplicate(id cluster.NodeID) error {
	return refuse("it is a second node with node.id %d; give each node its own node.id and node.data_dir", id)
}

// install makes s the link to its peer, unless another connection has won since
// s was judged. The end that decides sends its verdict from here.
func (m *Mesh) install(s *session, decides bool) (bool, error) {
	c, err := newConn(s, &m.config)
	if err != nil {
		return false, err
	}
	_, roster := m.config.Identity()
	m.mu.Lock()
	defer m.mu.Unlock()
	previous, outcome := m.links[s.peer.ID], accepted
	switch {
	case m.life.Err() != nil, m.fullFor(&s.peer):
		outcome = declined
	case previous == nil || !previous.live():
	case previous.Peer() == c.Peer() && decides:
		outcome = declined
	case previous.Peer() == c.Peer(), outranks(&s.peer, &previous.session.peer, roster):
		previous.abort(errReplaced)
	default:
		outcome = declined
	}
	if decides {
		c.send(kindVerdict, encode(outcome.code))
	}
	if outcome != accepted {
		return false, nil
	}
	m.links[s.peer.ID] = c
	m.tasks.Go(func() {
		c.run(previous)
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.links[s.peer.ID] == c {
			delete(m.links, s.peer.ID)
		}
	})
	return true, nil
}
