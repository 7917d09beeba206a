package command

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A place is a ticket in the model, with the attempt that last spoke for it.
type place struct {
	*Acquire
	parked bool
}

// A queueModel is one named lock, kept as a slice.
type queueModel struct {
	*world
	holder *Acquire
	token  kv.Revision
	// told is set once a client may know of the grant.
	told  bool
	queue []place
}

func (m *queueModel) find(a *Acquire) int {
	return slices.IndexFunc(m.queue, func(p place) bool { return p.ticket == a.ticket })
}

func (m *queueModel) leave(a *Acquire) {
	m.queue = slices.DeleteFunc(m.queue, func(p place) bool { return p.ticket == a.ticket })
}

func (m *queueModel) grant(a *Acquire) {
	m.leave(a)
	m.holder, m.token, m.told = a, m.revision, false
}

func (m *queueModel) release() {
	m.holder, m.token = nil, 0
	for i, p := range m.queue {
		if !p.parked && m.view.Has(p.attempt.Member) {
			m.grant(p.Acquire)
			return
		}
		m.queue[i].parked = true
	}
}

func (m *queueModel) publicHolder() Holder {
	if m.holder == nil {
		return Holder{}
	}
	return Holder{Owner: m.holder.Owner, Token: m.token, TTL: m.holder.TTL}
}

func (m *queueModel) acquire(a *Acquire) {
	got, want, i := m.do(a), Answer{Revision: m.revision}, m.find(a)
	switch {
	case m.holder != nil && m.holder.ticket == a.ticket:
		m.told = m.told || m.holder.attempt != a.attempt
		m.equal(m.records["ljob"].TimedAt, m.revision)
	case a.known && i < 0:
		want.Refusal = LockLost
	case m.holder == nil:
		m.grant(a)
	case a.Wait > 0 && i >= 0:
		m.queue[i], want.Queued = place{Acquire: a}, true
	case a.Wait > 0:
		m.queue, want.Queued = append(m.queue, place{Acquire: a}), true
	default:
		want.Refusal = LockHeld
		if i >= 0 && (!a.own || m.queue[i].attempt == a.attempt) {
			m.leave(a)
		}
	}
	if want.Refusal != LockLost && !want.Queued {
		want.Holder = m.publicHolder()
	}
	m.equal(got, want)
}

func (m *queueModel) abandon(a *Acquire) {
	m.do(a.Abandon())
	switch i := m.find(a); {
	case m.holder != nil && m.holder.attempt == a.attempt && !m.told:
		m.release()
	case i < 0 || m.queue[i].attempt != a.attempt:
	case a.keyed:
		m.queue[i].parked = true
	default:
		m.leave(a)
	}
}

// useToken renews or releases.
func (m *queueModel) useToken(c Command, token kv.Revision, then func()) {
	holds := token != 0 && token == m.token
	m.equal(m.do(c).Refusal == LockLost, !holds)
	if holds {
		then()
	}
}

func (m *queueModel) check(attempts []*Acquire) {
	want, records := LockInfo{Holder: m.publicHolder()}, len(m.queue)
	for _, p := range m.queue {
		if !p.parked {
			want.Waiters = append(want.Waiters, p.Owner)
		}
		m.equal(m.records[p.WaiterKey()].TTL > 0, p.parked)
	}
	if m.holder != nil || len(m.queue) > 0 {
		records++
	}
	m.equal(Inspect(m.world, "job"), want)
	m.equal(len(m.records), records)
	m.equal(m.records["ljob"].TTL, want.Holder.TTL)
	m.equal(m.holder == nil && len(want.Waiters) > 0, false)
	for _, a := range attempts {
		want := Displaced
		if m.holder != nil && m.holder.attempt == a.attempt {
			want = Granted
		} else if i := m.find(a); i >= 0 && !m.queue[i].parked {
			want = Waiting
		}
		got, _ := a.Standing(m.world)
		m.equal(got, want)
	}
}

