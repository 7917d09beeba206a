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
	token  kv.Revision
	// told is set once a client may know of its grant.
	told bool
}

func (p *place) holder() Holder { return Holder{Owner: p.Owner, Token: p.token, TTL: p.TTL} }

func (p *place) timerKey() kv.Key {
	if p.token != 0 && !p.shares() {
		return "ljob"
	}
	return p.WaiterKeys()[0]
}

// A queueModel is one named lock, kept as two slices.
type queueModel struct {
	*world
	holders, queue []*place
	highest        kv.Revision
}

func (m *queueModel) find(a *Acquire) *place {
	for _, p := range slices.Concat(m.holders, m.queue) {
		if p.ticket == a.ticket {
			return p
		}
	}
	return nil
}

func (m *queueModel) leave(p *place) {
	same := func(other *place) bool { return other == p }
	m.holders, m.queue = slices.DeleteFunc(m.holders, same), slices.DeleteFunc(m.queue, same)
}

func (m *queueModel) hasRoom(s Sharing) bool {
	return len(m.holders) == 0 || s.shares() && s == m.holders[0].Sharing && (s.Shared || len(m.holders) < s.Limit)
}

func (m *queueModel) grant(p *place) {
	m.leave(p)
	m.highest = max(m.revision, m.highest+1)
	m.holders = append(m.holders, &place{Acquire: p.Acquire, token: m.highest})
}

func (m *queueModel) promote() {
	for _, p := range slices.Clone(m.queue) {
		switch {
		case len(m.holders) > 0 && !m.hasRoom(m.holders[0].Sharing):
			return
		case p.parked || !m.view.Has(p.attempt.Member):
			p.parked = true
		case !m.hasRoom(p.Sharing):
			return
		default:
			m.grant(p)
		}
	}
}

func (m *queueModel) end(p *place) {
	m.leave(p)
	m.promote()
}

func (m *queueModel) acquire(a *Acquire) {
	got, want, p := m.do(a), Answer{Revision: m.revision}, m.find(a)
	first := slices.IndexFunc(m.queue, func(other *place) bool { return other == p || !other.parked })
	switch {
	case p != nil && p.token != 0:
		p.told, want.Holder = p.told || p.attempt != a.attempt, p.holder()
		m.equal(m.records[p.timerKey()].TimedAt, m.revision)
		m.promote()
	case a.known && p == nil:
		want.Refusal = LockLost
	case len(m.holders) > 0 && m.holders[0].Limit != a.Limit:
		want.Refusal = LimitMismatch
	case m.hasRoom(a.Sharing) && (first < 0 || m.queue[first] == p):
		m.leave(p)
		m.grant(&place{Acquire: a})
		want.Holder = m.find(a).holder()
		m.promote()
	case a.Wait > 0:
		if p == nil {
			p = new(place)
			m.queue = append(m.queue, p)
		}
		*p, want.Queued = place{Acquire: a}, true
		m.promote()
	default:
		if p != nil && (!a.own || p.attempt == a.attempt) {
			m.end(p)
		}
		want.Refusal, want.Holder = LockHeld, m.holders[0].holder()
	}
	m.equal(got, want)
}

func (m *queueModel) abandon(a *Acquire) {
	m.do(a.Abandon())
	switch p := m.find(a); {
	case p == nil || p.attempt != a.attempt || p.told:
	case p.token == 0 && a.keyed:
		p.parked = true
		m.promote()
	default:
		m.end(p)
	}
}

// useToken renews or releases.
func (m *queueModel) useToken(c Command, token kv.Revision, then func(*place)) {
	i := slices.IndexFunc(m.holders, func(p *place) bool { return p.token == token })
	m.equal(m.do(c).Refusal == LockLost, i < 0)
	if i >= 0 {
		then(m.holders[i])
		m.promote()
	}
}

func (m *queueModel) check(attempts []*Acquire) {
	var want LockInfo
	records := len(m.queue) + min(len(m.holders)+len(m.queue), 1)
	for _, p := range m.holders {
		want.Holders, want.Sharing = append(want.Holders, Holding{p.holder(), p.timerKey()}), p.Sharing
		m.equal(m.records[p.timerKey()].TTL, p.TTL)
		if p.shares() {
			records += 2
		}
	}
	for _, p := range m.queue {
		if !p.parked {
			want.Waiters = append(want.Waiters, p.Owner)
		}
		m.equal(m.records[p.WaiterKeys()[0]].TTL > 0, p.parked)
	}
	m.equal(Inspect(m.world, "job"), want)
	m.equal(len(m.records), records)
	// A free lock has no waiter, and remembers no token: the revision must have passed them all.
	m.equal(len(m.holders) == 0 && (len(want.Waiters) > 0 || m.highest > m.revision), false)
	for _, a := range attempts {
		want := Displaced
		if p := m.find(a); p != nil && p.token != 0 && p.attempt == a.attempt {
			want = Granted
		} else if p != nil && p.token == 0 && !p.parked {
			want = Waiting
		}
		got, _ := a.Standing(m.world)
		m.equal(got, want)
	}
}

