package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

const sharedName = "shared"

// sharers are the users of one lock that several may hold.
type sharers struct {
	// byOwner has every acquire, and holding those whose clients take themselves for holders.
	byOwner map[string]*sharer
	holding []*sharer
	// holders is what the lock's last update left.
	holders []command.Holding
	// highest is the last token that it gave.
	highest kv.Revision
}

type sharer struct {
	command.Sharing
	// asked is when its acquire was first sent, and queued when the lock first listed it.
	asked, queued time.Duration
	// Its client may rely on token until the time until.
	token kv.Revision
	until time.Duration
}

func (w *world) shareLock(done func()) {
	all := &w.clients.sharers
	s := &sharer{Sharing: command.Sharing{Limit: w.limit, Shared: w.limit == 0 && !w.oneIn(3)}, asked: w.now}
	acquire := &command.Acquire{
		Name: sharedName, Owner: fmt.Sprint(w.unique()), Sharing: s.Sharing,
		TTL: command.MinTTL + w.upTo(500*time.Millisecond), Wait: pick(w.rand, 0, 10*time.Second, 10*time.Second),
	}
	if all.byOwner == nil {
		all.byOwner = make(map[string]*sharer)
	}
	all.byOwner[acquire.Owner] = s
	w.write(command.Write{Command: acquire}, func(grant command.Answer) {
		if grant.Refusal != command.Accepted {
			done()
			return
		}
		// Only a renewal tells a client that has waited how long its grant will last.
		renewed := w.now
		w.write(command.Write{Command: &command.Renew{Name: sharedName, Token: grant.Holder.Token}}, func(renewal command.Answer) {
			if renewal.Refusal == command.Accepted {
				s.token, s.until = grant.Holder.Token, renewed+shortest(acquire.TTL)
				w.checkCompany(s)
			}
			w.after(w.upTo(2*w.thinkTime), func() { w.stopSharing(s, done) })
		})
	})
}

func (w *world) stopSharing(s *sharer, done func()) {
	if w.oneIn(5) {
		done() // It dies with the lock in hand.
		return
	}
	s.until = 0
	w.write(command.Write{Command: &command.Release{Name: sharedName, Token: s.token}}, func(command.Answer) { done() })
}

// checkCompany looks at who else believes that it holds the lock, when s begins to.
func (w *world) checkCompany(s *sharer) {
	all := &w.clients.sharers
	all.holding = slices.DeleteFunc(append(all.holding, s), func(other *sharer) bool { return other.until <= w.now })
	if len(all.holding) < 2 {
		return
	}
	w.paths[pathShared]++
	for i, other := range all.holding {
		if other.Sharing == (command.Sharing{}) || other.Limit > 0 && i >= other.Limit || other != s && other.token == s.token {
			w.failf("locks: token %d, with %+v, is one of %d holders", other.token, other.Sharing, len(all.holding))
		}
	}
}

// checkTurns requires that nobody gets in past one who was waiting when it asked. Since
// holders end, nobody then starves.
func (w *world) checkTurns(p *process, f fact) {
	if !slices.ContainsFunc(f.Accesses, func(a kv.Access) bool { return a.Key == kv.Locks.Key(sharedName) }) {
		return
	}
	all := &w.clients.sharers
	var info command.LockInfo
	_, err := p.store.Read(func(records kv.Content) { info = command.Inspect(records, sharedName) })
	w.must(err)
	for _, owner := range info.Waiters {
		waiter := all.byOwner[owner]
		if waiter.queued == 0 {
			waiter.queued = w.now
		}
		for _, h := range info.Holders {
			if !slices.Contains(all.holders, h) && waiter.queued < all.byOwner[h.Owner].asked {
				w.failf("locks: %s gets in past %s, which was waiting before it asked", h.Owner, owner)
			}
		}
	}
	if len(info.Waiters) > 0 && len(info.Holders) < max(w.limit, 1) {
		w.failf("locks: %v wait, though there are only %d holders", info.Waiters, len(info.Holders))
	}
	w.checkSharedTokens(info.Holders)
	all.holders = info.Holders
}

// checkSharedTokens requires that each new holder has a higher token than any before.
func (w *world) checkSharedTokens(holders []command.Holding) {
	all := &w.clients.sharers
	for _, h := range holders {
		if slices.Contains(all.holders, h) {
			continue
		}
		if h.Token <= all.highest {
			w.failf("locks: %s gets the token %d after %d", h.Owner, h.Token, all.highest)
		}
		all.highest = h.Token
	}
}
