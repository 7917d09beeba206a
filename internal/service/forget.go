package service

import (
	"context"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
)

// Forgotten is the outcome of Forget.
type Forgotten struct {
	// Oldest is where the history now ends.
	Oldest kv.Revision
	// Confirmed nodes have erased it. The others will when they can.
	Confirmed, Unconfirmed []cluster.NodeID
}

// Forget ends the history at a moment, or at the present if that is nil, and waits while
// the nodes erase it.
func (a Admin) Forget(client context.Context, before *kv.Moment) (f Forgotten, p *Problem) {
	if p := a.s.Sync(); p != nil {
		return f, p
	}
	present := a.s.Revision()
	if f.Oldest = present; before != nil {
		if f.Oldest, p = a.s.revisionOf(*before); p != nil {
			return f, p
		}
	}
	if f.Oldest > present {
		return f, BadRequest.Because("revision %d has not been reached; give one up to %d, or none for the present", f.Oldest, present)
	}
	if _, p := a.write(&command.Erase{Through: f.Oldest}); p != nil {
		return f, p
	}
	ctx, end := a.Lasting(client)
	defer end()
	f.Confirmed, f.Unconfirmed = a.s.node.AwaitErased(ctx, f.Oldest)
	return f, nil
}

// Defragment returns once this node has rebuilt its store's file.
func (a Admin) Defragment(client context.Context) *Problem {
	ctx, end := a.Lasting(client)
	defer end()
	p := ProblemOf(a.s.node.Defragment(ctx))
	a.s.record(audit.Notable, a.caller, "defragment", "", p)
	return p
}
