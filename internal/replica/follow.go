package replica

import (
	"errors"
	"math"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// receiveFollowing handles what passes between a node outside a view and its source.
func (r *Replica) receiveFollowing(from cluster.NodeID, m wire.Message) {
	if push, ok := m.Body.(*wire.History); ok {
		r.onHistory(from, m.Epoch, push)
		return
	}
	if !r.elector.Trusts(from) {
		return
	}
	switch body := m.Body.(type) {
	case *wire.Follow:
		r.feed.OnFollow(from, body)
	case *wire.Took:
		r.feed.OnTook(from, body)
	case *wire.Forward:
		r.onForward(from, body)
	case *wire.Ask:
		r.Read(&Read{Scope: Everything, TrustsClock: !body.Quorum, Done: func(err error) {
			inside{r}.Send(from, &wire.Told{Boot: body.Boot, SentAt: body.SentAt, Applied: r.disk.Applied(), Failed: err != nil})
		}})
	case *wire.Reply:
		if r.relay != nil && r.relay.member == from {
			r.relay.onReply(body)
		}
	case *wire.Told:
		if r.relay != nil && r.relay.member == from {
			r.relay.onTold(body)
		}
	}
}

func (r *Replica) onHistory(from cluster.NodeID, epoch cluster.Epoch, m *wire.History) {
	if !r.learns() || !r.elector.Trusts(from) {
		r.learner.Ignore(from, m, r.now)
	} else if r.learner.OnHistory(from, epoch, m, r.now) {
		r.elector.End(cluster.Cause{Reason: cluster.TooFarBehind, Node: r.config.Self.ID})
	}
}

// onForward makes a follower's write as if it were this node's own. The follower sees
// its own lock waiters through, so an acquire is only one write here.
func (r *Replica) onForward(from cluster.NodeID, m *wire.Forward) {
	write, err := command.UnmarshalWrite(m.Write)
	if err != nil {
		inside{r}.Send(from, &wire.Reply{Errand: m.Errand, Fate: wire.Impossible, Reason: "it cannot read this write; upgrade it"})
		return
	}
	r.submit(&Write{Write: write, Done: func(answer command.Answer, err error) {
		reply := &wire.Reply{Errand: m.Errand}
		switch diskErr := r.disk.Err(); {
		case err == nil:
			reply.Answer = answer.Marshal()
		case errors.Is(err, ErrOutcomeUnknown):
			reply.Fate = wire.Uncertain
		case diskErr != nil && errors.Is(err, diskErr):
			reply.Fate, reply.Reason = wire.Impossible, diskErr.Error()
		default:
			reply.Fate = wire.Declined
		}
		inside{r}.Send(from, reply)
	}})
}

// follow keeps a relay to the member that the node is level with, while it may serve.
func (r *Replica) follow() {
	if r.relay != nil && r.relay.declined {
		r.learner.Doubt()
	}
	member := r.learner.Member(r.now)
	if member != 0 && (r.disk.Err() != nil || !r.welcomeAt(member)) {
		member = 0
	}
	if r.relay != nil && r.relay.member != member {
		r.stopServing()
	}
	if r.relay == nil && member != 0 {
		r.relay = newRelay(inside{r}, member)
		r.host.Following(member)
		// A hold is heard of late here, so each is renewed before its client is told.
		r.startServing(r.relay, math.MaxUint64)
	}
	passedOn := 0
	if r.relay != nil {
		r.relay.settle()
		r.gate.follow(r.learner.FollowedAt())
		passedOn = r.relay.scheduler.Charged()
	}
	r.learner.AllowFor(passedOn)
}

// viewOf returns the view that a peer last told of, or nil.
func (r *Replica) viewOf(id cluster.NodeID) *cluster.View {
	for _, p := range r.elector.Peers() {
		if p.ID == id {
			return p.View
		}
	}
	return nil
}

// welcomeAt reports whether a member's view lets this node serve. A node that is to
// vote serves only while it is on the roster.
func (r *Replica) welcomeAt(member cluster.NodeID) bool {
	if r.config.NeverVotes {
		return true
	}
	v := r.viewOf(member)
	return v != nil && slices.Contains(v.Roster.Voters, r.config.Self.Voter)
}

// Has implements command.Presence. A waiter keeps its turn while its node is a
// member, or follows one. A node that has only just failed is still linked, but
// has not said that it follows.
func (s *session) Has(m cluster.Member) bool {
	if s.view.Has(m) {
		return true
	}
	for n := range s.r.elector.Linked() {
		if n.Member == m && n.Source != 0 || s.view.Has(n.Member) && slices.Contains(n.Feeds, m.Boot) {
			return true
		}
	}
	return false
}
