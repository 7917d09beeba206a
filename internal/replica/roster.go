package replica

import (
	"errors"
	"fmt"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// ErrChangeRefused answers a change of roster that is unsafe or impossible.
var ErrChangeRefused = errors.New("the roster was not changed")

// A rosterChange is an operator's request, if done is set. One is under way at a time.
type rosterChange struct {
	cluster.Change
	done    func(error)
	arrived cluster.Instant
	// wished is set once other nodes may have heard of it.
	wished bool
	// obstacle is what last stood in its way.
	obstacle error
}

// ChangeRoster starts a change. It calls done once, on the replica's goroutine,
// with an error that wraps ErrChangeRefused, ErrNotApplied or ErrOutcomeUnknown.
func (r *Replica) ChangeRoster(c cluster.Change, done func(error)) {
	if r.change.done != nil {
		done(fmt.Errorf("%w: the change for node %d is still under way; wait for it", ErrChangeRefused, r.change.ID))
		return
	}
	r.change = rosterChange{Change: c, done: done, arrived: r.now}
}

func (c *rosterChange) pursue(r *Replica) {
	switch s := r.session; {
	case c.done == nil:
	case s != nil && election.Fulfils(s.view.Roster, c.Change), c.Remove && c.ID == r.config.Self.ID && r.elector.Removed():
		c.end(r, nil)
	case r.relay != nil && !c.wished:
		c.end(r, fmt.Errorf("%w: this node only follows; ask a member, such as node %d", ErrNotApplied, r.relay.member))
	case r.serving() && !s.view.Roster.Joint():
		c.obstacle = r.elector.Vet(c.Change)
		if c.obstacle == nil {
			c.wished = true
			r.elector.Wish(c.Change)
		} else if !c.wished && !errors.Is(c.obstacle, election.ErrAbsent) {
			c.end(r, fmt.Errorf("%w: %w", ErrChangeRefused, c.obstacle))
		}
	}
}

func (c *rosterChange) expire(r *Replica, before cluster.Instant) {
	switch {
	case c.done == nil || c.arrived > before:
	case c.wished:
		c.end(r, r.unavailable(ErrOutcomeUnknown))
	case c.obstacle != nil:
		c.end(r, fmt.Errorf("%w: %w", ErrChangeRefused, c.obstacle))
	default:
		c.end(r, r.unavailable(ErrNotApplied))
	}
}

func (c *rosterChange) end(r *Replica, err error) {
	done := c.done
	*c = rosterChange{}
	r.elector.Wish(cluster.Change{})
	done(err)
}
