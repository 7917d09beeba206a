// Package admit decides when a write may start. Each is charged its cost until
// it ends, and waits, holding no stripe, while others like it use up their room.
//
// So a node has a bounded amount under way, and no turn of any member's loop is
// long. Like writes start in order, so none starves. Unlike ones never wait for
// each other: a renewal passes a queue of large puts, and a large put passes
// transactions that keep their room while they gather their stripes.
//
// Callers take turns within a queue. One that writes alone may use all of its room, and
// one of several only its share, so the writes of the others have little in their way.
package admit

import (
	"maps"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/wire"
)

const (
	// roomBytes is the charge at which a queue starts no more.
	roomBytes = 1 << 20
	// recordBytes is the charge for a record: applying one takes about as long as
	// moving this much.
	recordBytes = 512
	// A write is bulky if it carries more than smallBytes, and wide if it has more
	// stripes than a key and a fence take.
	smallBytes    = 8 << 10
	narrowStripes = 2
	// bulkPause is the time between bulky writes' turns while a disk is behind, or while
	// writes are slowed. smallPause is that for the others, which only the latter holds back.
	bulkPause  = time.Second
	smallPause = 250 * time.Millisecond
)

// A class is what like writes have in common.
type class struct {
	payer       command.Payer
	bulky, wide bool
}

type queue[W any] struct {
	class
	lanes map[string]*lane[W]
	// turns are the lanes in which something may wait, the next one first.
	turns []*lane[W]
	// charged is the sum of the writes under way, the last of which started at startedAt.
	charged   int
	startedAt cluster.Instant
}

// A Ticket is a write's place in a Scheduler. The zero Ticket has none.
type Ticket[W any] struct {
	write  W
	lane   *lane[W]
	charge int
	// since is when it began to wait or, once it has started, when it did that.
	since             cluster.Instant
	started, heldBack bool
}

// A Scheduler admits one node's writes in one view.
type Scheduler[W any] struct {
	members int
	queues  []*queue[W]
	// changed is set if a write may have become able to start since Admit.
	changed   bool
	slowUntil cluster.Instant
	// now is the time of the last Admit.
	now     cluster.Instant
	callers callers
}

// New returns the Scheduler for a view of so many members.
func New[W any](members int) *Scheduler[W] {
	return &Scheduler[W]{members: members, callers: callers{seen: make(map[string]cluster.Instant)}}
}

// Enqueue has a write wait for its start.
func (s *Scheduler[W]) Enqueue(t *Ticket[W], w W, caller string, cost command.Cost, stripes int) {
	// One member ends the timers that all start, and has no more room for it than
	// each of them. At this price they start half of what it can end, at most.
	records := max(cost.Records, 1) + 2*s.members*cost.Timers
	q := s.queue(class{cost.Payer, cost.Bytes > smallBytes && cost.Payer != command.Renewers, stripes > narrowStripes})
	l := q.lanes[caller]
	if l == nil {
		l = &lane[W]{caller: caller, queue: q, restsUntil: cluster.LongAgo, limitedAt: cluster.LongAgo}
		q.lanes[caller] = l
	}
	if !l.inTurn {
		l.inTurn, q.turns = true, append(q.turns, l)
	}
	if caller != "" { // A node's own writes have no name.
		s.callers.seen[caller] = s.now
	}
	*t = Ticket[W]{write: w, lane: l, charge: cost.Bytes + records*recordBytes, since: s.now}
	l.waiting, s.changed = append(l.waiting, t), true
}

func (s *Scheduler[W]) queue(c class) *queue[W] {
	for _, q := range s.queues {
		if q.class == c {
			return q
		}
	}
	s.queues = append(s.queues, &queue[W]{class: c, lanes: make(map[string]*lane[W]), startedAt: cluster.LongAgo})
	return s.queues[len(s.queues)-1]
}

// SlowUntil has like writes start only in turns, until a time. They do not stop, since a
// renewal may be among them.
func (s *Scheduler[W]) SlowUntil(at cluster.Instant) { s.slowUntil = at }

// Admit starts the writes for which there is room.
func (s *Scheduler[W]) Admit(now cluster.Instant, backlog wire.Backlog, start func(W)) {
	s.now, s.changed = now, false
	swept := s.callers.sweep(now)
	for _, q := range s.queues {
		if swept {
			maps.DeleteFunc(q.lanes, func(_ string, l *lane[W]) bool { return !l.inTurn && l.charged == 0 && now >= l.restsUntil })
		}
		slowed, idle := now < s.slowUntil, now.Since(q.startedAt)
		paused := slowed && idle < smallPause || q.bulky && (slowed || backlog > wire.BacklogNone) && idle < bulkPause
		for declined := 0; declined < len(q.turns) && !paused && q.charged < roomBytes; {
			l := q.turns[0]
			t := l.first()
			if q.turns = append(q.turns[:0], q.turns[1:]...); t == nil {
				l.inTurn = false
				continue
			}
			q.turns = append(q.turns, l)
			if declined++; !s.limited(l) {
				t.started, t.heldBack, t.since = true, t.waitedForShare(now), now
				l.charged, q.charged, q.startedAt, declined = l.charged+t.charge, q.charged+t.charge, now, 0
				l.drop()
				start(t.write)
			}
		}
	}
}

// first returns the write that has waited longest, if any waits.
func (l *lane[W]) first() *Ticket[W] {
	for ; len(l.waiting) > 0; l.drop() {
		if t := l.waiting[0]; t.lane == l && !t.started { // Else it was released while it waited.
			return t
		}
	}
	return nil
}

func (l *lane[W]) drop() {
	if l.waiting[0] = nil; len(l.waiting) == 1 {
		l.waiting = l.waiting[:0]
	} else {
		l.waiting = l.waiting[1:]
	}
}

func (t *Ticket[W]) waitedForShare(now cluster.Instant) bool {
	return t.lane.limitedAt >= t.since && now.Since(t.since) >= longWait
}

// Charged returns the sum of the writes under way.
func (s *Scheduler[W]) Charged() (bytes int) {
	for _, q := range s.queues {
		bytes += q.charged
	}
	return bytes
}

// Changed reports whether Admit has something new to consider.
func (s *Scheduler[W]) Changed() bool { return s.changed }

// Release ends a write's charge, or its wait. It reports whether the write was held back for other callers' sake.
func (s *Scheduler[W]) Release(t *Ticket[W]) (heldBack bool) {
	released := *t
	*t = Ticket[W]{}
	l := released.lane
	if !released.started {
		return l != nil && released.waitedForShare(s.now)
	}
	q := l.queue
	l.charged, q.charged = l.charged-released.charge, q.charged-released.charge
	s.changed = s.changed || len(q.turns) > 0
	if l.charged < 0 {
		invariant.Broken("releasing %d bytes leaves a caller's charge at %d", released.charge, l.charged)
	}
	if released.charge >= heavyBytes {
		l.restsUntil = s.now.Add(min(s.now.Since(released.since), bulkPause))
	}
	return released.heldBack
}
