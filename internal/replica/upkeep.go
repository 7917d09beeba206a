package replica

import (
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// upkeep tracks the writes that a node makes on its own account.
type upkeep struct {
	// Each kind of timer has its own round, so that no lock waits for keys.
	expiries   [kv.TimerKinds]expiries
	forgetting bool
	// chores are repeated until they succeed.
	chores []command.Command
}

func (r *Replica) keepHouse(s *session) {
	if !s.serves || r.diskError() != nil {
		return
	}
	r.expire(s)
	if s.coordinates() && !r.upkeep.forgetting {
		if through := r.store.StaleReceipts(); through != 0 {
			r.upkeep.forgetting = true
			r.runChore(&command.Forget{Through: through}, func(error) { r.upkeep.forgetting = false })
		}
	}
	chores := r.upkeep.chores
	r.upkeep.chores = nil
	for _, chore := range chores {
		r.runChore(chore, func(err error) {
			if err != nil {
				r.upkeep.chores = append(r.upkeep.chores, chore)
			}
		})
	}
}

func (r *Replica) runChore(c command.Command, done func(error)) {
	r.submit(&Write{Write: command.Write{Command: c}, Done: func(_ command.Answer, err error) { done(err) }})
}

func (s *session) coordinates() bool { return s.rank == len(s.view.Members)-1 }
