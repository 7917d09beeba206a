package sim

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/trace"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

// silenceTimeout is how long a connection outlives the last word from its peer.
const silenceTimeout = 3 * time.Second

// packetOverheadBytes is what the headers of Ethernet, IP and TCP add to a frame.
const packetOverheadBytes = 66

// A route is one direction between two machines.
type route struct {
	// cut holds frames back, as TCP does, until it heals or the connection ends.
	cut    bool
	slowBy time.Duration
	limit  bandwidth
	// dialling is set while a dial is on the agenda. The lower id keeps it.
	dialling bool
}

func (m *machine) routeTo(other *machine) *route { return &m.routes[other.id-1] }

// A linkEnd is a process's side of its connection to one machine. The socket
// knows of a new connection before the loop does.
type linkEnd struct {
	arriving *connection
	// leaving is the pipe that the loop sends on, and frame what it has for it.
	leaving *pipe
	frame   []wire.Message
}

type connection struct {
	id     trace.LinkID
	pipes  [2]pipe
	closed bool
}

// A pipe carries one direction of a connection. It delivers a prefix of what it
// is given.
type pipe struct {
	conn     *connection
	from, to *process
	frames   []frame
	// busyUntil is when the last frame will have left.
	busyUntil time.Duration
	// moving is set while the first frame's arrival is on the agenda.
	moving     bool
	arriveFunc func()
}

type frame struct {
	due      time.Duration
	messages []wire.Message
}

func (w *world) connectable(a, b *machine) bool {
	return a.process != nil && b.process != nil && !a.process.paused && !b.process.paused && !a.routeTo(b).cut && !b.routeTo(a).cut
}

// redial connects two machines soon, if they can be and are not.
func (w *world) redial(a, b *machine) {
	if a.id > b.id {
		a, b = b, a
	}
	if r := a.routeTo(b); a != b && !r.dialling {
		r.dialling = true
		w.after(w.latency+w.spread(250*time.Millisecond), func() {
			r.dialling = false
			if w.connectable(a, b) {
				w.connect(a.process, b.process)
			}
		})
	}
}

func (w *world) connect(a, b *process) {
	if c := a.ends[b.id-1].arriving; c != nil && !c.closed {
		return
	}
	w.lastLink++
	c := &connection{id: w.lastLink, pipes: [2]pipe{{from: a, to: b}, {from: b, to: a}}}
	for i := range c.pipes {
		out := &c.pipes[i]
		out.conn, out.arriveFunc = c, out.arrive
		p, end := out.from, &out.from.ends[out.to.id-1]
		p.hangUp(out.to.id, end.arriving)
		end.arriving = c
		p.input(func() {
			end.leaving, end.frame = out, nil
			p.tap.Up(out.to.id, c.id)
			p.replica.Connect(out.to.self)
		})
	}
}

// hangUp has p notice that a connection is over, unless it has already.
func (p *process) hangUp(peer cluster.NodeID, c *connection) {
	end := &p.ends[peer-1]
	if c == nil || end.arriving != c {
		return
	}
	end.arriving = nil
	p.input(func() {
		end.leaving, end.frame = nil, nil
		p.tap.Down(peer)
		p.replica.Disconnect(peer)
	})
}

// An ending is how a connection ends.
type ending uint8

const (
	// orderly delivers what has been sent, and reset only some of it.
	orderly ending = iota
	reset
	// silent leaves the ends to find out by a timeout.
	silent
)

func (c *connection) close(how ending) {
	if c.closed {
		return
	}
	c.closed = true
	w := c.pipes[0].from.w
	for i := range c.pipes {
		in := &c.pipes[i]
		if how != orderly {
			in.frames = in.frames[:w.rand.IntN(len(in.frames)+1)]
		}
		notice := w.latency + w.upTo(w.latency)
		if r := in.from.routeTo(in.to.machine); how == silent || r.cut {
			notice = silenceTimeout
		}
		w.after(notice, func() { in.to.hangUp(in.from.id, c) })
	}
	w.redial(c.pipes[0].from.machine, c.pipes[0].to.machine)
}

