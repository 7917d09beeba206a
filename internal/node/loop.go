package node

import (
	"runtime"
	"sync"
	"time"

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

// inbox is the loop's queue. Unlike a channel, it is emptied in one step.
type inbox struct {
	mu     sync.Mutex
	room   sync.Cond
	inputs []input
	closed bool
	wake   chan struct{}
}

func (in *inbox) init() { in.room.L, in.wake = &in.mu, make(chan struct{}, 1) }

// post queues inputs, and reports false if the loop has ended.
func (in *inbox) post(inputs ...input) bool {
	in.mu.Lock()
	for len(in.inputs) >= maxInputs && !in.closed {
		in.room.Wait()
	}
	open, first := !in.closed, len(in.inputs) == 0
	if open {
		in.inputs = append(in.inputs, inputs...)
	}
	in.mu.Unlock()
	if first {
		select {
		case in.wake <- struct{}{}:
		default:
		}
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

// run is the event loop. It alone touches the replica, and it waits for nothing
// but its next input.
func (n *Node) run() {
	defer close(n.stopped)
	timer, armedFor := time.NewTimer(0), n.now()
	defer timer.Stop()
	var inputs []input
	for !n.leaving || n.err == nil && !n.replica.Quiet() {
		select {
		case <-n.inbox.wake:
		case <-timer.C:
			armedFor = cluster.Never
		}
		inputs = n.handle(n.inbox.take(inputs, false))
		// Under load, more is about to arrive, and may as well share the same
		// frames and the same fsync.
		if len(inputs) > 1 {
			runtime.Gosched()
			inputs = n.handle(n.inbox.take(inputs, false))
		}
		n.settle()
		if deadline := n.replica.Deadline(); deadline < armedFor {
			armedFor = deadline
			timer.Reset(deadline.Since(n.now()))
		}
	}
	n.handle(n.inbox.take(inputs, true))
	n.replica.Leave() // Again, to answer these last requests.
	close(n.disk.batches)
}

func (n *Node) handle(inputs []input) []input {
	n.replica.Advance(n.now())
	for i := range inputs {
		switch in := &inputs[i]; {
		case in.write != nil:
			n.replica.Submit(in.write)
		case in.read != nil:
			n.replica.Read(in.read)
		case in.call != nil:
			in.call()
		default:
			for _, m := range in.messages {
				n.tap.Received(in.from, m)
				n.replica.Receive(in.from, m)
			}
		}
	}
	return inputs
}

func (n *Node) settle() {
	n.replica.Settle()
	if err := n.replica.Err(); err != nil && n.err == nil {
		n.abort(err)
	}
	n.network.publish(n.replica.Identity())
	n.network.flush()
}

// call runs f on the loop and waits for it. It reports false if the loop has ended.
func (n *Node) call(f func()) bool {
	done := make(chan struct{})
	posted := n.inbox.post(input{call: func() {
		f()
		close(done)
	}})
	if posted {
		<-done
	}
	return posted
}
