package service

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// Ready reports whether the node takes requests. Anybody may ask.
func (s *Service) Ready() bool { return s.node.Ready() && s.life.Err() == nil }

// Closing reports whether the node has begun to shut down.
func (s *Service) Closing() bool { return s.life.Err() != nil }

// Revision returns that of the last update which this node has applied. It never waits.
func (s *Service) Revision() kv.Revision { return s.node.Store().Revision() }

// Sync waits until Revision is that of every write which has been answered, or a later one.
func (s *Service) Sync() *Problem { return s.sync(node.Quorum) }

// Cluster returns the cluster that the node belongs to, or zero. Anybody may ask.
func (s *Service) Cluster() cluster.ID { return s.node.Cluster() }

// Status returns what the node knows of itself and of its cluster. It withholds the
// digest from a limited token, which could else test guesses at another's values.
func (s *Service) Status(caller auth.Caller) (status node.Status, hasDigest bool) {
	status = s.node.Status()
	if !caller.Unlimited() {
		status.Usage.Digest = 0
	}
	return status, caller.Unlimited()
}

// An Admin has the operations that see or concern the whole cluster.
type Admin struct {
	s      *Service
	caller auth.Caller
}

// Admin is the only way to an Admin. It refuses a token that has any limit, and
// logs that under the name that the front end has for the request.
func (s *Service) Admin(caller auth.Caller, request string) (Admin, *Problem) {
	if p := s.Confirm(caller); p != nil {
		return Admin{}, p
	}
	if caller = s.tokens.Current(caller); !caller.Unlimited() {
		p := Forbidden.Because("this token has a prefix or is read-only; use one without limits")
		s.record(audit.Notable, caller, request, "", p)
		return Admin{}, p
	}
	return Admin{s, caller}, nil
}

// Lasting is that of the Service, for a request that needs no majority.
func (a Admin) Lasting(client context.Context) (context.Context, context.CancelFunc) {
	return a.s.Lasting(client, a.caller, false)
}

// ChangeRoster adds a node or removes one, and returns the new roster.
func (a Admin) ChangeRoster(change cluster.Change) (_ []cluster.NodeID, p *Problem) {
	action := "member_add"
	if change.Remove {
		action = "member_remove"
	}
	defer func() { a.s.record(audit.Notable, a.caller, action, strconv.Itoa(int(change.ID)), p) }()
	n := a.s.node
	if change.Remove {
		if p := a.s.sync(node.Quorum); p != nil {
			return nil, p
		}
		roster := n.Status().View.Roster
		if _, listed := roster.Holder(change.ID); !listed {
			return nil, NotFound.Because("node %d is not on the roster, which is %v", change.ID, roster.IDs())
		}
	}
	if err := n.ChangeRoster(change); err != nil {
		return nil, ProblemOf(err)
	}
	// A node that removes itself is not in the view that has the new roster.
	return slices.DeleteFunc(n.Status().View.Roster.IDs(), func(id cluster.NodeID) bool { return change.Remove && id == change.ID }), nil
}

// A Digest sums up this node's data as of just after one revision.
type Digest struct {
	Sum kv.Digest
	// Of is that revision, and Present is the store's.
	Of, Present kv.Revision
}

// Digest returns the digest of the present data.
func (a Admin) Digest() (Digest, *Problem) {
	p := a.s.sync(node.Quorum)
	now := a.s.node.Store().Usage()
	return Digest{now.Digest, now.Revision, now.Revision}, p
}

// DigestAt needs no view, so a node that is catching up can be compared too.
func (a Admin) DigestAt(ctx context.Context, r kv.Revision) (Digest, *Problem) {
	if p := a.s.awaitRevision(ctx, r); p != nil {
		return Digest{}, p
	}
	now := a.s.node.Store().Usage()
	if r == now.Revision {
		return Digest{now.Digest, r, r}, nil
	}
	next, _, err := a.s.node.Store().History(max(r, 1)-1, 1)
	if err != nil {
		return Digest{}, ProblemOf(err)
	}
	if len(next) == 0 || next[0].Update.Revision != r {
		return Digest{}, NotFound.Because("no update has revision %d; take a revision from another node's digest", r)
	}
	return Digest{next[0].Digest, r, now.Revision}, nil
}

func (s *Service) awaitRevision(ctx context.Context, r kv.Revision) *Problem {
	ctx, cancel := context.WithTimeout(ctx, replica.RequestTimeout)
	defer cancel()
	for poll := time.Tick(10 * time.Millisecond); s.node.Store().Revision() < r; {
		select {
		case <-poll:
		case <-s.life.Done():
			return ProblemOf(context.Cause(s.life))
		case <-ctx.Done():
			return NotApplied.Because("this node is at revision %d, and did not reach %d in %v; see its status",
				s.node.Store().Revision(), r, replica.RequestTimeout)
		}
	}
	return nil
}