// timeOut ends the connection between two machines if it stays as stuck as it is.
func (w *world) timeOut(a, b *machine) {
	if a.process == nil || a.process.ends[b.id-1].arriving == nil {
		return
	}
	c := a.process.ends[b.id-1].arriving
	w.after(silenceTimeout, func() {
		if !w.connectable(a, b) {
			c.close(reset)
		}
	})
}

func (w *world) cut(from, to *machine) {
	if from != to {
		from.routeTo(to).cut = true
		w.timeOut(from, to)
	}
}

func (w *world) mend(from, to *machine) {
	r := from.routeTo(to)
	r.cut, r.slowBy, r.limit = false, 0, 0
	if to.process != nil {
		if c := to.process.ends[from.id-1].arriving; c != nil {
			c.pipes[0].move()
			c.pipes[1].move()
		}
	}
	w.redial(from, to)
}

func (p *process) Send(to cluster.NodeID, m wire.Message) {
	end := &p.ends[to-1]
	end.frame = append(end.frame, m)
	p.tap.Sent(to, m)
	p.w.noteMessage(p, to, m)
	if body, ok := m.Body.(*wire.Update); ok {
		p.w.checkRules(p, body.Update)
	}
}

func (p *process) sendFrames() {
	w := p.w
	for i := range p.ends {
		end := &p.ends[i]
		out, messages := end.leaving, end.frame
		end.frame = nil
		if out == nil || out.conn.closed || len(messages) == 0 {
			continue
		}
		if limit := p.routes[i].limit; limit > 0 {
			var size int
			messages, size = w.recode(messages)
			out.busyUntil = max(out.busyUntil, w.now) + limit.takes(size+packetOverheadBytes)
		} else if w.encoded {
			messages, _ = w.recode(messages)
		}
		delay := w.latency/8 + w.upTo(w.latency*7/8) + p.routes[i].slowBy
		out.frames = append(out.frames, frame{max(out.busyUntil, w.now) + delay, messages})
		out.move()
	}
}

func (w *world) recode(messages []wire.Message) (decoded []wire.Message, size int) {
	encoder := wire.NewEncoder(func(frame []byte) {
		if len(frame) > wire.MaxFrameBytes {
			w.failf("wire: a frame has %d bytes, and would end its link", len(frame))
		}
		var err error
		if decoded, err = wire.Decode(decoded, slices.Clone(frame)); err != nil {
			w.failf("wire: %v", err)
		}
		size += len(frame)
	})
	for _, m := range messages {
		encoder.Append(m)
	}
	encoder.Flush()
	return decoded, size
}

func (p *pipe) move() {
	if w := p.from.w; !p.moving && len(p.frames) > 0 {
		p.moving = true
		w.after(max(p.frames[0].due-w.now, 0), p.arriveFunc)
	}
}

func (p *pipe) arrive() {
	from, to := p.from, p.to
	p.moving = false
	if len(p.frames) == 0 || from.routeTo(to.machine).cut || !to.alive() || to.ends[from.id-1].arriving != p.conn {
		return
	}
	messages := p.frames[0].messages
	p.frames = slices.Delete(p.frames, 0, 1)
	to.input(func() {
		for _, m := range messages {
			to.tap.Received(from.id, m)
			to.replica.Receive(from.id, m)
		}
	})
	p.move()
}

// gossipAbout has serf report, sooner or much later, that a process has failed.
// By then that may be false.
func (w *world) gossipAbout(subject *process) {
	for _, m := range w.machines {
		if p := m.process; p != nil && p != subject {
			w.after(500*time.Millisecond+w.spread(4*time.Second)/2, func() {
				p.input(func() {
					if subject.left {
						p.replica.Departed(subject.self)
					} else {
						p.replica.Suspect(subject.self)
					}
				})
			})
		}
	}
}
