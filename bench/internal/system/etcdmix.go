package system

import (
	"context"
	"errors"
	"sync"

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
