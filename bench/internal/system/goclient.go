package system

import (
	"context"

	"github.com/latchkey-kv/latchkey/client"
)

// GoClient calls one node through Latchkey's Go client, with its defaults.
type GoClient struct {
	unable
	client *client.Client
}

func (g GoClient) Put(ctx context.Context, key string, value []byte) error {
	_, err := g.client.Put(ctx, key, value)
	return err
}

func (g GoClient) Get(ctx context.Context, key string) ([]byte, error) {
	item, err := g.client.Get(ctx, key)
	return item.Value, err
}

func (g GoClient) Increment(ctx context.Context, key string) error {
	_, err := g.client.Add(ctx, key, 1)
	return err
}

func (g GoClient) WithLock(ctx context.Context, name string, held func(token uint64)) error {
	lock, err := g.client.Lock(ctx, name)
	if err != nil {
		return err
	}
	held(uint64(lock.Token()))
	return lock.Unlock(ctx)
}
