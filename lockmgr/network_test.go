package lockmgr

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
)

const (
	hop       = time.Millisecond // The longest that a message normally takes.
	maxEvents = 300_000
)

var (
	errOverlap  = errors.New("two holders")
	errUnasked  = errors.New("grant without a request")
	errDeadlock = errors.New("deadlock")
	errEndless  = errors.New("starvation or endless chatter")
)

// A network runs one group in simulated time, over reliable FIFO links. It
// checks safety and progress, and keeps a history for the other checks.
type network struct {
	rand    *rand.Rand
	members []*member
	// delay draws the time that a message takes.
	delay        func() time.Duration
	allowOverlap bool

	now     time.Duration
	agenda  []appointment
	holders map[Stripe]int
	err     error

	history  []event
	overlaps int
}

type member struct {
	Group
	strategy Strategy
	skew     time.Duration
	// linkBusy is, by recipient, when the last message sent arrives.
	linkBusy []time.Duration
	// onGrant has an entry for each stripe awaited.
	onGrant map[Stripe]func()
	alarm   clock.Reading
}

type appointment struct {
	at time.Duration
	do func()
}

type action int

const (
	asked action = iota
	entered
	left
	sent
	received
)

// An event is something that a member did. The peer and most of the message are
// set for sent and received only.
type event struct {
	Message
	action    action
	at        time.Duration
	who, peer Rank
}

func newNetwork(start func(Group) Strategy, size int, seed uint64) *network {
	n := &network{rand: rand.New(rand.NewPCG(seed, uint64(size))), holders: map[Stripe]int{}}
	n.delay = func() time.Duration { return n.upTo(hop) }
	for r := range size {
		m := &member{skew: n.upTo(hop), linkBusy: make([]time.Duration, size), onGrant: map[Stripe]func(){}}
		m.Group = Group{
			Self: Rank(r), Size: size, Clock: new(clock.Lamport), MaxDelay: hop,
			Now: func() clock.Reading { return clock.Reading(24 * time.Hour).Add(n.now + m.skew) },
		}
		m.strategy = start(m.Group)
		n.members = append(n.members, m)
	}
	return n
}

func named(tb testing.TB, name string) func(Group) Strategy {
	return func(g Group) Strategy {
		s, err := New(name, g)
		if err != nil {
			tb.Fatal(err)
		}
		return s
	}
}

// upTo draws a duration above zero and below limit.
func (n *network) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(n.rand.Int64N(int64(limit-1)))
}

func (n *network) after(d time.Duration, do func()) {
	at := n.now + d
	i := sort.Search(len(n.agenda), func(i int) bool { return n.agenda[i].at > at })
	n.agenda = slices.Insert(n.agenda, i, appointment{at, do})
}

func (n *network) fail(cause error, m *member, s Stripe) {
	if n.err == nil {
		n.err = fmt.Errorf("%w: member %d, stripe %d, at %v", cause, m.Self, s, n.now)
	}
}

func (n *network) record(a action, who, peer Rank, m Message) {
	n.history = append(n.history, event{Message: m, action: a, at: n.now, who: who, peer: peer})
}

func (n *network) acquire(m *member, s Stripe, onGrant func()) {
	m.onGrant[s] = onGrant
	n.record(asked, m.Self, 0, Message{Stripe: s})
	n.step(m, func(out *Effects) { m.strategy.Acquire(s, out) })
}

func (n *network) release(m *member, s Stripe) {
	n.holders[s]--
	n.record(left, m.Self, 0, Message{Stripe: s})
	n.step(m, func(out *Effects) { m.strategy.Release(s, out) })
}

// step makes one call to a strategy and carries out its effects.
func (n *network) step(m *member, call func(*Effects)) {
	var out Effects
	call(&out)
	for _, send := range out.Sends {
		n.transmit(m, n.members[send.To], send.Message)
	}
	for _, s := range out.Grants {
		n.enter(m, s)
	}
	if timed, ok := m.strategy.(Timed); ok {
		if due, ok := timed.Deadline(); ok && due != m.alarm {
			m.alarm = due
			n.after(due.Sub(m.Now()), func() { n.step(m, timed.Wake) })
		}
	}
}

