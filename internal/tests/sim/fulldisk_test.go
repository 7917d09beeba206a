package sim

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// The member with the full disk stays in the view, since the one that flushes could not
// join the next. The other two still store writes, so TTLs run.
func TestALockCanBeRenewedBesideAFullDiskAndALongFlush(t *testing.T) {
	playWithFollowers(t, 3, 1, "central", func(s script) {
		full := s.expectFollowing(4, time.Second).id
		flushing, sound := full%3+1, (full+1)%3+1
		s.n(flushing).disk.flushTime = time.Minute
		s.do(sound, increment("n"))
		s.runFor(7 * time.Second)
		held := s.do(full, command.Write{Command: &command.Acquire{Name: "l", TTL: 2 * time.Second}})
		s.n(full).disk.full = true
		s.do(sound, increment("n"))
		s.runFor(200 * ms)

		renew := command.Write{Command: &command.Renew{Name: "l", Token: held.Holder.Token}}
		direct, passedOn := s.send(full, renew), s.send(4, renew)
		s.expect("both answers", 500*ms, func() bool { return direct.came && passedOn.came })
		if !errors.Is(direct.err, replica.ErrNotApplied) || errors.Is(direct.err, syscall.ENOSPC) {
			s.failf("the member with the full disk answers %v, and does not send its client to another", direct.err)
		}
		if passedOn.err != nil {
			s.failf("its follower answers %v", passedOn.err)
		}
	})
}
