package node

import (
	"runtime"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// The event loop alone touches the replica. It goes in turns, which wait for
// nothing: take all the inputs, settle the replica, write each link once.
type loop struct {
	inputs []input
	// timer brings a turn about at armedFor.
	timer    *time.Timer
	armedFor cluster.Instant
}

// run is the loop's own goroutine. It starts with the baton.
func (n *Node) run() {
	defer close(n.stopped)
	n.loop.armedFor = cluster.Never
	n.loop.timer = time.AfterFunc(time.Hour, func() {
		n.deliver(input{call: func() { n.loop.armedFor = cluster.Never }})
	})
	defer n.loop.timer.Stop()
	for n.turn(); !n.finished(); n.turn() {
		if n.inbox.release(n.calm(), n.replica.Probing()) {
			<-n.inbox.baton
		}
	}
	n.handle(n.inbox.take(n.loop.inputs, true))
	n.replica.Leave() // Again, to answer these last requests.
	close(n.disk.batches)
}

// deliver is post for the node's own goroutines. If the node is calm, there is
// nothing to batch with, and the caller takes the turn itself: waking another
// thread would cost more than the turn does.
func (n *Node) deliver(in input) {
	_, baton, calm := n.inbox.add(in)
	if baton && calm {
		n.turn()
		baton = n.leaving || !n.inbox.release(n.calm(), n.replica.Probing())
	}
	if baton {
		n.inbox.baton <- struct{}{}
	}
}

func (n *Node) finished() bool { return n.leaving && (n.err != nil || n.replica.Quiet()) }

func (n *Node) calm() bool { return !n.leaving && n.replica.InFlight() <= 1 }

func (n *Node) turn() {
	l := &n.loop
	l.inputs = n.handle(n.inbox.take(l.inputs, false))
	// Under load, more is about to arrive, and may as well share the same frames
	// and the same fsync.
	if len(l.inputs) > 1 && !n.calm() {
		runtime.Gosched()
		l.inputs = n.handle(n.inbox.take(l.inputs, false))
	}
	n.settle()
	if deadline := n.replica.Deadline(); deadline < l.armedFor {
		l.armedFor = deadline
		l.timer.Reset(deadline.Since(n.now()))
	}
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
