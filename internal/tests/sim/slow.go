package sim

import "time"

// A bandwidth is in bits a second. Zero is without limit.
type bandwidth int64

const megabit bandwidth = 1_000_000

// takes returns how long it takes to send so many bytes.
func (b bandwidth) takes(bytes int) time.Duration {
	return time.Duration(8*bytes) * time.Second / time.Duration(b)
}

// eachRoute visits the routes to and from a machine.
func (m *machine) eachRoute(visit func(*route)) {
	for _, other := range m.w.machines {
		visit(m.routeTo(other))
		visit(other.routeTo(m))
	}
}

// moveAway adds a delay, each way, to all of a machine's links.
func (m *machine) moveAway(by time.Duration) { m.eachRoute(func(r *route) { r.slowBy = by }) }

// throttle limits each of a machine's links, each way.
func (m *machine) throttle(to bandwidth) { m.eachRoute(func(r *route) { r.limit = to }) }

// A stutter freezes a machine's process for a part of every period.
type stutter struct{ frozen, period time.Duration }

// stutter goes on until steady, or the next stutter. Serf notices none of it.
func (m *machine) stutter(frozen, period time.Duration) {
	s := &stutter{frozen, period}
	m.stuttering = s
	var freeze func()
	freeze = func() {
		if m.stuttering != s {
			return
		}
		if p := m.process; p != nil && !p.paused {
			p.paused = true
			m.w.after(s.frozen, m.resume)
		}
		m.w.after(s.period, freeze)
	}
	freeze()
}

func (m *machine) steady() { m.stuttering = nil }

func (w *world) farNode(m, _ *machine) {
	m.moveAway(pick(w.rand, 10*time.Millisecond, w.upTo(50*time.Millisecond), w.upTo(400*time.Millisecond)))
	w.eventually(func() { m.moveAway(0) })
}

func (w *world) thinLinks(m, _ *machine) {
	m.throttle(pick(w.rand, megabit/4, megabit, 10*megabit))
	w.eventually(func() { m.throttle(0) })
}

func (w *world) stuttering(m, _ *machine) {
	frozen := 10*time.Millisecond + w.upTo(300*time.Millisecond)
	m.stutter(frozen, frozen+10*time.Millisecond+w.upTo(2*frozen))
	w.eventually(m.steady)
}
