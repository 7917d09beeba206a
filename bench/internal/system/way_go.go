package system

import (
	"context"
	"errors"
	"time"

	"github.com/latchkey-kv/latchkey/client"
)

func (g GoClient) GetAt(ctx context.Context, key string, revision int64) ([]byte, error) {
	item, err := g.client.Get(ctx, key, client.AtRevision(client.Revision(revision)))
	return item.Value, err
}

func (g GoClient) List(ctx context.Context, prefix string) (keys int, _ error) {
	for _, err := range g.client.List(ctx, prefix) {
		if err != nil {
			return 0, err
		}
		keys++
	}
	return keys, nil
}

func (g GoClient) Export(ctx context.Context, prefix string) (int, error) { return g.List(ctx, prefix) }

func (g GoClient) Txn(ctx context.Context, absent string, puts []Pair) error {
	txn := client.Txn{If: []client.Condition{client.Absent(absent)}}
	for _, p := range puts {
		txn.Then = append(txn.Then, client.OpPut(string(p.Key), p.Value))
	}
	result, err := g.client.Txn(ctx, txn)
	return held(result.Succeeded, err)
}

func (g GoClient) Watch(ctx context.Context, key string, heard func([]byte)) error {
	for event, err := range g.client.Watch(ctx, key) {
		if err != nil {
			return err
		}
		heard(event.Changes[0].Value)
	}
	return nil
}

func (g GoClient) Lease(ctx context.Context, key string) (putErr error) {
	err := g.WithLock(ctx, key, func(token uint64) {
		_, putErr = g.client.Put(ctx, key, nil, client.Fence(key, client.Revision(token)), client.UntilUnlocked())
	})
	return errors.Join(err, putErr)
}

func (g GoClient) PutFor(ctx context.Context, key string, seconds int64) error {
	_, err := g.client.Put(ctx, key, nil, client.TTL(time.Duration(seconds)*time.Second))
	return err
}

func (g GoClient) Backup(ctx context.Context, path string) error {
	backup, err := g.client.Backup(ctx)
	if err != nil {
		return err
	}
	defer backup.Close()
	return saveAs(path, backup)
}
