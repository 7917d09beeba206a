package lockmgr_test

import (
	"fmt"
	"log"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// Two members ask for the same stripe at the same Lamport time. The lower rank
// wins, and replies to its rival only when it is done.
func Example() {
	var (
		members [2]lockmgr.Strategy
		clocks  [2]clock.Lamport
		effects [2]lockmgr.Effects
	)
	for r := range members {
		var err error
		members[r], err = lockmgr.New("ricart-agrawala", lockmgr.Group{Self: lockmgr.Rank(r), Size: 2, Clock: &clocks[r]})
		if err != nil {
			log.Fatal(err)
		}
		members[r].Acquire(7, &effects[r])
	}

	for range 3 {
		for r := range lockmgr.Rank(2) {
			todo := effects[r]
			effects[r] = lockmgr.Effects{}
			for _, send := range todo.Sends {
				fmt.Println(r, "sends a", send.Message.Kind, "to", send.To)
				clocks[send.To].Witness(clocks[r].Now())
				members[send.To].Receive(r, send.Message, &effects[send.To])
			}
			for _, stripe := range todo.Grants {
				fmt.Println(r, "holds stripe", stripe)
				members[r].Release(stripe, &effects[r])
			}
		}
	}
	// Output:
	// 0 sends a request to 1
	// 1 sends a request to 0
	// 1 sends a reply to 0
	// 0 holds stripe 7
	// 0 sends a reply to 1
	// 1 holds stripe 7
}