func TestLockAgreesWithModel(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { runQueueModel(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func runQueueModel(t *testing.T, random *rand.Rand) {
	m := &queueModel{world: newWorld(t)}
	var attempts []*Acquire
	begin := func(a Acquire, id kv.RequestID) *Acquire {
		a.Wait = time.Duration(random.IntN(5))
		begun := a.Begin(id, Attempt{member(1 + random.IntN(2)), uint64(m.revision)})
		attempts = append(attempts[max(0, len(attempts)-9):], begun)
		return begun
	}
	var highest, earlier kv.Revision
	for step := range 300 {
		choice, old, before := 0, (*Acquire)(nil), m.token
		if step > 0 {
			choice, old = random.IntN(13), attempts[random.IntN(len(attempts))]
		}
		token := []kv.Revision{m.token, m.token, earlier}[random.IntN(3)]
		switch choice {
		case 0, 1, 2:
			var id kv.RequestID
			if random.IntN(3) > 0 {
				id = kv.RequestID{0xff, byte(step), byte(step >> 8)}
			}
			m.acquire(begin(Acquire{Name: "job", Owner: fmt.Sprint(step), TTL: time.Duration(1 + step)}, id))
		case 3:
			if old.keyed {
				m.acquire(begin(*old, kv.RequestID(old.ticket)).Repeat())
			}
		case 4:
			m.acquire(old.Resume(random.IntN(2) == 0))
		case 5, 6:
			m.abandon(old)
		case 7:
			m.useToken(&Renew{"job", token}, token, func() { m.told = true })
		case 8:
			m.useToken(&Release{"job", token}, token, m.release)
		case 9:
			m.do(m.timer("ljob"))
			if m.holder != nil {
				m.release()
			}
		case 10, 11:
			m.do(m.timer(old.WaiterKey()))
			if i := m.find(old); i >= 0 && m.queue[i].parked {
				m.leave(old)
			}
		case 12:
			m.view.Members = []cluster.Member{member(1), member(2)}[random.IntN(2):]
		}
		m.check(attempts)
		if m.token != before && m.token != 0 {
			m.equal(Inspect(m.world, "job").Holder.Token > highest, true)
			earlier, highest = highest, m.token
		}
	}
}

func TestARenewalOutdatesTheLocksTimer(t *testing.T) {
	w := newWorld(t)
	fence := w.hold("job")
	expiry := w.timer("ljob")
	w.do(&Renew{"job", fence.Token})
	w.do(expiry)
	w.equal(Inspect(w, "job").Holder.Token, fence.Token)
}

func TestAFullQueueRefusesAndStillChangesInSmallUpdates(t *testing.T) {
	w := newWorld(t)
	fence := w.hold("job")
	wait := func() Answer {
		return w.do(Acquire{Name: "job", TTL: 1, Wait: 1}.Begin(kv.RequestID{}, Attempt{member(2), uint64(w.revision)}))
	}
	for range MaxWaiters {
		w.equal(wait().Queued, true)
	}
	w.equal(wait().Refusal, QueueFull)
	w.do(&Release{"job", fence.Token})
	w.equal(len(w.last.Update.Accesses), 3)
	w.equal(wait().Queued, true)
}

func TestAWaiterThatHasGoneMakesRoomInAFullQueue(t *testing.T) {
	w := newWorld(t)
	w.hold("job")
	wait := func(id kv.RequestID) (*Acquire, Answer) {
		a := Acquire{Name: "job", TTL: 1, Wait: 1}.Begin(id, Attempt{member(2), uint64(w.revision)})
		return a, w.do(a)
	}
	for range MaxWaiters - 1 {
		wait(kv.RequestID{})
	}
	gone, _ := wait(kv.RequestID{1})
	w.do(gone.Abandon())
	_, first := wait(kv.RequestID{2})
	w.equal(first.Queued, true)
	_, second := wait(kv.RequestID{3})
	w.equal(second.Refusal, QueueFull)
}
