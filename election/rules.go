package election

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// linkingTime is how long a restarted node gives its followers to link with it again.
const linkingTime = 3 * time.Second

// offeredRules returns the latest rules that this node and all that link with it know.
// A node without data has had no followers, so a new cluster does not wait for any.
func (e *Elector) offeredRules(applied kv.Revision) kv.Rules {
	if applied > 0 && e.now.Since(e.started) < linkingTime {
		return kv.OldRules
	}
	offered := e.Knows
	for p := range e.health.Peers {
		if p.Connected && p.Status != nil {
			offered = min(offered, p.Knows)
		}
	}
	return offered
}

// CommonRules returns the latest rules that every voter offers. A voter that is down
// offers none, since it may come back as it was.
func (e *Elector) CommonRules() kv.Rules {
	c := e.host.Condition()
	common := e.offeredRules(c.Applied)
	for _, v := range slices.Concat(c.View.Roster.Voters, c.View.Roster.Next) {
		if v != e.Self.Voter {
			common = min(common, e.offerOf(v))
		}
	}
	return common
}

func (e *Elector) offerOf(v cluster.Voter) kv.Rules {
	for n := range e.Linked() {
		if n.Voter == v {
			return n.Offers
		}
	}
	return kv.OldRules
}
