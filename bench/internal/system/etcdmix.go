package system

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
)

// These workloads need more of etcd's API than load.Conn has. Their targets must come from
// StartEtcd or Latchkey.OverEtcd.

func etcdClient(target load.Target, node int) *clientv3.Client {
	return target.Conns[node%len(target.Conns)].(*etcdConn).client
}

// watchFrom starts a watch, and returns once it is in force.
func watchFrom(ctx context.Context, c *clientv3.Client, key string, heard func(*clientv3.Event), options ...clientv3.OpOption) error {
	responses := c.Watch(ctx, key, append(options, clientv3.WithCreatedNotify())...)
	if first := <-responses; !first.Created || first.Err() != nil {
		return errors.Join(errors.New("a watch does not start"), first.Err())
	}
	go func() {
		for r := range responses {
			for _, e := range r.Events {
				heard(e)
			}
		}
	}()
	return nil
}

// Kubernetes does as API servers do with a preloaded dataset. Each node has a watch of all the keys,
// with their previous values. Of 100 calls, 50 update a key if it is unchanged, 49 read one, and one
// lists 500 in pages of 100. Every watch must see every update.
func Kubernetes(data load.Dataset, callers int) load.Workload {
	return load.Custom(callers, func(ctx context.Context, target load.Target) (load.Call, load.Check, error) {
		var updates, events atomic.Int64
		var err error
		for node := range target.Conns {
			count := func(*clientv3.Event) { events.Add(1) }
			err = errors.Join(err, watchFrom(ctx, etcdClient(target, node), data.Prefix, count, clientv3.WithPrefix(), clientv3.WithPrevKV()))
		}
		cached := make([]atomic.Int64, data.Keys)
		call := func(ctx context.Context, _, node int) error {
			c, i := etcdClient(target, node), rand.IntN(data.Keys)
			switch n := rand.IntN(100); {
			case n == 0:
				return listPages(ctx, c, data, i)
			case n < 50:
				_, err := target.Conns[node].Get(ctx, data.Key(i))
				return err
			}
			defer updates.Add(1)
			return update(ctx, c, data.Key(i), data.Value(nil, i, rand.Uint64()), &cached[i])
		}
		check := func(ctx context.Context) error {
			for want := updates.Load() * int64(len(target.Conns)); events.Load() != want; {
				if load.Sleep(ctx, 10*time.Millisecond) != nil || events.Load() > want {
					return fmt.Errorf("the watches have had %d events, want %d", events.Load(), want)
				}
			}
			return nil
		}
		return call, check, err
	})
}

func update(ctx context.Context, c *clientv3.Client, key string, value []byte, revision *atomic.Int64) error {
	for {
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision.Load())
		swap, err := c.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, string(value))).Else(clientv3.OpGet(key)).Commit()
		if err != nil {
			return err
		}
		if swap.Succeeded {
			revision.Store(swap.Header.Revision)
			return nil
		}
		revision.Store(swap.Responses[0].GetResponseRange().Kvs[0].ModRevision)
	}
}

func listPages(ctx context.Context, c *clientv3.Client, data load.Dataset, near int) error {
	const pages, size = 5, 100
	first, revision := min(near, data.Keys-pages*size), int64(0)
	for page := range pages {
		from := first + page*size
		got, err := c.Get(ctx, data.Key(from), clientv3.WithRange(clientv3.GetPrefixRangeEnd(data.Prefix)), clientv3.WithLimit(size), clientv3.WithRev(revision))
		if err != nil {
			return err
		}
		if len(got.Kvs) != size || got.Count != int64(data.Keys-from) {
			return fmt.Errorf("a page has %d of %d keys, want %d of %d", len(got.Kvs), got.Count, size, data.Keys-from)
		}
		if page == 0 {
			revision = got.Header.Revision
		}
	}
	return nil
}

// FanOut puts a key, and waits until all its watchers have the event. They are spread over the nodes.
func FanOut(watchers int) load.Workload {
	return load.Custom(1, func(ctx context.Context, target load.Target) (load.Call, load.Check, error) {
		const key = "watched"
		var waiting sync.WaitGroup
		err := load.Each(ctx, 0, watchers, len(target.Conns), func(_ context.Context, i int) error {
			return watchFrom(ctx, etcdClient(target, i), key, func(*clientv3.Event) { waiting.Done() })
		})
		return func(ctx context.Context, _, node int) error {
			waiting.Add(watchers)
			if err := target.Conns[node].Put(ctx, key, []byte("changed")); err != nil {
				return err
			}
			heard := make(chan struct{})
			go func() {
				waiting.Wait()
				close(heard)
			}()
			select {
			case <-heard:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}, nil, err
	})
}

// Leader returns the place in a target of the node that leads, or coordinates.
func Leader(ctx context.Context, target load.Target) (int, error) {
	for node := range target.Conns {
		c := etcdClient(target, node)
		status, err := c.Status(ctx, c.Endpoints()[0])
		if err != nil || status.Leader == status.Header.MemberId {
			return node, err
		}
	}
	return 0, errors.New("no node leads")
}
