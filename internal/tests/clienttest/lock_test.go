package clienttest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func awaitWaiters(t *testing.T, c *client.Client, name string, count int) {
	t.Helper()
	eventually(t, "the queue has its length", func() bool { return len(testkit.Value(c.InspectLock(t.Context(), name)).Waiters) == count })
}

// breakable returns an endpoint that relays to a node until it is frozen.
func breakable(t *testing.T, node string) (endpoint string, freeze func()) {
	var frozen atomic.Bool
	return mock(t, func(w http.ResponseWriter, r *http.Request) {
		if frozen.Load() {
			hang(w, r)
		} else {
			relay(node)(w, r)
		}
	}), func() { frozen.Store(true) }
}

func TestGoroutinesExcludeEachOther(t *testing.T) {
	t.Parallel()
	ctx, c := bounded(t), connect(t, testcluster.Start(t, 1).URL(0))
	var lastToken atomic.Uint64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 10 {
				lock := testkit.Value(c.Lock(ctx, "l"))
				equal(t, lastToken.Swap(uint64(lock.Token())) < uint64(lock.Token()), true)
				item, _ := c.Get(ctx, "n")
				n, _ := strconv.Atoi(string(item.Value))
				testkit.Value(lock.Put(ctx, "n", []byte(strconv.Itoa(n+1))))
				check(t, lock.Unlock(ctx))
			}
		})
	}
	callers.Wait()
	equal(t, string(testkit.Value(c.Get(ctx, "n")).Value), "80")
}

func TestLockAndUnlockAreTwoRequests(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	var requests atomic.Int32
	ctx, c := bounded(t), connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			requests.Add(1)
		}
		relay(node)(w, r)
	}))
	first := testkit.Value(c.Lock(ctx, "l", client.Owner("first & best"), client.LockTTL(time.Hour)))
	var waiter sync.WaitGroup
	waiter.Go(func() { check(t, testkit.Value(c.Lock(ctx, "l", client.LockTTL(time.Hour))).Unlock(ctx)) })
	awaitWaiters(t, c, "l", 1)

	_, err := connect(t, node).TryLock(ctx, "l")
	wantError(t, err, client.ErrLockHeld)
	refusal, _ := errors.AsType[*client.Error](err)
	equal(t, refusal.Holder.Owner, "first & best")
	equal(t, testkit.Value(pull(t, c.ListLocks(ctx, ""))()).Holder.Token, first.Token())
	wantError(t, errorOf(connect(t, node).Lock(ctx, "l", client.MaxWait(20*time.Millisecond))), client.ErrLockHeld)

	check(t, first.Unlock(ctx))
	waiter.Wait()
	equal(t, requests.Load(), 4)
	wantError(t, first.Context().Err(), context.Canceled)
	wantError(t, first.Unlock(ctx), client.ErrLockLost)
}

func TestLockOutlivesItsTTLAndAFrozenNode(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	endpoint, freeze := breakable(t, node)
	ctx, c := bounded(t), connect(t, endpoint, node)
	lock := testkit.Value(c.Lock(ctx, "l", client.LockTTL(3*time.Second)))
	freeze()
	// This waiter's own TTL is over before its turn comes, so it has to renew first.
	granted := make(chan *client.Lock)
	go func() { granted <- testkit.Value(connect(t, node).Lock(ctx, "l", client.LockTTL(2*time.Second))) }()
	goal := lock.Expiry().Add(3500 * time.Millisecond)
	eventually(t, "it has been renewed often", func() bool { check(t, context.Cause(lock.Context())); return lock.Expiry().After(goal) })
	// A context that has ended does not keep the release from being sent.
	lockContext := lock.Context()
	if err := lock.Unlock(lockContext); !errors.Is(err, client.ErrOutcomeUnknown) {
		check(t, err)
	}
	check(t, context.Cause((<-granted).Context()))
}

func TestContextEndsBeforeTheLockPassesOn(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	endpoint, freeze := breakable(t, node)
	ctx, direct := bounded(t), connect(t, node)
	lock := testkit.Value(connect(t, endpoint).Lock(ctx, "l", client.LockTTL(time.Second)))
	freeze()
	successor := testkit.Value(direct.Lock(ctx, "l"))
	wantError(t, context.Cause(lock.Context()), client.ErrLockLost)
	equal(t, time.Now().After(lock.Expiry()), true)
	wantError(t, errorOf(direct.Put(ctx, "a", nil, client.Fence("l", lock.Token()))), client.ErrLockLost)
	testkit.Value(successor.Put(ctx, "a", nil))
}

