package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

type clients struct {
	stopping bool
	// busy counts the clients that have not stopped.
	busy int
	// serial numbers idempotency keys and values.
	serial    int
	registers registers
	locks     lockUsers
	sharers   sharers
}

func (w *world) startClients() {
	for range w.registerUsers {
		w.loop(w.useRegisters)
	}
	for range w.lockUsers {
		w.loop(w.useLock)
	}
	for range w.sharers {
		w.loop(w.shareLock)
	}
	if w.extras {
		w.loop(w.useBank)
		w.loop(w.useTTL)
		w.loop(new(watcher).step(w))
	}
	if w.ranges {
		w.loop(w.useRanges)
		w.loop(w.useRanges)
		w.loop(w.readPast)
	}
	if w.shortHistory {
		w.loop(w.fillHistory)
	}
	if w.shortHistory && w.ranges {
		w.loop(w.forget)
		w.loop(w.takeCare)
	}
	if w.operator {
		w.loop(w.changeRoster)
	}
}

func (w *world) stopClients() { w.clients.stopping = true }

// loop is a client that does one job after another. A job calls done when it is.
func (w *world) loop(job func(done func())) {
	w.clients.busy++
	var next func()
	next = func() {
		if w.clients.stopping {
			w.clients.busy--
			return
		}
		// Short pauses make clients collide.
		w.after(pick(w.rand, w.upTo(w.latency), w.upTo(2*w.thinkTime), w.upTo(2*w.thinkTime)), func() { job(next) })
	}
	next()
}

func (w *world) unique() int {
	w.clients.serial++
	return w.clients.serial
}

// someNode returns a running process, or nil. It favours those that serve, or
// clients would spend the whole run waiting.
func (w *world) someNode() (p *process) {
	for range 3 {
		p = pick(w.rand, w.machines...).process
		if p != nil && p.serves() {
			break
		}
	}
	return p
}

// patience returns how long a client waits for an answer.
func (w *world) patience() time.Duration {
	return pick(w.rand, w.spread(2*time.Second), 100*time.Millisecond+w.upTo(time.Second), w.upTo(time.Second), 6*time.Second)
}

var (
	errRefused = fmt.Errorf("%w: connection refused", replica.ErrNotApplied)
	errSilence = fmt.Errorf("%w: no answer", replica.ErrOutcomeUnknown)
)

// attempt sends a write to one node, and hangs up if that takes too long.
func (w *world) attempt(p *process, write command.Write, patience time.Duration, done func(command.Answer, error)) {
	if p == nil {
		w.after(20*time.Millisecond, func() { done(command.Answer{}, errRefused) })
		return
	}
	over, calls, id := false, 0, write.ID
	if !write.Keyed() {
		w.attempts++
		binary.BigEndian.PutUint64(id[:], w.attempts)
	}
	if _, again := w.awaited[id]; !again {
		w.awaited[id] = w.oracle.revision()
	}
	finish := func(answer command.Answer, err error) {
		if !over {
			over = true
			if err == nil || !write.Keyed() {
				delete(w.awaited, id)
			}
			done(answer, err)
		}
	}
	request := &replica.Write{Write: write, Done: func(answer command.Answer, err error) {
		calls++
		if calls > 1 {
			w.failf("n%d answers one request twice", p.id)
		}
		p.unanswered--
		delay := w.upTo(w.latency)
		if err != nil {
			delay += 10 * time.Millisecond
			w.paths[map[bool]Path{true: pathNotApplied, false: pathUnknown}[errors.Is(err, replica.ErrNotApplied)]]++
		}
		w.after(delay, func() { finish(answer, err) })
	}}
	p.unanswered++
	p.input(func() { p.replica.Submit(request) })
	w.after(patience, func() {
		if !over {
			p.input(func() { p.replica.Cancel(request) })
			finish(command.Answer{}, errSilence)
		}
	})
}

// withKey gives a write one id under the new rules, and another under the old.
func withKey(write command.Write, key string) command.Write {
	return write.WithKey(key).WithOldKey("old " + key)
}

// write repeats a write under one idempotency key until it is decided.
func (w *world) write(write command.Write, done func(command.Answer)) {
	write = withKey(write, fmt.Sprint(w.unique()))
	var try func()
	try = func() {
		w.attempt(w.someNode(), write, w.patience(), func(answer command.Answer, err error) {
			if err != nil {
				try()
				return
			}
			done(answer)
		})
	}
	try()
}

// read shows look a node's store, as a handler would, and reports whether it could.
func (w *world) read(scope replica.Scope, look func(kv.Content), done func(ok bool)) {
	p, lease, over := w.someNode(), !w.oneIn(3), false
	if p == nil {
		w.after(20*time.Millisecond, func() { done(false) })
		return
	}
	finish := func(err error) {
		w.after(w.upTo(w.latency), func() {
			if over {
				return
			}
			ok := err == nil && p.alive()
			over = true
			if ok {
				_, err := p.store.Read(look)
				w.must(err)
			}
			done(ok)
		})
	}
	w.after(w.patience(), func() { finish(errSilence) })
	p.unanswered++
	answer := func(err error) {
		p.unanswered--
		finish(err)
	}
	p.input(func() {
		if gate := p.replica.Gate(); lease && gate.Open(p.clock(), scope) || gate.Alone(scope) {
			answer(nil)
			return
		}
		p.replica.Read(&replica.Read{Scope: scope, TrustsClock: lease, Done: answer})
	})
}

func put(key, value string) *command.Single {
	return &command.Single{Op: command.Op{Kind: command.Put, Key: key, Value: []byte(value)}}
}
