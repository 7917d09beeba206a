package system

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
)

// These do as Kubernetes's API servers do. Their targets must come from StartEtcd or
// Latchkey.OverEtcd.

const pageKeys = 500

// A Kind is the objects of one resource, and their share of the writes.
type Kind struct {
	load.Dataset
	Percent int
}

// Create writes each key of a dataset if it is absent, as all must be.
func Create(ctx context.Context, target load.Target, data load.Dataset, callers int) error {
	return load.Each(ctx, 0, data.Keys, callers, func(ctx context.Context, i int) error {
		return update(ctx, etcdClient(target, i), data.Key(i), data.Noise(), new(atomic.Int64))
	})
}

// Churn updates random objects if they are unchanged, and adds their keys and values to written.
// Each watcher follows every kind, with previous values, and must see every update.
func Churn(kinds []Kind, callers, watchers int, written *atomic.Int64) load.Workload {
	return load.Custom(callers, func(ctx context.Context, target load.Target) (load.Call, load.Check, error) {
		var updates, events atomic.Int64
		heard := func(e *clientv3.Event) {
			if e.PrevKv != nil {
				events.Add(1)
			}
		}
		var lots []int // A kind has one for each percent.
		revisions := make([][]atomic.Int64, len(kinds))
		for k, kind := range kinds {
			for range kind.Percent {
				lots = append(lots, k)
			}
			revisions[k] = make([]atomic.Int64, kind.Keys)
			err := list(ctx, target, kind.Dataset, func(i int, revision int64) { revisions[k][i].Store(revision) }, clientv3.WithKeysOnly())
			for node := 0; node < watchers && err == nil; node++ {
				err = watchFrom(ctx, etcdClient(target, node), kind.Prefix, heard, clientv3.WithPrefix(), clientv3.WithPrevKV())
			}
			if err != nil {
				return nil, nil, err
			}
		}
		call := func(ctx context.Context, _, node int) error {
			k := lots[rand.IntN(len(lots))]
			i := rand.IntN(kinds[k].Keys)
			key, value := kinds[k].Key(i), kinds[k].Noise()
			defer updates.Add(1)
			defer written.Add(int64(len(key) + len(value)))
			return update(ctx, etcdClient(target, node), key, value, &revisions[k][i])
		}
		check := func(ctx context.Context) error {
			for want := updates.Load() * int64(watchers); events.Load() != want; {
				if load.Sleep(ctx, 10*time.Millisecond) != nil || events.Load() > want {
					return fmt.Errorf("the watches have had %d events with a previous value, want %d", events.Load(), want)
				}
			}
			return nil
		}
		return call, check, nil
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

// List reads a whole dataset in pages, all at the revision of the first.
func List(ctx context.Context, target load.Target, data load.Dataset) error {
	return list(ctx, target, data, func(int, int64) {})
}

func list(ctx context.Context, target load.Target, data load.Dataset, visit func(i int, revision int64), options ...clientv3.OpOption) error {
	var revision int64
	for from := 0; from < data.Keys; from += pageKeys {
		got, err := page(ctx, target, data, from, revision, options...)
		if err != nil {
			return err
		}
		if from == 0 {
			revision = got.Header.Revision
		}
		for i, item := range got.Kvs {
			visit(from+i, item.ModRevision)
		}
	}
	return nil
}

func page(ctx context.Context, target load.Target, data load.Dataset, from int, revision int64, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	options = append(options, clientv3.WithRange(clientv3.GetPrefixRangeEnd(data.Prefix)), clientv3.WithLimit(pageKeys), clientv3.WithRev(revision))
	got, err := etcdClient(target, 0).Get(ctx, data.Key(from), options...)
	if left := data.Keys - from; err == nil && (len(got.Kvs) != min(pageKeys, left) || got.Count != int64(left)) {
		err = fmt.Errorf("a page has %d of %d keys, want %d of %d", len(got.Kvs), got.Count, min(pageKeys, left), left)
	}
	return got, err
}

// ReadBack reads a page, and after a wait the same page at the same revision. It returns
// how long that took.
func ReadBack(ctx context.Context, target load.Target, data load.Dataset, wait time.Duration) (time.Duration, error) {
	first, err := page(ctx, target, data, 0, 0)
	if err != nil {
		return 0, err
	}
	_ = load.Sleep(ctx, wait) // The next call reports it too.
	start := time.Now()
	again, err := page(ctx, target, data, 0, first.Header.Revision)
	if err != nil {
		return 0, err
	}
	took := time.Since(start)
	for i, item := range again.Kvs {
		if !bytes.Equal(item.Value, first.Kvs[i].Value) {
			return 0, fmt.Errorf("%s has changed at revision %d", item.Key, first.Header.Revision)
		}
	}
	return took, nil
}
