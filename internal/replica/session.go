package replica

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica/admit"
	"github.com/latchkey-kv/latchkey/internal/replica/order"
	"github.com/latchkey-kv/latchkey/internal/replica/upkeep"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A session is a node's part in one active view. It moves requests from each of
// its parts to the next, and is dropped whole when the view ends.
type session struct {
	r    inside
	view *cluster.View
	rank int
	// serves is false on a node that is entering or leaving the roster.
	serves bool
	duty   upkeep.Duty
	rules  rules

	scheduler *admit.Scheduler[*Write]
	tenures   tenures
	decider   decider
	order     *order.Tracker
	prober    prober
	stall     stall
}

func newSession(r inside, v *cluster.View) (*session, error) {
	self, size := r.config.Self, len(v.Members)
	s := &session{r: r, view: v, rank: v.Rank(self.ID), serves: slices.Contains(v.Roster.Voters, self.Voter), duty: upkeep.Member}
	if s.rank == size-1 {
		s.duty = upkeep.Coordinator
	}
	strategy, err := r.config.NewStrategy(v.Strategy, lockmgr.Group{
		Self: lockmgr.Rank(s.rank), Size: size, Clock: &r.lamport, Now: s.synchronizedTime, MaxDelay: v.MaxDelay,
	})
	stored := r.store.Usage().Rules
	s.rules = rules{deciding: stored, used: stored}
	s.scheduler, s.order = admit.New[*Write](size), order.New(v, s.rank)
	s.tenures = tenures{owner: s, strategy: strategy, byStripe: make(map[lockmgr.Stripe]*tenure)}
	s.decider = decider{s: s, r: r, pending: make(map[kv.Key]foreseen), unsettled: make(map[lockmgr.Stripe]kv.Revision)}
	s.prober = prober{elector: r.elector, after: cluster.LongAgo, sent: cluster.LongAgo}
	s.stall = stall{applying: r.now, renewing: r.now}
	return s, err
}

func (s *session) synchronizedTime() clock.Reading {
	return s.r.config.Clock.Read(time.Duration(s.r.now))
}

func (s *session) receive(from cluster.NodeID, m wire.Message) {
	rank := s.view.Rank(from)
	if m.Epoch != s.view.Epoch || rank < 0 {
		return
	}
	s.r.lamport.Witness(m.Time)
	switch body := m.Body.(type) {
	case *wire.Update:
		s.accept(body.Update)
	case *wire.Ack:
		s.order.OnAck(rank, body)
	case *wire.Lock:
		s.tenures.receive(lockmgr.Rank(rank), body.Message)
	}
}

// accept takes in a new update, this node's own included. Readers wait for it
// before any other node can hear that this one has it.
func (s *session) accept(u *kv.Update) {
	s.rules.witness(u)
	s.r.gate.touch(u)
	s.r.disk.Accept(u)
	s.order.Received(u.Revision, s.r.now)
}

func (s *session) nextRevision() kv.Revision {
	return kv.Stamp(s.r.lamport.Tick(), lockmgr.Rank(s.rank))
}

// publish sends an update of this node to every member.
func (s *session) publish(u *kv.Update) {
	s.accept(u)
	s.broadcast(&wire.Update{Update: u})
}

func (s *session) broadcast(body wire.Body) {
	for rank, m := range s.view.Members {
		if rank != s.rank {
			s.r.Send(m.ID, body)
		}
	}
}

func (s *session) begin(w *Write) {
	s.r.lamport.Witness(w.After(s.rules.deciding))
	cost := w.Cost(s.r)
	if cost.Payer == command.Renewers {
		s.stall.addRenewal(w)
		s.stall.allowFor(time.Duration(len(s.view.Members)) * (s.r.elector.LongestTrip() + s.view.MaxDelay))
	}
	s.scheduler.Enqueue(&w.ticket, w, w.Author, cost, s.tenures.prepare(w, s.rules.deciding))
}

