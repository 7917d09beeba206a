package node

import (
	"slices"
	"sync"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// maxInputs bounds the loop's queue. Whoever finds it full waits.
const maxInputs = 1 << 16

// An input is one thing for the loop to do. The frequent kinds have fields of
// their own, and so need no closure.
type input struct {
	write    *replica.Write
	read     *replica.Read
	from     cluster.NodeID
	messages []wire.Message
	call     func()
}

// inbox is the loop's queue, and the baton that lets one goroutine at a time
// take a turn of the loop. Unlike a channel, it is emptied in one step.
type inbox struct {
	mu     sync.Mutex
	room   sync.Cond
	inputs []input
	closed bool
	// taken is set while some goroutine has the baton.
	taken bool
	// calm is set if the last turn left little in flight.
	calm bool
	// probing is set if it left a heartbeat under way. Reads that need the next one start no
	// turn, since the answer will, or else the loop's timer.
	probing bool
	// baton passes it to the loop's own goroutine.
	baton chan struct{}
}

// init leaves the baton with the caller.
func (in *inbox) init() { in.room.L, in.baton, in.taken = &in.mu, make(chan struct{}, 1), true }

// add queues inputs, unless the loop has ended. If nobody had the baton, the
// caller now has, unless they can wait.
func (in *inbox) add(inputs ...input) (open, baton, calm bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.inputs) >= maxInputs && !in.closed {
		in.room.Wait()
	}
	if in.closed {
		return false, false, false
	}
	in.inputs = append(in.inputs, inputs...)
	if !in.taken && in.urgent(inputs) {
		baton, in.taken = true, true
	}
	return true, baton, in.calm
}

// urgent reports whether inputs need a turn of their own. So does a full queue, which keeps out the answer.
func (in *inbox) urgent(inputs []input) bool {
	return len(in.inputs) >= maxInputs || slices.ContainsFunc(inputs, func(i input) bool { return !in.probing || i.read == nil || i.read.TrustsClock })
}

// post queues inputs for the loop's goroutine, and reports false if the loop has ended.
func (in *inbox) post(inputs ...input) bool {
	open, baton, _ := in.add(inputs...)
	if baton {
		in.baton <- struct{}{}
	}
	return open
}

// take returns all that is queued, in exchange for a slice that is done with.
func (in *inbox) take(spent []input, last bool) []input {
	clear(spent)
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.inputs
	in.inputs, in.closed = spent[:0], last
	in.room.Broadcast()
	return taken
}

// release puts the baton down, and reports false if a turn is needed at once.
func (in *inbox) release(calm, probing bool) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.calm, in.probing = calm, probing
	in.taken = in.urgent(in.inputs)
	return !in.taken
}
