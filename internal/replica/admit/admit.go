// Package admit decides when a write may start. Each is charged its cost until
// it ends, and waits, holding no stripe, while others like it use up their room.
//
// So a node has a bounded amount under way, and no turn of any member's loop is
// long. Like writes start in order, so none starves. Unlike ones never wait for
// each other: a renewal passes a queue of large puts, and a large put passes
// transactions that keep their room while they gather their stripes.
package admit

import (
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
	waiting []*Ticket[W]
	// charged is the sum of the writes under way, the last of which started at startedAt.
	charged   int
	startedAt cluster.Instant
}

// A Ticket is a write's place in a Scheduler. The zero Ticket has none.
type Ticket[W any] struct {
	write   W
	queue   *queue[W]
	charge  int
	started bool
}

// A Scheduler admits one node's writes in one view.
type Scheduler[W any] struct {
	members int
	queues  []*queue[W]
	// changed is set if a write may have become able to start since Admit.
	changed   bool
	slowUntil cluster.Instant
}

// New returns the Scheduler for a view of so many members.
func New[W any](members int) *Scheduler[W] { return &Scheduler[W]{members: members} }

// Enqueue has a write wait for its start.
func (s *Scheduler[W]) Enqueue(t *Ticket[W], w W, cost command.Cost, stripes int) {
	// One member ends the timers that all start, and has no more room for it than
	// each of them. At this price they start half of what it can end, at most.
	records := max(cost.Records, 1) + 2*s.members*cost.Timers
	q := s.queue(class{cost.Payer, cost.Bytes > smallBytes, stripes > narrowStripes})
	*t = Ticket[W]{write: w, queue: q, charge: cost.Bytes + records*recordBytes}
	q.waiting, s.changed = append(q.waiting, t), true
}

func (s *Scheduler[W]) queue(c class) *queue[W] {
	for _, q := range s.queues {
		if q.class == c {
			return q
		}
	}
	s.queues = append(s.queues, &queue[W]{class: c, startedAt: cluster.LongAgo})
	return s.queues[len(s.queues)-1]
}

// SlowUntil has like writes start only in turns, until a time. They do not stop, since a
// renewal may be among them.
func (s *Scheduler[W]) SlowUntil(at cluster.Instant) { s.slowUntil = at }

// Admit starts the writes for which there is room.
func (s *Scheduler[W]) Admit(now cluster.Instant, backlog wire.Backlog, start func(W)) {
	s.changed = false
	for _, q := range s.queues {
		slowed, idle := now < s.slowUntil, now.Since(q.startedAt)
		paused := slowed && idle < smallPause || q.bulky && (slowed || backlog > wire.BacklogNone) && idle < bulkPause
		done := 0
		for _, t := range q.waiting {
			if t.queue != nil { // Else it was released while it waited.
				if paused || q.charged >= roomBytes {
					break
				}
				t.started, q.charged, q.startedAt = true, q.charged+t.charge, now
				start(t.write)
			}
			done++
		}
		clear(q.waiting[:done])
		if done == len(q.waiting) {
			q.waiting = q.waiting[:0]
		} else {
			q.waiting = q.waiting[done:]
		}
	}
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

// Release ends a write's charge, or its wait.
func (s *Scheduler[W]) Release(t *Ticket[W]) {
	if q := t.queue; t.started {
		q.charged -= t.charge
		s.changed = s.changed || len(q.waiting) > 0
		if q.charged < 0 {
			invariant.Broken("releasing %d bytes leaves a queue's charge at %d", t.charge, q.charged)
		}
	}
	*t = Ticket[W]{}
}
