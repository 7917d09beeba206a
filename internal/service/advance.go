package service

import (
	"context"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// AdvanceRevision moves the revision past atLeast, compacts etcd's API there, and returns the
// new revision. It never jumps past the restore clock, behind which a restore takes the cluster to be.
func (a Admin) AdvanceRevision(atLeast kv.Revision) (kv.Revision, *Problem) {
	if p := a.s.Sync(); p != nil {
		return 0, p
	}
	if limit := max(a.s.Revision(), kv.Stamp(kv.SlowClock.At(time.Now()), 0)); atLeast > limit {
		return 0, BadRequest.Because("revision %d is past the restore clock, so fencing tokens could repeat after a restore; give at most %d", atLeast, limit)
	}
	return a.write(&command.Advance{AtLeast: atLeast})
}

func (a Admin) write(c command.Command) (kv.Revision, *Problem) {
	o := a.s.Perform(context.Background(), a.caller, &Operation{Command: c})
	return o.Answer.Revision, o.Problem
}