func (n *network) transmit(from, to *member, m Message) {
	if from == to {
		n.fail(errors.New("message to self"), from, m.Stripe)
	}
	n.record(sent, from.Self, to.Self, m)
	sendersClock := from.Clock.Now()
	from.linkBusy[to.Self] = max(from.linkBusy[to.Self], n.now+n.delay())
	n.after(from.linkBusy[to.Self]-n.now, func() {
		to.Clock.Witness(sendersClock)
		n.record(received, to.Self, from.Self, m)
		n.step(to, func(out *Effects) { to.strategy.Receive(from.Self, m, out) })
	})
}

func (n *network) enter(m *member, s Stripe) {
	onGrant, ok := m.onGrant[s]
	if !ok {
		n.fail(errUnasked, m, s)
		return
	}
	delete(m.onGrant, s)
	n.holders[s]++
	if n.holders[s] > 1 {
		n.overlaps++
		if !n.allowOverlap {
			n.fail(errOverlap, m, s)
		}
	}
	n.record(entered, m.Self, 0, Message{Stripe: s})
	n.after(0, onGrant)
}

// settle runs until nothing is in flight and no timer is set. Success thus also
// shows that the group falls silent.
func (n *network) settle() error {
	for events := 0; len(n.agenda) > 0 && n.err == nil; events++ {
		if events == maxEvents {
			return errEndless
		}
		next := n.agenda[0]
		n.now, n.agenda = next.at, n.agenda[1:]
		next.do()
	}
	for _, m := range n.members {
		for s := range m.onGrant {
			n.fail(errDeadlock, m, s)
		}
	}
	return n.err
}

// count returns how many events of the history match.
func (n *network) count(match func(event) bool) int {
	total := 0
	for _, e := range n.history {
		if match(e) {
			total++
		}
	}
	return total
}

func (n *network) messages() int { return n.count(func(e event) bool { return e.action == sent }) }
func (n *network) sections() int { return n.count(func(e event) bool { return e.action == entered }) }

// A workload is a set of callers that lock random stripes, over and over.
type workload struct {
	name string
	// callers is per member, and no more than stripes.
	callers, stripes int
	// nested makes a caller take a second, higher stripe when it can.
	nested bool
	// pause bounds the time between turns. At zero, Acquire directly follows Release.
	pause time.Duration
	// turns is what every caller must get. None stops until all have, so a
	// starved one keeps the run going for ever.
	turns int
}

var workloads = []workload{
	{name: "hot", callers: 1, stripes: 1, turns: 10},
	{name: "sparse", callers: 1, stripes: 2, pause: 20 * hop, turns: 10},
	{name: "nested", callers: 2, stripes: 5, nested: true, pause: hop, turns: 5},
	{name: "spread", callers: 8, stripes: Stripes, turns: 3},
}

func (n *network) run(w workload) error {
	unfinished := w.callers * len(n.members)
	for _, m := range n.members {
		inUse := map[Stripe]bool{}
		for range w.callers {
			c := &caller{network: n, workload: w, member: m, inUse: inUse, unfinished: &unfinished}
			n.after(n.upTo(hop), c.begin)
		}
	}
	return n.settle()
}

type caller struct {
	*network
	workload
	member *member
	// inUse is the stripes that this member's callers hold or await.
	inUse      map[Stripe]bool
	unfinished *int
	done       int
}

func (c *caller) begin() {
	first := Stripe(c.rand.IntN(c.stripes))
	for c.inUse[first] {
		first = Stripe(c.rand.IntN(c.stripes))
	}
	stripes := []Stripe{first}
	if second := Stripe(c.rand.IntN(c.stripes)); c.nested && second > first && !c.inUse[second] {
		stripes = append(stripes, second)
	}
	for _, s := range stripes {
		c.inUse[s] = true
	}
	c.lock(stripes, func() { c.after(c.upTo(3*hop), func() { c.finish(stripes) }) })
}

func (c *caller) lock(stripes []Stripe, then func()) {
	if len(stripes) == 0 {
		then()
		return
	}
	c.acquire(c.member, stripes[0], func() { c.lock(stripes[1:], then) })
}

func (c *caller) finish(stripes []Stripe) {
	for _, s := range stripes {
		c.release(c.member, s)
		delete(c.inUse, s)
	}
	c.done++
	if c.done == c.turns {
		*c.unfinished--
	}
	switch {
	case *c.unfinished == 0:
	case c.pause == 0:
		c.begin()
	default:
		c.after(c.upTo(c.pause), c.begin)
	}
}
