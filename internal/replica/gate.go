package replica

import (
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/store"
)

// A Scope is the keys that a read may look at.
type Scope struct {
	// name is empty if the read is of many keys.
	name string
}

// Everything is the scope of a read of many keys.
var Everything Scope

// Named returns the scope of the key or the lock with this name.
func Named(name string) Scope { return Scope{name} }

// A Gate tells any goroutine whether it may read the store at once. The readers
// note that they came, and the replica changes all else.
type Gate struct {
	serving atomic.Bool
	// used is set if a read has come since the replica last looked.
	used atomic.Bool
	// leaseUntil and vouched are instants, and the rest are revisions.
	leaseUntil, vouched atomic.Int64
	applied             atomic.Uint64
	// received and touched are the highest updates received in this view: of all,
	// and of those that write each stripe.
	received atomic.Uint64
	touched  [lockmgr.Stripes]atomic.Uint64
	// amended is the same for those that change the records of tenants. Every request
	// waits for it, so that none that follows a revocation is served as before.
	amended atomic.Uint64
	sweeps  pendingSweeps
	store   *store.Store
}

func newGate(s *store.Store) *Gate {
	g := &Gate{store: s}
	g.leaseUntil.Store(int64(cluster.LongAgo))
	g.vouched.Store(int64(cluster.LongAgo))
	return g
}

// Open reports whether the store, read from here on, is linearizable for a
// request that arrived before now. Calling it keeps the node's lease renewed.
func (g *Gate) Open(now cluster.Instant, scope Scope) bool {
	if !g.used.Load() { // Most reads then leave the cache line shared.
		g.used.Store(true)
	}
	return g.WouldOpen(now, scope)
}

func (g *Gate) takeUse() bool { return g.used.Load() && g.used.Swap(false) }

// WouldOpen is Open for an onlooker, which asks for no lease.
func (g *Gate) WouldOpen(now cluster.Instant, scope Scope) bool {
	return int64(now) < g.leaseUntil.Load() && g.awaited(scope) <= kv.Revision(g.applied.Load())
}

// Alone is Open for a read that trusts no clock. Only a node that is a majority by itself
// passes, since its lease has no end.
func (g *Gate) Alone(scope Scope) bool { return g.WouldOpen(cluster.Never-1, scope) }

// Serving reports whether the node takes requests, as a member or as a follower.
func (g *Gate) Serving() bool { return g.serving.Load() }

// Vouched returns when the node was last known to serve with a majority.
func (g *Gate) Vouched() cluster.Instant { return cluster.Instant(g.vouched.Load()) }

// awaited returns the last received update that a read must wait for.
func (g *Gate) awaited(scope Scope) kv.Revision {
	if scope.name == "" {
		return kv.Revision(g.received.Load())
	}
	return max(g.lastTouch(kv.StripeOf(scope.name)), g.lastSweep(scope.name), g.lastAmendment())
}

func (g *Gate) lastAmendment() kv.Revision { return kv.Revision(g.amended.Load()) }

// Amending reports whether a change to the records of tenants may have been answered, and is not yet applied here.
func (g *Gate) Amending() bool { return g.amended.Load() > g.applied.Load() }

func (g *Gate) lastTouch(s lockmgr.Stripe) kv.Revision { return kv.Revision(g.touched[s].Load()) }

// lastSweep returns the last received update that may delete a key without holding its stripe.
func (g *Gate) lastSweep(name string) kv.Revision {
	if !g.sweeping() {
		return 0
	}
	k, byOwner := kv.Data.Key(name), g.sweeps.ofAnyOwner()
	// The store knows the key's owner only if no update that writes the key is pending.
	if byOwner != 0 && g.lastTouch(kv.StripeOf(name)) <= kv.Revision(g.applied.Load()) {
		// If this fails, so does the read that follows.
		_, _ = g.store.ReadAt(kv.Present, func(records kv.Content) {
			r := records.Head(k)
			byOwner = g.sweeps.ofOwner(r.Owner())
		})
	}
	return max(g.sweeps.ofSpans(k), byOwner)
}

func (g *Gate) sweeping() bool { return !g.sweeps.empty() }

func raise(mark *atomic.Uint64, to kv.Revision) {
	if mark.Load() < uint64(to) {
		mark.Store(uint64(to))
	}
}

// touch notes a received update, before it is acknowledged.
func (g *Gate) touch(u *kv.Update) {
	raise(&g.received, u.Revision)
	g.sweeps.add(u)
	if u.Deferred != nil {
		for _, k := range u.Deferred.Keys {
			raise(&g.touched[k.Stripe()], u.Revision)
		}
	}
	for i := range u.Accesses {
		if a := &u.Accesses[i]; a.Effect != kv.Keep {
			raise(&g.touched[a.Key.Stripe()], u.Revision)
			if a.Key == kv.TenancyKey {
				raise(&g.amended, u.Revision)
			}
		}
	}
}

// reset forgets the updates of earlier views, once those that survive are applied.
func (g *Gate) reset() {
	applied := g.applied.Load()
	if g.received.Load() <= applied {
		return
	}
	g.received.Store(0)
	g.amended.Store(0)
	g.sweeps.clear()
	for i := range g.touched {
		if g.touched[i].Load() > applied {
			g.touched[i].Store(0)
		}
	}
}

// close drops the lease, before any other node can hear that the view is over.
func (g *Gate) close(now cluster.Instant) {
	g.leaseUntil.Store(int64(cluster.LongAgo))
	g.vouched.Store(min(g.vouched.Load(), int64(now)))
	g.serving.Store(false)
}

func (g *Gate) open() { g.serving.Store(true) }

// follow publishes when a follower last heard that its member serves. It has no lease.
func (g *Gate) follow(at cluster.Instant) { g.vouched.Store(int64(at)) }

func (g *Gate) reach(applied kv.Revision) {
	g.applied.Store(uint64(applied))
	g.sweeps.reach(applied)
}

// vouch publishes when a majority last answered, and the lease that this gave.
func (g *Gate) vouch(at, leaseUntil cluster.Instant) {
	if int64(leaseUntil) != g.leaseUntil.Load() {
		g.leaseUntil.Store(int64(leaseUntil))
	}
	if at != cluster.LongAgo && int64(at) != g.vouched.Load() {
		g.vouched.Store(int64(at))
	}
}
