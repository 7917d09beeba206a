package replica

import (
	"errors"
	"fmt"

	"github.com/latchkey-kv/latchkey/election"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// ErrChangeRefused answers a change of roster that is unsafe or impossible.
var ErrChangeRefused = errors.New("the roster was not changed")

// A rosterChange is an operator's request.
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
	if r.change != nil {
		done(fmt.Errorf("%w: the change for node %d is still under way; wait for it", ErrChangeRefused, r.change.ID))
		return
	}
	r.change = &rosterChange{Change: c, done: done, arrived: r.now}
}

func (r *Replica) pursueChange() {
	c, s := r.change, r.session
	switch {
	case c == nil:
	case s != nil && election.Fulfils(s.view.Roster, c.Change), c.Remove && c.ID == r.config.Self.ID && r.elector.Removed():
		r.endChange(nil)
	case s != nil && s.serves && !s.view.Roster.Joint():
		if c.obstacle = r.elector.Vet(c.Change); c.obstacle == nil {
			c.wished = true
			r.elector.Wish(c.Change)
		} else if !c.wished && !errors.Is(c.obstacle, election.ErrAbsent) {
			r.endChange(fmt.Errorf("%w: %w", ErrChangeRefused, c.obstacle))
		}
	}
}

func (r *Replica) expireChange(before cluster.Instant) {
	switch c := r.change; {
	case c == nil || c.arrived > before:
	case c.wished:
		r.endChange(r.unavailable(ErrOutcomeUnknown))
	case c.obstacle != nil:
		r.endChange(fmt.Errorf("%w: %w", ErrChangeRefused, c.obstacle))
	default:
		r.endChange(r.unavailable(ErrNotApplied))
	}
}

func (r *Replica) endChange(err error) {
	done := r.change.done
	r.change = nil
	r.elector.Wish(cluster.Change{})
	done(err)
}