// release takes back the room and the stripes that w has or waits for.
func (s *session) release(w *Write) {
	s.tenures.release(w)
	w.HeldBack = s.scheduler.Release(&w.ticket) || w.HeldBack
}

func (s *session) beginRead(read *Read) {
	read.await(s.r.gate.awaited(read.Scope), s.prober.needFor(read, s.r.now))
}

func (s *session) sendLock(m lockmgr.Send) {
	s.r.Send(s.view.Members[m.To].ID, &wire.Lock{Message: m.Message})
}

// The last holder applied its updates before it let go, so they have arrived here.
func (s *session) entered(stripe lockmgr.Stripe, waited time.Duration) kv.Revision {
	s.r.host.Entered(stripe, waited)
	return s.r.gate.lastTouch(stripe)
}

func (s *session) exited(stripe lockmgr.Stripe) { s.r.host.Exited(stripe) }

func (s *session) locked(w *Write, after kv.Revision) {
	if s.r.gate.sweeping() && !w.Deferred(s.rules.deciding) {
		after = max(after, s.lastSweep(w))
	}
	if w.HeedsAmendments() {
		after = max(after, s.r.gate.lastAmendment())
	}
	s.decider.add(w, after)
}

func (s *session) lastSweep(w *Write) (last kv.Revision) {
	w.Names(func(name string) { last = max(last, s.r.gate.lastSweep(name)) })
	return last
}

// applied hears of every update. For one of this node, w is its write.
func (s *session) applied(u *kv.Update, outcome kv.Outcome, w *Write) {
	if w != nil {
		s.release(w)
	}
	s.decider.applied(u, outcome, w)
}

// settle goes through a write's steps in their order. It applies first, since
// that frees the room and the stripes that the next writes wait for.
func (s *session) settle() {
	r := s.r
	if s.strategyDeadline() <= r.now {
		s.tenures.wake()
	}
	r.disk.ApplySome(s.order.Stable)
	s.stall.note(r.now, r.disk.Applied(), r.disk.Due(), r.elector.FollowersLack)
	if s.rules.deciding < r.config.Knows {
		s.rules.offer(r.elector.CommonRules())
	}
	if s.serves && r.err == nil {
		r.reads.confirm(r.disk.Applied(), r.elector.Vouched())
		s.keepHouse()
	}
	// A write that ends without an update frees them too, and its answer may start another.
	for again := true; again && r.err == nil; again = s.scheduler.Changed() || s.tenures.busy() {
		s.scheduler.Admit(r.now, r.elector.Backlog(), s.tenures.advance)
		s.tenures.settle(r.now)
		s.decider.settle()
	}
	// An acknowledgement must follow all of this node's own lower updates.
	if ack := s.order.Acknowledge(r.now, r.disk.SyncingSince()); ack != nil {
		s.broadcast(ack)
	}
	s.prober.settle()
	if s.serves && r.err == nil {
		r.gate.vouch(r.elector.Vouched(), r.elector.ReadLeaseUntil())
	}
}

func (s *session) keepHouse() {
	if s.r.now < s.r.servingUntil() {
		s.r.keeper.Expire(s.duty)
	}
	if s.r.disk.Err() != nil {
		return
	}
	s.r.keeper.Tidy(s.duty)
	if s.duty == upkeep.Coordinator {
		s.switchRules()
		if err := s.r.keeper.Patrol(s.r.now, s); err != nil {
			s.r.Fail(err)
		}
	}
}

func (s *session) deadline() cluster.Instant {
	deadline := min(s.order.Deadline(s.r.disk.SyncingSince()), s.strategyDeadline())
	if left, ok := s.r.keeper.NextExpiry(s.duty); ok && s.serves && s.r.now < s.r.servingUntil() {
		deadline = min(deadline, s.r.now.Add(left))
	}
	return deadline
}

func (s *session) strategyDeadline() cluster.Instant {
	if timed, ok := s.tenures.strategy.(lockmgr.Timed); ok {
		if at, due := timed.Deadline(); due {
			return s.r.now.Add(at.Sub(s.synchronizedTime()))
		}
	}
	return cluster.Never
}
