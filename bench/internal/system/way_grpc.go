package system

import (
	"context"
	"fmt"
	"math/rand/v2"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
)

const (
	// etcdTxnOps is the most that etcd takes by default.
	etcdTxnOps = 128
	// etcdPageKeys makes few pages, since etcd counts the keys that follow each.
	etcdPageKeys  = 10_000
	importCallers = 16
	leaseSeconds  = 600
)

func (c *etcdConn) GetAt(ctx context.Context, key string, revision int64) ([]byte, error) {
	got, err := c.client.Get(ctx, key, clientv3.WithRev(revision))
	if err != nil {
		return nil, err
	}
	if len(got.Kvs) == 0 {
		return nil, fmt.Errorf("%s is absent", key)
	}
	return got.Kvs[0].Value, nil
}

func (c *etcdConn) Get(ctx context.Context, key string) ([]byte, error) { return c.GetAt(ctx, key, 0) }

// Revision returns the present one of a cluster that is called through gRPC.
func Revision(ctx context.Context, target load.Target) (int64, error) {
	got, err := etcdClient(target, 0).Get(ctx, "any")
	if err != nil {
		return 0, err
	}
	return got.Header.Revision, nil
}

func (c *etcdConn) List(ctx context.Context, prefix string) (keys int, _ error) {
	for from, revision := prefix, int64(0); ; {
		page, err := c.client.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(etcdPageKeys), clientv3.WithRev(revision))
		if err != nil {
			return 0, err
		}
		if keys += len(page.Kvs); !page.More {
			return keys, nil
		}
		if from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"; revision == 0 {
			revision = page.Header.Revision
		}
	}
}

func (c *etcdConn) Export(ctx context.Context, prefix string) (int, error) {
	return c.List(ctx, prefix)
}

// freshEnd ends the range of a prefix at another key each time, so that no system can remember its count.
func freshEnd(prefix string) string { return fmt.Sprint(prefix, "~", rand.Uint64()) }

func (c *etcdConn) Count(ctx context.Context, prefix string) (int, error) {
	got, err := c.client.Get(ctx, prefix, clientv3.WithRange(freshEnd(prefix)), clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	return int(got.Count), nil
}

func (c *etcdConn) Txn(ctx context.Context, absent string, puts []Pair) error {
	var then []clientv3.Op
	for _, p := range puts {
		then = append(then, clientv3.OpPut(string(p.Key), string(p.Value)))
	}
	result, err := c.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(absent), "=", 0)).Then(then...).Commit()
	return held(err == nil && result.Succeeded, err)
}

// Import is what a program of one's own would do at best, since etcd has no command for it.
func (c *etcdConn) Import(data load.Dataset) (func(context.Context) error, error) {
	return func(ctx context.Context) error {
		return load.Each(ctx, 0, (data.Keys+etcdTxnOps-1)/etcdTxnOps, importCallers, func(ctx context.Context, batch int) error {
			var puts []Pair
			for i := batch * etcdTxnOps; i < min((batch+1)*etcdTxnOps, data.Keys); i++ {
				puts = append(puts, Pair{[]byte(data.Key(i)), data.Value(nil, i, 0)})
			}
			return c.Txn(ctx, "absent", puts)
		})
	}, nil
}

func (c *etcdConn) Watch(ctx context.Context, key string, heard func([]byte)) error {
	for response := range c.client.Watch(ctx, key) {
		if err := response.Err(); err != nil {
			return err
		}
		for _, event := range response.Events {
			heard(event.Kv.Value)
		}
	}
	return nil
}

func (c *etcdConn) putOnLease(ctx context.Context, key string, seconds int64) (clientv3.LeaseID, error) {
	lease, err := c.client.Grant(ctx, seconds)
	if err != nil {
		return 0, err
	}
	_, err = c.client.Put(ctx, key, "", clientv3.WithLease(lease.ID))
	return lease.ID, err
}

func (c *etcdConn) PutFor(ctx context.Context, key string, seconds int64) error {
	_, err := c.putOnLease(ctx, key, seconds)
	return err
}

func (c *etcdConn) Lease(ctx context.Context, key string) error {
	id, err := c.putOnLease(ctx, key, leaseSeconds)
	if err == nil {
		_, err = c.client.Revoke(ctx, id)
	}
	return err
}

func (c *etcdConn) Backup(ctx context.Context, path string) error {
	snapshot, err := c.client.SnapshotWithVersion(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Snapshot.Close()
	return saveAs(path, snapshot.Snapshot)
}