func TestEveryWriteOfALostLockIsRefused(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	ctx, c := bounded(t), connect(t, node)
	lock := testkit.Value(c.Lock(ctx, "l", client.LockTTL(time.Hour)))
	release := testkit.Value(http.NewRequest(http.MethodDelete, node+"/v1/locks/l?token="+strconv.FormatUint(uint64(lock.Token()), 10), nil))
	testkit.Value(http.DefaultClient.Do(release)).Body.Close() //nolint:bodyclose // It is.

	for _, err := range []error{
		errorOf(lock.Put(ctx, "a", nil)),
		errorOf(lock.Delete(ctx, "a")),
		errorOf(lock.DeletePrefix(ctx, "a")),
		errorOf(lock.Add(ctx, "a", 1)),
		errorOf(lock.Txn(ctx, client.Txn{Then: []client.Op{client.OpPut("a", nil)}})),
		errorOf(lock.Put(lock.Context(), "a", nil)),
		context.Cause(lock.Context()),
		lock.Unlock(ctx),
	} {
		wantError(t, err, client.ErrLockLost)
	}
	// One lock's loss is not taken for another's.
	wantError(t, errorOf(c.Lock(lock.Context(), "inner")), context.Canceled)
}

func TestCancelledAcquireLeavesNothing(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	ctx, direct := bounded(t), connect(t, node)
	acquire := func(ctx context.Context, c *client.Client, name string) {
		wantError(t, errorOf(c.Lock(ctx, name, client.LockTTL(time.Hour))), context.Canceled)
		c.Close()
	}

	t.Run("in the queue", func(t *testing.T) {
		testkit.Value(direct.Lock(ctx, "queue"))
		waiting, cancel := context.WithCancel(ctx)
		var waiter sync.WaitGroup
		waiter.Go(func() { acquire(waiting, connect(t, node), "queue") })
		awaitWaiters(t, direct, "queue", 1)
		cancel()
		waiter.Wait()
		equal(t, len(testkit.Value(direct.InspectLock(ctx, "queue")).Waiters), 0)
	})

	t.Run("crossed by the grant", func(t *testing.T) {
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		acquire(waiting, connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
			if !r.URL.Query().Has("wait") {
				relay(node)(w, r)
				return
			}
			swallow(node, func(w http.ResponseWriter, r *http.Request) {
				testkit.Value(direct.InspectLock(ctx, "crossed"))
				cancel()
				hang(w, r)
			})(w, r)
		})), "crossed")
		wantError(t, errorOf(direct.InspectLock(ctx, "crossed")), client.ErrNotFound)
	})

	t.Run("granted in a batch", func(t *testing.T) {
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		var stuck atomic.Int64
		c := connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/v1/kv/stuck":
				stuck.Add(1)
				hang(w, r)
			case r.URL.Path == "/v1/batch" && waiting.Err() == nil:
				swallow(node, func(w http.ResponseWriter, r *http.Request) {
					testkit.Value(direct.InspectLock(ctx, "batched"))
					cancel()
					hang(w, r)
				})(w, r)
			default:
				relay(node)(w, r)
			}
		}))
		for range 2 { // With two requests in flight, the next call goes in a batch.
			go func() { _, _ = c.Get(waiting, "stuck") }()
		}
		eventually(t, "both reads are in flight", func() bool { return stuck.Load() == 2 })
		wantError(t, errorOf(c.TryLock(waiting, "batched", client.LockTTL(time.Hour))), context.Canceled)
		c.Close()
		wantError(t, errorOf(direct.InspectLock(ctx, "batched")), client.ErrNotFound)
	})

	t.Run("still on its way", func(t *testing.T) {
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		delayed := make(chan *http.Request, 1)
		acquire(waiting, connect(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
			if !r.URL.Query().Has("wait") {
				relay(node)(w, r)
				return
			}
			delayed <- r.Clone(ctx)
			cancel()
			hang(w, r)
		})), "delayed")
		testkit.Value(forward(node, <-delayed)).Body.Close() //nolint:bodyclose // It is.
		wantError(t, errorOf(direct.InspectLock(ctx, "delayed")), client.ErrNotFound)
	})
}

const lateGrantTimeout = 200 * time.Millisecond

// lateGrant returns a client of a node whose grant needs a renewal, since it comes
// after a third of the TTL. The node counts releases.
func lateGrant(t *testing.T, ttl time.Duration, renew http.HandlerFunc) (c *client.Client, releases *atomic.Int32) {
	releases = new(atomic.Int32)
	return connectWith(t, client.Config{Timeout: lateGrantTimeout, Endpoints: []string{mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodPost:
			<-time.After(ttl / 3)
			fmt.Fprint(w, `{"token":32}`)
		case http.MethodPut:
			renew(w, r)
		case http.MethodDelete:
			releases.Add(1)
		}
	})}}), releases
}

func TestWaiterRidesOutAnOutageAfterItsGrant(t *testing.T) {
	t.Parallel()
	const ttl = 300 * time.Millisecond
	var first atomic.Pointer[time.Time]
	c, releases := lateGrant(t, ttl, func(w http.ResponseWriter, r *http.Request) {
		first.CompareAndSwap(nil, new(time.Now()))
		if time.Since(*first.Load()) < 2*lateGrantTimeout {
			refuse(503, "not_applied")(w, r)
		}
	})
	lock, err := c.Lock(t.Context(), "l", client.LockTTL(ttl), client.MaxWait(patience))
	check(t, err)
	equal(t, lock.Token(), 32)
	equal(t, releases.Load(), 0)
}

