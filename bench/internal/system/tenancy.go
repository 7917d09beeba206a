package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
)

const (
	flooder     = "flooder"
	tenantPause = 200 * time.Millisecond
	// tenantPatience is how long a tenant's call may take before it counts as failed.
	tenantPatience = 5 * time.Second
)

// A flood is what so many callers repeat. A call has its caller's number.
type flood struct {
	name    string
	callers int
	call    func(ctx context.Context, c *clientv3.Client, caller int) error
}

func putOf(bytes int) func(context.Context, *clientv3.Client, int) error {
	value := strings.Repeat("v", bytes)
	return func(ctx context.Context, c *clientv3.Client, caller int) error {
		_, err := c.Put(ctx, fmt.Sprint(flooder, "/w/", caller), value)
		return err
	}
}

const floodedKeys = flooder + "/k/"

var floods = []flood{
	{"none", 0, nil},
	{"small-writes", 1024, putOf(256)},
	{"large-writes", 48, putOf(1 << 20)},
	{"watches", 48, floodWatches},
	{"counts", 96, func(ctx context.Context, c *clientv3.Client, caller int) error {
		// The start varies, so that no count can be remembered.
		from := fmt.Sprintf("%s%07d", floodedKeys, (caller+time.Now().Nanosecond())%1000)
		_, err := c.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(floodedKeys)), clientv3.WithCountOnly())
		return err
	}},
	{"range-transactions", 48, func(ctx context.Context, c *clientv3.Client, _ int) error {
		all := clientv3.Compare(clientv3.Version(floodedKeys), ">", 0).WithPrefix()
		_, err := c.Txn(ctx).If(all).Then(clientv3.OpPut(flooder+"/w/range", "v")).Commit()
		return err
	}},
}

// floodWatches takes 750 watches, which with its like are more than a node has, and writes what they watch.
func floodWatches(ctx context.Context, c *clientv3.Client, caller int) error {
	watcher := clientv3.NewWatcher(c)
	defer watcher.Close()
	key := fmt.Sprint(flooder, "/w/", caller)
	for i := 0; i < 750 && ctx.Err() == nil; i++ {
		events := watcher.Watch(ctx, key)
		go func() {
			for range events { // It only drains them.
			}
		}()
	}
	for load.Sleep(ctx, time.Second) == nil {
		_, _ = c.Put(ctx, key, "v") // The flooder may be refused.
	}
	return nil
}

// Floods names the ways in which a tenant can flood.
func Floods() (names []string) {
	for _, f := range floods {
		names = append(names, f.name)
	}
	return names
}

// A Tenancy is a cluster that has been closed, with a user for each prefix.
type Tenancy struct {
	// flooders has a client for each node.
	tenants, flooders []*clientv3.Client
}

func tenantName(i int) string { return fmt.Sprintf("tenant%03d", i) }

