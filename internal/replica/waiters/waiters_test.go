package waiters

import (
	"errors"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

var (
	self     = cluster.Member{Voter: cluster.Voter{ID: 1}, Boot: 1}
	errLost  = errors.New("lost")
	errGone  = errors.New("hung up")
	theLock  = "l"
	oneView  = &cluster.View{Members: []cluster.Member{self}}
	longWait = time.Minute
)

// A rig is a Host whose writes are decided and applied when the test says so.
type rig struct {
	*Room
	records  map[kv.Key]kv.Record
	revision kv.Revision
	now      cluster.Instant
	queued   []func()
}

func newRig() *rig {
	r := &rig{records: make(map[kv.Key]kv.Record)}
	r.Room = New(r, self)
	r.Resume(0)
	return r
}

func (r *rig) Head(k kv.Key) kv.Record {
	whole := r.Record(k)
	return whole.Head()
}

func (r *rig) Record(k kv.Key) kv.Record { return r.records[k] }
func (r *rig) Now() cluster.Instant      { return r.now }
func (r *rig) Uncertain() error          { return errLost }
func (r *rig) Chore(c command.Command)   { r.Write(command.Write{Command: c}, func(Result) {}) }

func (r *rig) Write(w command.Write, done func(Result)) {
	r.queued = append(r.queued, func() {
		r.revision++
		d := w.Decide(command.Env{Records: r, Revision: r.revision, Present: oneView, RoomBytes: 1 << 20})
		for _, a := range d.Update.Accesses {
			if a.Effect != kv.Keep {
				r.records[a.Key] = a.Record
			}
		}
		done(Result{Answer: d.Answer})
		r.Applied(d.Update)
	})
}

func (r *rig) run() {
	for ; len(r.queued) > 0; r.queued = r.queued[1:] {
		r.queued[0]()
	}
}

type request struct {
	*Waiter
	answers []Result
}

func (r *rig) acquire(owner string) *request {
	q, a := new(request), &command.Acquire{Name: theLock, Owner: owner, TTL: time.Hour, Wait: longWait}
	q.Waiter = r.Start(command.Write{Command: a}, a, func(answer command.Answer, err error) {
		q.answers = append(q.answers, Result{Answer: answer, Err: err})
	})
	return q
}

func (r *rig) release() {
	r.Chore(&command.Release{Name: theLock, Token: command.Inspect(r, theLock).Holders[0].Token})
}

func (q *request) expect(t *testing.T, refusal command.Refusal, err error) {
	t.Helper()
	if len(q.answers) != 1 || q.answers[0].Refusal != refusal || !errors.Is(q.answers[0].Err, err) {
		t.Errorf("the answers are %+v; want one, with refusal %d and error %v", q.answers, refusal, err)
	}
}

func TestAGrantThatCrossesAHangUpPassesOn(t *testing.T) {
	r := newRig()
	first, second := r.acquire("first"), r.acquire("second")
	r.Cancel(first.Waiter, errGone)
	r.run()
	first.expect(t, command.Accepted, errGone)
	second.expect(t, command.Accepted, nil)
	if holder := command.Inspect(r, theLock).Holders[0]; holder.Owner != "second" {
		t.Errorf("%+v holds the lock", holder)
	}
}

func TestAWaitThatIsOverLeavesTheQueue(t *testing.T) {
	r := newRig()
	r.acquire("holder")
	late := r.acquire("late")
	r.run()
	r.now = r.Deadline()
	r.Expire(cluster.LongAgo)
	r.run()
	late.expect(t, command.LockHeld, nil)
	if info := command.Inspect(r, theLock); len(info.Waiters) > 0 || r.Len() > 0 {
		t.Errorf("%v still wait, and %d are in the room", info.Waiters, r.Len())
	}
}

func TestAGrantFromAnOutageIsRenewedBeforeItIsTold(t *testing.T) {
	r := newRig()
	r.acquire("holder")
	next := r.acquire("next")
	r.run()
	r.Suspend()
	r.release()
	r.run()
	granted := r.revision
	r.Resume(granted)
	r.run()
	next.expect(t, command.Accepted, nil)
	if timedAt := r.Record(kv.Locks.Key(theLock)).TimedAt; timedAt <= granted {
		t.Errorf("the TTL runs from %d, and the grant is %d", timedAt, granted)
	}
}

func TestALongOutageAnswersEveryWaiter(t *testing.T) {
	r := newRig()
	r.acquire("holder")
	next := r.acquire("next")
	r.run()
	r.Suspend()
	r.Expire(r.now)
	next.expect(t, command.Accepted, errLost)
}

// strand has an acquire end without an answer while a copy is under way, and returns
// what applies that copy unseen.
func (r *rig) strand(since kv.Revision) (applyCopy func()) {
	q := r.acquire("stray")
	r.queued = nil
	late := command.Write{Command: q.acquire}.Forwarded(self.Boot, 1, since)
	r.onResult(q.Waiter, Result{Err: errLost, Uncertain: true, Stray: &late})
	r.run()
	return func() {
		r.Chore(late.Command)
		r.run()
	}
}

func TestALateGrantThatASnapshotHidesIsGivenBack(t *testing.T) {
	r := newRig()
	r.strand(0)()
	before := command.Inspect(r, theLock).Holders
	r.Skipped()
	r.run()
	if after := command.Inspect(r, theLock).Holders; len(before) != 1 || len(after) != 0 {
		t.Errorf("%v hold the lock before, and %v after", before, after)
	}
}

func TestAStrayIsForgottenOnceItIsOutdated(t *testing.T) {
	r := newRig()
	r.strand(5)
	for i, want := range []int{1, 0} {
		through := kv.Revision(5 + i)
		r.Applied(&kv.Update{Forget: through})
		if len(r.strays.list) != want || len(r.strays.ids) != want {
			t.Errorf("with receipts forgotten through %d, the strays are %+v; want %d", through, r.strays, want)
		}
	}
}
