package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

var locksSuite = suite{
	name: "locks", about: "locks and watchers, in crowds",
	rounds: 3, client: viaHTTP, run: runLocks,
	workloads: []string{"lock", "watch", "idle-watcher", "idle-waiter"},
}

// waitLimit bounds a wait for something that should take a second or two.
const waitLimit = time.Minute

func runLocks(ctx context.Context, b *bench) error {
	table := b.findings("Locks and watchers on three nodes")
	for _, part := range []struct {
		name    string
		measure func(context.Context, findings, *system.Latchkey) error
	}{
		{"lock", b.measureLocks}, {"watch", b.measureWatched},
		{"idle-watcher", b.measureIdleWatchers}, {"idle-waiter", b.measureIdleWaiters},
	} {
		// A new cluster has no spare heap that would hide what a crowd needs.
		if b.workloads.has(part.name) {
			b.fail(ctx, part.name, b.withCluster(ctx, system.Setup{Nodes: 3}, func(cluster *system.Latchkey) error {
				return part.measure(ctx, table, cluster)
			}))
		}
	}
	return nil
}

func (b *bench) measureLocks(ctx context.Context, table findings, cluster *system.Latchkey) error {
	s := b.ours(b.client, cluster)
	queueing := b.plan()
	queueing.WarmUp *= 3 // The crowd must connect and queue first.
	for range b.rounds {
		b.measure(ctx, "put-lone", s, load.Put(dataset(b.keys), 1), b.plan())
		b.measure(ctx, "lock", s, load.Lock(lockCallers), b.plan())
		b.measure(ctx, "lock-crowd", s, load.Lock(b.crowd+1), queueing)
	}
	few := b.summary("lock", s.name)
	table.share("One lock, 16 callers, over a lone caller's writes", few, b.summary("put-lone", s.name))
	table.share("One lock, "+report.Count(b.crowd)+" waiters, over 16 callers", b.summary("lock-crowd", s.name), few)
	return nil
}

func (b *bench) measureWatched(ctx context.Context, table findings, cluster *system.Latchkey) error {
	s, data := b.ours(b.client, cluster), dataset(b.keys)
	if err := b.preload(ctx, "latchkey", cluster.OverGo(), data, 0); err != nil {
		return err
	}
	for range b.rounds {
		b.measure(ctx, "put", s, load.Put(data, manyCallers), b.plan())
		err := withWatchers(ctx, cluster, b.crowd, func() {
			b.measure(ctx, "put-watched", s, load.Put(data, manyCallers), b.plan())
		})
		if err != nil {
			return err
		}
	}
	table.share("Writes while "+report.Count(b.crowd)+" watchers follow other keys, over none",
		b.summary("put-watched", s.name), b.summary("put", s.name))
	return nil
}

// withWatchers calls work while watchers follow keys and prefixes that nobody
// writes. It fails if a stream ends meanwhile.
func withWatchers(ctx context.Context, cluster *system.Latchkey, count int, work func()) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for i := range count {
		path := fmt.Sprintf("/v1/watch?%s=quiet-%d", []string{"key", "prefix"}[i%2], i)
		stream, err := cluster.HTTP[i%len(cluster.HTTP)].Open(ctx, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		readers.Go(func() {
			defer stream.Close()
			_, _ = io.Copy(io.Discard, stream)
			cancel(errors.New("a watch ended early"))
		})
	}
	work()
	return context.Cause(ctx)
}

func totalAnon(cluster *system.Latchkey) (total uint64) {
	for _, pid := range cluster.PIDs() {
		total += proc.Resident(pid).Anon
	}
	return total
}

// growthEach shares out what the nodes have grown by. It is at least a byte, as
// zero would mean that nothing was measured.
func (b *bench) growthEach(cluster *system.Latchkey, before uint64) uint64 {
	return max(1, (max(totalAnon(cluster), before)-before)/uint64(b.crowd))
}

func (b *bench) measureIdleWatchers(ctx context.Context, table findings, cluster *system.Latchkey) error {
	before := totalAnon(cluster)
	var each uint64
	err := withWatchers(ctx, cluster, b.crowd, func() {
		b.settle(ctx)
		each = b.growthEach(cluster, before)
	})
	if err == nil {
		table.memory("An idle watcher (RssAnon, all nodes)", each)
	}
	return err
}

func (b *bench) measureIdleWaiters(ctx context.Context, table findings, cluster *system.Latchkey) error {
	const lock = "/v1/locks/idle"
	if _, err := cluster.HTTP[0].Call(ctx, http.MethodPost, lock+"?ttl=10m", nil); err != nil {
		return err
	}
	before := totalAnon(cluster)

	var waiters sync.WaitGroup
	defer waiters.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for i := range b.crowd {
		waiters.Go(func() {
			_, err := cluster.HTTP[i%len(cluster.HTTP)].Call(ctx, http.MethodPost, lock+"?wait=10m", nil)
			cancel(errors.Join(errors.New("a waiter stopped waiting"), err))
		})
	}
	err := await(ctx, cluster, func(ctx context.Context) error {
		state, err := system.Decode[struct{ Waiters []struct{} }](ctx, cluster.HTTP[0], http.MethodGet, lock)
		if err == nil && len(state.Waiters) != b.crowd {
			return fmt.Errorf("%d of %d waiters have queued", len(state.Waiters), b.crowd)
		}
		return err
	})
	if err != nil {
		return err
	}
	b.settle(ctx)
	table.memory("An idle waiter (RssAnon, all nodes)", b.growthEach(cluster, before))
	return nil
}

func await(ctx context.Context, cluster *system.Latchkey, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	return localcluster.Poll(ctx, cluster.Nodes, func() error { return check(ctx) })
}

// measureExpiry gives each key the TTL that is left until one moment. A TTL starts
// when its write is applied, so the time measured from that moment errs upwards.