func TestLockAgreesWithModel(t *testing.T) {
	mixes := [][]Sharing{{{}}, {{}, {Shared: true}, {Shared: true}}, {{Limit: 3}}, {{}, {Shared: true}, {Limit: 2}, {Limit: 3}}}
	for seed := range 200 {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			runQueueModel(t, rand.New(rand.NewPCG(uint64(seed), 0)), mixes[seed%len(mixes)])
		})
	}
}

func runQueueModel(t *testing.T, random *rand.Rand, mix []Sharing) {
	m := &queueModel{world: newWorld(t)}
	var attempts []*Acquire
	begin := func(a Acquire, id kv.RequestID) *Acquire {
		a.Wait = time.Duration(random.IntN(5))
		begun := a.Begin(&Write{ID: id, OldID: id}, Attempt{member(1 + random.IntN(2)), uint64(m.revision)})
		attempts = append(attempts[max(0, len(attempts)-9):], begun)
		return begun
	}
	for step := range 300 {
		choice, old, token := 0, (*Acquire)(nil), m.highest-min(kv.Revision(random.IntN(3)), m.highest)
		if step > 0 {
			choice, old = random.IntN(13), attempts[random.IntN(len(attempts))]
		}
		var holder *place
		if len(m.holders) > 0 && random.IntN(3) > 0 {
			holder = m.holders[random.IntN(len(m.holders))]
			token = holder.token
		}
		switch choice {
		case 0, 1, 2:
			var id kv.RequestID
			if random.IntN(3) > 0 {
				id = kv.RequestID{0xff, byte(step), byte(step >> 8)}
			}
			m.acquire(begin(Acquire{Name: "job", Owner: fmt.Sprint(step), TTL: time.Duration(1 + step), Sharing: mix[random.IntN(len(mix))]}, id))
		case 3:
			if old.keyed {
				m.acquire(begin(*old, kv.RequestID(old.ticket)).Repeat())
			}
		case 4:
			m.acquire(old.Resume(random.IntN(2) == 0))
		case 5, 6:
			m.abandon(old)
		case 7:
			m.useToken(&Renew{"job", token}, token, func(p *place) { p.told = true })
		case 8:
			m.useToken(&Release{"job", token}, token, m.leave)
		case 9:
			if holder != nil {
				m.do(m.timer(holder.timerKey()))
				m.end(holder)
			}
		case 10, 11:
			m.do(m.timer(old.WaiterKeys()[0]))
			if p := m.find(old); p != nil && (p.parked || p.token != 0 && p.shares()) {
				m.end(p)
			}
		case 12:
			m.view.Members = []cluster.Member{member(1), member(2)}[random.IntN(2):]
		}
		m.check(attempts)
	}
}

func TestEachSharerTakesOnlyItsOwnKeysAlong(t *testing.T) {
	w := newWorld(t)
	var fences []Fence
	for i, key := range []string{"a", "b"} {
		grant := w.do(Acquire{Name: "job", TTL: 1, Sharing: Sharing{Limit: 2}}.Begin(new(Write), Attempt{member(1), uint64(i)}))
		fences = append(fences, Fence{"job", grant.Holder.Token})
		w.write(Write{Command: &Single{Op: Op{Kind: Put, Key: key, Bind: true}}, Fence: fences[i]})
	}
	w.do(&Release{"job", fences[0].Token})
	w.equal(w.data(), map[string]string{"b": ""})
	w.equal(w.write(Write{Command: &Single{Op: Op{Kind: Put, Key: "a"}}, Fence: fences[0]}).Refusal, LockLost)
}

func TestOneReleaseLetsInAsManyReadersAsALockCanHave(t *testing.T) {
	w := newWorld(t)
	fence := w.hold("job")
	for range MaxHolders + 1 {
		w.do(Acquire{Name: "job", TTL: 1, Wait: 1, Sharing: Sharing{Shared: true}}.Begin(new(Write), Attempt{member(2), uint64(w.revision)}))
	}
	w.do(&Release{"job", fence.Token})
	info := Inspect(w, "job")
	w.equal([]int{len(info.Holders), len(info.Waiters)}, []int{MaxHolders, 1})
}

func TestARenewalOutdatesTheLocksTimer(t *testing.T) {
	w := newWorld(t)
	fence := w.hold("job")
	expiry := w.timer("ljob")
	w.do(&Renew{"job", fence.Token})
	w.do(expiry)
	w.equal(Inspect(w, "job").Holders[0].Token, fence.Token)
}

func TestAFullQueueRefusesAndStillChangesInSmallUpdates(t *testing.T) {
	w := newWorld(t)
	fence := w.hold("job")
	wait := func() Answer {
		return w.do(Acquire{Name: "job", TTL: 1, Wait: 1}.Begin(new(Write), Attempt{member(2), uint64(w.revision)}))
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
		a := Acquire{Name: "job", TTL: 1, Wait: 1}.Begin(&Write{ID: id, OldID: id}, Attempt{member(2), uint64(w.revision)})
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
