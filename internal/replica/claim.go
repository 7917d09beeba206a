package replica

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A claim is a client's request for a named lock. It takes several writes: one
// to be granted or queued, and perhaps others to keep its place or to leave.
type claim struct {
	request *Write
	acquire *command.Acquire
	number  uint64
	// until is the end of the client's wait.
	until cluster.Instant
	// writing is set while one of its writes is under way.
	writing bool
	// entered is set once it may be in the lock's queue, or hold the lock.
	entered bool
	// closed is set once its client has been answered, and gone if nobody heard.
	closed, gone bool
}

// claims holds the claims that are queued and have no write under way.
type claims struct {
	byEnd *btree.BTreeG[*claim]
	// byWaiter has a list, since attempts under one idempotency key share a place.
	byWaiter map[kv.Key][]*claim
	count    uint64
}

func newClaims() claims {
	earlier := func(a, b *claim) bool { return a.until < b.until || a.until == b.until && a.number < b.number }
	return claims{byEnd: btree.NewBTreeGOptions(earlier, btree.Options{NoLocks: true}), byWaiter: make(map[kv.Key][]*claim)}
}

func (cs *claims) add(c *claim) {
	k := c.acquire.WaiterKey()
	cs.byEnd.Set(c)
	cs.byWaiter[k] = append(cs.byWaiter[k], c)
}

func (cs *claims) remove(c *claim) {
	k := c.acquire.WaiterKey()
	cs.byEnd.Delete(c)
	if cs.byWaiter[k] = without(cs.byWaiter[k], c); len(cs.byWaiter[k]) == 0 {
		delete(cs.byWaiter, k)
	}
}

func (cs *claims) deadline() cluster.Instant {
	if c, ok := cs.byEnd.Min(); ok {
		return c.until
	}
	return cluster.Never
}

func (r *Replica) startClaim(w *Write, acquire *command.Acquire) {
	r.claims.count++
	c := &claim{request: w, number: r.claims.count, until: r.now.Add(acquire.Wait)}
	c.acquire = acquire.Begin(w.ID, command.Attempt{Member: r.config.Self, Number: c.number})
	w.claim = c
	r.writeClaim(c, command.Write{Command: c.acquire, ID: w.ID, Fingerprint: w.Fingerprint})
}

func (r *Replica) writeClaim(c *claim, step command.Write) {
	c.writing = true
	w := &Write{Write: step}
	w.Done = func(answer command.Answer, err error) {
		c.writing = false
		r.stepClaim(c, w, answer, err)
	}
	r.submit(w)
}

// stepClaim acts on the answer to one of a claim's writes.
func (r *Replica) stepClaim(c *claim, w *Write, answer command.Answer, err error) {
	c.entered = c.entered || errors.Is(err, ErrOutcomeUnknown) || err == nil && answer.Refusal == command.Accepted
	switch {
	case c.gone:
		r.abandon(c)
	case err != nil && c.entered:
		r.loseClaim(c)
	case err != nil, answer.Refusal != command.Accepted:
		r.closeClaim(c, answer, err)
	case w.replayed: // The receipt tells of a grant or a place that may have ended.
		r.writeClaim(c, command.Write{Command: c.acquire.Repeat()})
	// Outside a view the answer is old news, which the next view will check.
	case answer.Queued, r.serving() == nil:
		r.claims.add(c)
	default:
		r.closeClaim(c, answer, nil)
	}
}

func (r *Replica) closeClaim(c *claim, answer command.Answer, err error) {
	if !c.closed {
		c.closed = true
		c.request.Done(answer, err)
	}
}

// loseClaim answers a claim that this node can no longer follow.
func (r *Replica) loseClaim(c *claim) {
	c.gone = true
	r.closeClaim(c, command.Answer{}, r.unavailable(ErrOutcomeUnknown))
	r.abandon(c)
}

// Cancel reports that the client of an acquire has hung up without an answer,
// even if Done has been called. Other writes run their course.
func (r *Replica) Cancel(w *Write) {
	c := w.claim
	if c == nil || c.gone {
		return
	}
	c.gone = true
	r.closeClaim(c, command.Answer{}, fmt.Errorf("%w: the client hung up", ErrOutcomeUnknown))
	if !c.writing {
		r.claims.remove(c)
		r.abandon(c)
	}
}

// abandon takes a claim out of its queue, or releases its grant.
func (r *Replica) abandon(c *claim) {
	if c.entered {
		r.upkeep.chores = append(r.upkeep.chores, c.acquire.Abandon())
	}
}

// wakeClaims checks the claims whose place in a queue an update has changed.
func (r *Replica) wakeClaims(u *kv.Update) {
	for i := range u.Accesses {
		if a := &u.Accesses[i]; a.Key.Space() == kv.Waiters && a.Effect != kv.Keep {
			for _, c := range slices.Clone(r.claims.byWaiter[a.Key]) {
				r.checkClaim(c)
			}
		}
	}
}

// reviewClaims checks every claim, at the start of a view.
func (r *Replica) reviewClaims() {
	for _, c := range r.claims.byEnd.Items() {
		r.checkClaim(c)
	}
}

func (r *Replica) checkClaim(c *claim) {
	var standing command.Standing
	var holder command.Holder
	if _, err := r.store.Read(func(records kv.Scanner) { standing, holder = c.acquire.Standing(records) }); err != nil {
		r.fail(err)
		return
	}
	if standing == command.Waiting {
		return
	}
	r.claims.remove(c)
	// A grant from before this view may have little time left. Resuming renews it.
	if standing == command.Granted && holder.Token > r.session.began {
		r.closeClaim(c, command.Answer{Revision: holder.Token, Holder: holder}, nil)
		return
	}
	r.writeClaim(c, command.Write{Command: c.acquire.Resume(r.now < c.until)})
}

// expireClaims ends the waits that are over or, after too long without a view,
// all of them.
func (r *Replica) expireClaims(before cluster.Instant) {
	for r.claims.byEnd.Len() > 0 {
		c, _ := r.claims.byEnd.Min()
		switch serving := r.serving() != nil; {
		case serving && c.until <= r.now:
			r.claims.remove(c)
			r.writeClaim(c, command.Write{Command: c.acquire.Resume(false)})
		case !serving && r.unservedSince <= before:
			r.claims.remove(c)
			r.loseClaim(c)
		default:
			return
		}
	}
}
