package trace

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// A Trace is the events of several nodes in one order: that of real time, as far
// as it is known, and always that of cause and effect. It never changes.
type Trace struct {
	// lanes has every node that recorded or was spoken to, in id order.
	lanes []lane
	// events have times that strictly increase, so a time names a place.
	events    []*event
	sections  []*section
	truncated bool
}

type lane struct {
	node     cluster.NodeID
	recorded bool
}

// An event is a record in its place. The sends of a broadcast are one event.
type event struct {
	record
	lane int
	// messages has the one that it receives, or those that it sends.
	messages []*message
	lamport  int
	// vector counts the events of each lane that are this one or happened before it.
	vector []int32
}

// A message lacks an end if it was lost, or if that end was not recording.
type message struct {
	from, to       int
	sent, received *event
}

// Events returns how many there are.
func (t *Trace) Events() int { return len(t.events) }

// Truncated reports whether a node had more events than it could keep.
func (t *Trace) Truncated() bool { return t.truncated }

// Merge joins the parts of different nodes.
func Merge(parts []Part) *Trace {
	t := &Trace{}
	var nodes []cluster.NodeID
	for _, p := range parts {
		t.truncated, nodes = t.truncated || p.Truncated, append(nodes, p.Node)
		for _, r := range p.Records {
			if r.Peer != 0 && !slices.Contains(nodes, r.Peer) {
				nodes = append(nodes, r.Peer)
			}
		}
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	for _, node := range nodes {
		t.lanes = append(t.lanes, lane{node, slices.ContainsFunc(parts, func(p Part) bool { return p.Node == node })})
	}
	t.interleave(pair(parts, nodes))
	t.findSections()
	return t
}

// pair returns each lane's events, with the two ends of each message joined.
func pair(parts []Part, nodes []cluster.NodeID) [][]*event {
	type identity struct {
		from, to int
		link     LinkID
		number   uint64
	}
	messages := make(map[identity]*message)
	find := func(from, to int, r *record) *message {
		id := identity{from, to, r.Link, r.Number}
		if messages[id] == nil {
			messages[id] = &message{from: from, to: to}
		}
		return messages[id]
	}
	lanes := make([][]*event, len(nodes))
	for _, p := range parts {
		here := slices.Index(nodes, p.Node)
		var last *event
		for _, r := range p.Records {
			r.At += p.Began
			there := max(slices.Index(nodes, r.Peer), 0)
			if last == nil || !last.alsoSends(&r, there) {
				last = &event{record: r, lane: here}
				lanes[here] = append(lanes[here], last)
			}
			switch r.Action {
			case send:
				m := find(here, there, &r)
				m.sent, last.messages = last, append(last.messages, m)
			case receive:
				m := find(there, here, &r)
				m.received, last.messages = last, append(last.messages, m)
			}
		}
	}
	return lanes
}

// alsoSends reports whether r sends what e does, at that moment, to one more lane.
func (e *event) alsoSends(r *record, to int) bool {
	const moment = 100 * time.Microsecond
	return e.Action == send && r.Action == send && e.Label == r.Label && e.Detail == r.Detail && r.At-e.At < moment &&
		!slices.ContainsFunc(e.messages, func(m *message) bool { return m.to == to })
}

// cause returns the sending of the message that e receives, if that is known.
func (e *event) cause() *event {
	if e.Action != receive {
		return nil
	}
	return e.messages[0].sent
}

// interleave orders and stamps the events. Nodes' clocks do not agree, so each
// is treated as Lamport would: one that shows a message arriving before it was
// sent is moved forward, for good.
func (t *Trace) interleave(waiting [][]*event) {
	last, ahead := make([]*event, len(waiting)), make([]time.Duration, len(waiting))
	for now := time.Duration(-1); ; {
		var next *event
		for lane, events := range waiting {
			if len(events) == 0 {
				continue
			}
			e := events[0]
			if cause := e.cause(); (cause == nil || cause.vector != nil) && (next == nil || e.At+ahead[lane] < next.At+ahead[next.lane]) {
				next = e
			}
		}
		if next == nil {
			return
		}
		lane := next.lane
		if cause := next.cause(); cause != nil {
			ahead[lane] = max(ahead[lane], cause.At-next.At)
		}
		now = max(now+1, next.At+ahead[lane])
		next.At = now
		next.stamp(len(waiting), last[lane], next.cause())
		waiting[lane], last[lane], t.events = waiting[lane][1:], next, append(t.events, next)
	}
}

// stamp sets e's clocks from those of the events just before it, which may be nil.
func (e *event) stamp(lanes int, before ...*event) {
	e.vector = make([]int32, lanes)
	for _, b := range before {
		if b == nil {
			continue
		}
		e.lamport = max(e.lamport, b.lamport)
		for i, count := range b.vector {
			e.vector[i] = max(e.vector[i], count)
		}
	}
	e.lamport++
	e.vector[e.lane]++
}
