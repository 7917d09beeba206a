// Package waiters sees clients' requests for named locks through. One takes
// several writes: the first to be granted or queued, and perhaps others to keep
// its place or to leave.
//
// Each request is answered once. A client hears only of a hold whose TTL is
// fresh, and a hold or a place that no client has heard of is given back.
package waiters

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Host is the replica around a Room.
type Host interface {
	kv.Reader
	Now() cluster.Instant
	Write(w command.Write, done func(Result))
	// Chore repeats a write until it succeeds.
	Chore(command.Command)
	// Uncertain returns the error for a request that the node cannot follow.
	Uncertain() error
}

// A Result is what came of a write.
type Result struct {
	command.Answer
	Err error
	// Uncertain is set if the write may have been applied despite Err.
	Uncertain bool
	// Stray is then the write as it was passed on to a member, if it was.
	Stray *command.Write
}

// A Waiter is one request.
type Waiter struct {
	done    func(command.Answer, error)
	acquire *command.Acquire
	number  uint64
	// until is the end of the client's wait.
	until cluster.Instant
	// writing is set while one of its writes is under way.
	writing bool
	// entered is set once it may be in the lock's queue, or hold the lock.
	entered bool
	// answered is set once done has been called, and gone if nobody heard.
	answered, gone bool
}

func (w *Waiter) answer(a command.Answer, err error) {
	if !w.answered {
		w.answered = true
		w.done(a, err)
	}
}

// A Room holds the waiters that are queued and have no write under way.
type Room struct {
	host  Host
	self  cluster.Member
	byEnd *btree.BTreeG[*Waiter]
	// byKey has lists, since attempts under one idempotency key share a place.
	byKey  map[kv.Key][]*Waiter
	count  uint64
	strays strays
	// While the node serves, began is its revision when it began to, and
	// unservedSince is Never.
	began         kv.Revision
	unservedSince cluster.Instant
}

// New returns the Room of a node that does not serve yet.
func New(host Host, self cluster.Member) *Room {
	earlier := func(a, b *Waiter) bool { return a.until < b.until || a.until == b.until && a.number < b.number }
	return &Room{
		host: host, self: self, unservedSince: host.Now(),
		byEnd: btree.NewBTreeGOptions(earlier, btree.Options{NoLocks: true}), byKey: make(map[kv.Key][]*Waiter),
		strays: strays{chore: host.Chore, ids: make(map[kv.RequestID]bool)},
	}
}

func (r *Room) serving() bool { return r.unservedSince == cluster.Never }

// Len counts the waiters.
func (r *Room) Len() int { return r.byEnd.Len() }

func (r *Room) add(w *Waiter) {
	r.byEnd.Set(w)
	for _, k := range w.acquire.WaiterKeys() {
		r.byKey[k] = append(r.byKey[k], w)
	}
}

func (r *Room) remove(w *Waiter) {
	r.byEnd.Delete(w)
	for _, k := range w.acquire.WaiterKeys() {
		r.byKey[k] = slices.DeleteFunc(r.byKey[k], func(other *Waiter) bool { return other == w })
		if len(r.byKey[k]) == 0 {
			delete(r.byKey, k)
		}
	}
}

// Start begins a request, whose command is acquire.
func (r *Room) Start(request command.Write, acquire *command.Acquire, done func(command.Answer, error)) *Waiter {
	r.count++
	w := &Waiter{done: done, number: r.count, until: r.host.Now().Add(acquire.Wait)}
	w.acquire = acquire.Begin(&request, command.Attempt{Member: r.self, Number: w.number})
	request.Command = w.acquire
	r.write(w, request)
	return w
}

func (r *Room) write(w *Waiter, step command.Write) {
	w.writing = true
	r.host.Write(step, func(result Result) { r.onResult(w, result) })
}

func (r *Room) onResult(w *Waiter, result Result) {
	accepted := result.Err == nil && result.Refusal == command.Accepted
	w.writing, w.entered = false, w.entered || accepted || result.Uncertain
	if result.Stray != nil {
		r.strays.add(stray{*result.Stray, w.acquire.Abandon()})
	}
	switch {
	case w.gone:
		r.abandon(w)
	case result.Err != nil && w.entered:
		r.giveUp(w, r.host.Uncertain())
	case !accepted:
		w.answer(result.Answer, result.Err)
	case result.Replayed: // The receipt tells of a hold or a place that may have ended.
		r.write(w, command.Write{Command: w.acquire.Repeat()})
	// On a node that does not serve, the answer may be old news. Resume checks it.
	case !r.serving():
		r.add(w)
	case result.Queued: // A follower may have applied the next change to the queue already.
		r.add(w)
		r.check(w)
	default:
		w.answer(result.Answer, nil)
	}
}

// Cancel answers a request with err, if it has no answer yet, and gives back what
// it has got. Its client must never hear of a hold.
func (r *Room) Cancel(w *Waiter, err error) {
	if !w.gone {
		r.remove(w)
		r.giveUp(w, err)
	}
}

func (r *Room) giveUp(w *Waiter, err error) {
	w.gone = true
	w.answer(command.Answer{}, err)
	if !w.writing {
		r.abandon(w)
	}
}

// abandon takes a waiter out of its queue, or releases its hold.
func (r *Room) abandon(w *Waiter) {
	if w.entered {
		r.host.Chore(w.acquire.Abandon())
	}
}

// Applied checks the waiters whose place in a queue an update has changed.
func (r *Room) Applied(u *kv.Update) {
	r.strays.applied(u)
	for i := range u.Accesses {
		if a := &u.Accesses[i]; a.Key.Space() == kv.Waiters && a.Effect != kv.Keep && r.serving() {
			for _, w := range slices.Clone(r.byKey[a.Key]) {
				r.check(w)
			}
		}
	}
}

// Skipped reports that a snapshot has taken the place of some updates.
func (r *Room) Skipped() { r.strays.abandonAll() }

// Suspend notes that the node does not serve.
func (r *Room) Suspend() { r.unservedSince = min(r.unservedSince, r.host.Now()) }

// Resume checks every waiter, when the node begins to serve at a revision.
func (r *Room) Resume(began kv.Revision) {
	r.began, r.unservedSince = began, cluster.Never
	for _, w := range r.byEnd.Items() {
		r.check(w)
	}
}

func (r *Room) check(w *Waiter) {
	standing, answer := w.acquire.Standing(r.host)
	if standing == command.Waiting {
		return
	}
	r.remove(w)
	// A hold from before the node served may have little time left. Resuming renews it.
	if standing == command.Granted && answer.Revision > r.began {
		w.answer(answer, nil)
		return
	}
	r.write(w, command.Write{Command: w.acquire.Resume(r.host.Now() < w.until)})
}

// Deadline returns when the first wait is over.
func (r *Room) Deadline() cluster.Instant {
	if w, ok := r.byEnd.Min(); ok && r.serving() {
		return w.until
	}
	return cluster.Never
}

// Expire ends the waits that are over, or all of them if the node has not served
// since before a time.
func (r *Room) Expire(before cluster.Instant) {
	for r.Deadline() <= r.host.Now() {
		w, _ := r.byEnd.Min()
		r.remove(w)
		r.write(w, command.Write{Command: w.acquire.Resume(false)})
	}
	if !r.serving() && r.unservedSince <= before {
		for _, w := range r.byEnd.Items() {
			r.Cancel(w, r.host.Uncertain())
		}
	}
}