// NewTenancy makes the users through etcd's calls, and gives the flooder so many keys.
func NewTenancy(ctx context.Context, target load.Target, tenants, keys int) (*Tenancy, error) {
	client := func(node int) *clientv3.Client { return target.Conns[node%len(target.Conns)].(*etcdConn).client }
	root, names := client(0), []string{"root", flooder}
	for i := range tenants {
		names = append(names, tenantName(i))
	}
	for first := 0; first < keys; first += 100 {
		var puts []clientv3.Op
		for i := first; i < min(first+100, keys); i++ {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("%s%07d", floodedKeys, i), "v"))
		}
		if _, err := root.Txn(ctx).Then(puts...).Commit(); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		_, user := root.UserAdd(ctx, name, name)
		_, role := root.RoleAdd(ctx, name)
		_, granted := root.UserGrantRole(ctx, name, name)
		err := errors.Join(user, role, granted)
		if err == nil && name != "root" {
			_, err = root.RoleGrantPermission(ctx, name, name+"/", clientv3.GetPrefixRangeEnd(name+"/"), clientv3.PermissionType(clientv3.PermReadWrite))
		}
		if err != nil {
			return nil, fmt.Errorf("making the user %s: %w", name, err)
		}
	}
	t := new(Tenancy)
	_, err := root.AuthEnable(ctx)
	dial := func(into *[]*clientv3.Client, name string, node int) {
		// With a password, the client would sign in again for each stream, and the hashing would be measured.
		var signedIn *clientv3.AuthenticateResponse
		if signedIn, err = client(node).Authenticate(ctx, name, name); err != nil {
			return
		}
		var c *clientv3.Client
		if c, err = clientv3.New(clientv3.Config{Endpoints: client(node).Endpoints(), Token: signedIn.Token, Context: ctx, Logger: zap.NewNop()}); err == nil {
			*into = append(*into, c)
		}
	}
	for i := 0; i < tenants && err == nil; i++ {
		dial(&t.tenants, tenantName(i), i)
	}
	for i := 0; i < len(target.Conns) && err == nil; i++ {
		dial(&t.flooders, flooder, i)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close closes the clients.
func (t *Tenancy) Close() {
	for _, c := range slices.Concat(t.tenants, t.flooders) {
		_ = c.Close()
	}
}

// An Ordeal is how the tenants have fared beside a flood.
type Ordeal struct {
	PutP99, EventP99   time.Duration
	Failed, LostLeases int
	// Cause is that of the first failure or loss.
	Cause error
	// Flooded counts the flooder's calls that have succeeded.
	Flooded int64
}

// A stay is one tenant's part of an ordeal.
type stay struct {
	puts, events []time.Duration
	failures     []error
	lost         error
}

// Endure runs a flood, and measures the tenants once it has gone on for a warm-up.
func (t *Tenancy) Endure(ctx context.Context, name string, warmUp, window time.Duration) (Ordeal, error) {
	f := floods[slices.Index(Floods(), name)]
	flooding, stop := context.WithTimeout(ctx, warmUp+window)
	defer stop()
	var all sync.WaitGroup
	var flooded atomic.Int64
	for i := range f.callers {
		all.Go(func() {
			for flooding.Err() == nil {
				if f.call(flooding, t.flooders[i%len(t.flooders)], i) == nil {
					flooded.Add(1)
				}
			}
		})
	}
	stays, began := make([]stay, len(t.tenants)), time.Now().Add(warmUp)
	for i, c := range t.tenants {
		first := began.Add(tenantPause * time.Duration(i) / time.Duration(len(t.tenants)))
		all.Go(func() { stays[i].live(ctx, c, tenantName(i)+"/key", first, began.Add(window)) })
	}
	all.Wait()
	found := Ordeal{Flooded: flooded.Load()}
	var puts, events []time.Duration
	for _, s := range stays {
		puts, events, found.Failed = append(puts, s.puts...), append(events, s.events...), found.Failed+len(s.failures)
		if found.Cause = cmp.Or(found.Cause, cmp.Or(s.failures...), s.lost); s.lost != nil {
			found.LostLeases++
		}
	}
	found.PutP99, found.EventP99 = p99(puts), p99(events)
	return found, ctx.Err()
}

func p99(took []time.Duration) time.Duration {
	if len(took) == 0 {
		return 0
	}
	slices.Sort(took)
	return took[len(took)*99/100]
}

// live takes its lease and its watch while the flood is on, and then puts at fixed times.
func (s *stay) live(ctx context.Context, c *clientv3.Client, key string, first, end time.Time) {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	try := func(call func(context.Context) error) bool {
		patience, stop := context.WithTimeout(ctx, tenantPatience)
		defer stop()
		err := call(patience)
		if err != nil {
			s.failures = append(s.failures, err)
		}
		return err == nil
	}
	_ = load.Sleep(ctx, time.Until(first)) // The next call reports it too.
	var lease *clientv3.LeaseGrantResponse
	if !try(func(patience context.Context) (err error) {
		if lease, err = c.Grant(patience, 5); err == nil {
			_, err = c.KeepAlive(ctx, lease.ID)
		}
		return err
	}) {
		return
	}
	events := c.Watch(ctx, key, clientv3.WithRev(lease.Revision+1))
	for due := first; due.Before(end) && load.Sleep(ctx, time.Until(due)) == nil; due = due.Add(tenantPause) {
		try(func(patience context.Context) error {
			put, err := c.Put(patience, key, "v", clientv3.WithLease(lease.ID))
			s.puts = append(s.puts, time.Since(due))
			if err == nil {
				err = awaitEvent(patience, events, put.Header.Revision)
				s.events = append(s.events, time.Since(due))
			}
			return err
		})
	}
	try(func(patience context.Context) error {
		left, err := c.TimeToLive(patience, lease.ID)
		if err == nil && left.TTL < 0 {
			s.lost = fmt.Errorf("the lease of %s has expired", key)
		}
		return err
	})
}

func awaitEvent(ctx context.Context, events clientv3.WatchChan, revision int64) error {
	for {
		select {
		case got, open := <-events:
			if !open || got.Err() != nil {
				return cmp.Or(got.Err(), errors.New("the watch has ended"))
			}
			if slices.ContainsFunc(got.Events, func(e *clientv3.Event) bool { return e.Kv.ModRevision == revision }) {
				return nil
			}
		case <-ctx.Done():
			return fmt.Errorf("waiting for the event of revision %d: %w", revision, ctx.Err())
		}
	}
}
