package waiters

import (
	"slices"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// strays holds the writes that a follower passed on for waiters that have since given up.
// A copy may lie in a frozen member's socket, and be applied after the waiter's abandon.
// So each is watched for, until members would refuse it as outdated.
type strays struct {
	chore func(command.Command)
	list  []stray
	// ids spares most updates a look at the list.
	ids map[kv.RequestID]bool
}

type stray struct {
	command.Write
	abandon command.Command
}

func (ss *strays) add(s stray) {
	ss.list = append(ss.list, s)
	ss.watch(s)
}

func (ss *strays) watch(s stray) { ss.ids[s.ID], ss.ids[s.OldID] = true, true }

// applied abandons anew what u may have come of, and forgets what it outdates.
func (ss *strays) applied(u *kv.Update) {
	if u.Forget == 0 && !ss.ids[u.Receipt.ID] {
		return
	}
	ss.list = slices.DeleteFunc(ss.list, func(s stray) bool {
		met := s.IDUnder(u.Rules) == u.Receipt.ID
		if met {
			ss.chore(s.abandon)
		}
		return met || s.Outdated(u.Forget)
	})
	clear(ss.ids)
	for _, s := range ss.list {
		ss.watch(s)
	}
}

func (ss *strays) abandonAll() {
	for _, s := range ss.list {
		ss.chore(s.abandon)
	}
}
