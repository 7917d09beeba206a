package node

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/replica"
)

func TestOnlyAReadThatNeedsTheNextHeartbeatWaitsForAnotherInput(t *testing.T) {
	quorum, lease := input{read: new(replica.Read)}, input{read: &replica.Read{TrustsClock: true}}
	for name, c := range map[string]struct {
		input          input
		probing, wakes bool
	}{
		"a read, with a heartbeat under way": {quorum, true, false},
		"a read, with none":                  {quorum, false, true},
		"a lease read":                       {lease, true, true},
		"a write":                            {input{write: new(replica.Write)}, true, true},
	} {
		var in inbox
		in.init()
		in.release(true, c.probing)
		if _, baton, _ := in.add(c.input); baton != c.wakes {
			t.Errorf("%s: it starts a turn: %t", name, baton)
		}
		if idle := in.release(true, false); idle {
			t.Errorf("%s: it stays queued although no answer is to come", name)
		}
	}
}