func TestWaiterCancelledInAnOutageGivesItsGrantBack(t *testing.T) {
	t.Parallel()
	const ttl = 300 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// By then the first renewal has been given up, and the next is not yet due.
	cancelSoon := sync.OnceFunc(func() { time.AfterFunc(2*lateGrantTimeout, cancel) })
	c, releases := lateGrant(t, ttl, func(w http.ResponseWriter, r *http.Request) {
		cancelSoon()
		refuse(503, "not_applied")(w, r)
	})
	wantError(t, errorOf(c.Lock(ctx, "l", client.LockTTL(ttl), client.MaxWait(patience))), context.Canceled)
	c.Close()
	equal(t, releases.Load() > 0, true)
}

func TestWaiterKeepsItsPlaceWhenItsNodeFreezes(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	endpoint, freeze := breakable(t, node)
	ctx, direct := bounded(t), connect(t, node)
	var moved atomic.Bool
	second := mock(t, func(w http.ResponseWriter, r *http.Request) { moved.Store(true); relay(node)(w, r) })

	holder := testkit.Value(direct.Lock(ctx, "l"))
	var waiters sync.WaitGroup
	defer waiters.Wait()
	for i, c := range []*client.Client{connect(t, endpoint, second), direct} {
		waiters.Go(func() { check(t, testkit.Value(c.Lock(ctx, "l", client.Owner(strconv.Itoa(i)))).Unlock(ctx)) })
		awaitWaiters(t, direct, "l", i+1)
	}
	before := testkit.Value(direct.Status(ctx)).Revision
	freeze()
	eventually(t, "the waiter has asked again", func() bool {
		return moved.Load() && testkit.Value(direct.Status(ctx)).Revision > before && len(testkit.Value(direct.InspectLock(ctx, "l")).Waiters) == 2
	})
	equal(t, testkit.Value(direct.InspectLock(ctx, "l")).Waiters[0].Owner, "0")
	check(t, holder.Unlock(ctx))
}

func TestElection(t *testing.T) {
	t.Parallel()
	ctx, c := bounded(t), connect(t, testcluster.Start(t, 1).URL(0))
	next := pull(t, c.Observe(ctx, "leader"))
	wantLeader := func(want string) {
		t.Helper()
		if leader := testkit.Value(next()); string(leader.Value) != want || leader.Elected != (want != "") {
			t.Fatalf("got %+v, want %q", leader, want)
		}
	}
	wantLeader("")
	first := testkit.Value(c.Campaign(ctx, "leader", []byte("a")))
	wantLeader("a")
	elected := make(chan *client.Term)
	go func() { elected <- testkit.Value(c.Campaign(ctx, "leader", []byte("b"))) }()
	awaitWaiters(t, c, "leader", 1)
	check(t, first.Resign(ctx))
	wantLeader("")
	wantLeader("b")
	second := <-elected
	c.Close()
	wantError(t, context.Cause(second.Context()), client.ErrClosed)
}

func TestTheElectionsKeyEndsWithTheTerm(t *testing.T) {
	t.Parallel()
	ctx, c := bounded(t), connect(t, testcluster.Start(t, 1).URL(0))
	two := []byte("2")
	puts := []client.Op{client.OpPut("e", two), client.OpPut("other", two)}
	for name, write := range map[string]func(*client.Term) error{
		"proclaim": func(term *client.Term) error { return term.Proclaim(ctx, two) },
		"put":      func(term *client.Term) error { return errorOf(term.Put(ctx, "e", two)) },
		"tied put": func(term *client.Term) error { return errorOf(term.Put(ctx, "e", two, client.UntilUnlocked())) },
		"add":      func(term *client.Term) error { return errorOf(term.Add(ctx, "e", 1)) },
		"then":     func(term *client.Term) error { return errorOf(term.Txn(ctx, client.Txn{Then: puts})) },
		"else": func(term *client.Term) error {
			return errorOf(term.Txn(ctx, client.Txn{If: []client.Condition{client.Absent("e")}, Else: puts}))
		},
	} {
		term := testkit.Value(c.Campaign(ctx, "e", []byte("1")))
		check(t, write(term))
		equal(t, string(testkit.Value(c.Get(ctx, "e")).Value), "2")
		wantError(t, errorOf(term.Put(ctx, "e", two, client.TTL(time.Hour))), client.ErrBadRequest)
		wantError(t, errorOf(term.Txn(ctx, client.Txn{Then: []client.Op{client.OpPutTTL("e", two, time.Hour)}})), client.ErrBadRequest)
		check(t, term.Resign(ctx))
		if leader := testkit.Value(pull(t, c.Observe(ctx, "e"))()); leader.Elected {
			t.Errorf("after %s, %q still leads", name, leader.Value)
		}
		wantError(t, term.Proclaim(ctx, two), client.ErrLockLost)
	}
	testkit.Value(c.Get(ctx, "other"))
}
