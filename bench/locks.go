package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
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
	name: "locks", about: "locks, watchers and TTLs, in crowds",
	rounds: 3, client: viaHTTP, run: runLocks,
	workloads: []string{"lock", "watch", "ttl", "idle-watcher", "idle-waiter"},
}

// waitLimit bounds a wait for something that should take a second or two.
const waitLimit = time.Minute

func runLocks(ctx context.Context, b *bench) error {
	table := b.findings("Locks, watchers and TTLs on three nodes")
	for _, part := range []struct {
		name    string
		measure func(context.Context, findings, *system.Latchkey) error
	}{
		{"lock", b.measureLocks}, {"watch", b.measureWatched}, {"ttl", b.measureExpiry},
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
func (b *bench) measureExpiry(ctx context.Context, table findings, cluster *system.Latchkey) error {
	data, start := load.NewDataset("ttl-", b.keys, valueBytes), time.Now()
	if err := b.preload(ctx, "latchkey", cluster.OverGo(), data, 0); err != nil {
		return err
	}
	epoch, err := cluster.Epoch(ctx)
	if err != nil {
		return err
	}
	// The plain load has shown how long it takes to write the keys.
	const margin = time.Second
	due := time.Now().Add(2*time.Since(start) + 2*margin)
	log.Printf("%s: setting TTLs that end in %s", b.Suite, report.Time(time.Until(due)))
	err = load.Each(ctx, 0, data.Keys, data.Callers(), func(ctx context.Context, i int) error {
		if time.Until(due) < margin {
			return errors.New("the TTLs could not all be set before the first would end")
		}
		return cluster.Go[i%len(cluster.Go)].PutFor(ctx, data.Key(i), data.Value(nil, i, 0), time.Until(due))
	})
	if err != nil {
		return err
	}
	if err := errors.Join(load.Sleep(ctx, time.Until(due)-margin), data.Check(ctx, cluster.HTTP[0])); err != nil {
		return fmt.Errorf("before the TTLs ended: %w", err)
	}
	// A list of half-deleted keys is costly, so the count in the status is polled first.
	count := func(ctx context.Context) (struct{ Keys int }, error) {
		return system.Decode[struct{ Keys int }](ctx, cluster.HTTP[0], http.MethodGet, "/v1/status")
	}
	before, err := count(ctx)
	if err != nil {
		return err
	}
	err = await(ctx, cluster, func(ctx context.Context) error {
		if now, err := count(ctx); err != nil || now.Keys > before.Keys-data.Keys {
			return errors.Join(errors.New("keys outlive their TTL"), err)
		}
		for _, node := range cluster.HTTP {
			page, err := system.Decode[struct{ Items []struct{} }](ctx, node, http.MethodGet, "/v1/kv?limit=1&prefix="+data.Prefix)
			if err != nil || len(page.Items) > 0 {
				return errors.Join(errors.New("keys outlive their TTL"), err)
			}
		}
		return nil
	})
	took := time.Since(due)
	if err != nil {
		return err
	}
	if took <= 0 {
		return fmt.Errorf("the TTLs ended %s early", -took)
	}
	after, err := cluster.Epoch(ctx)
	if err != nil {
		return err
	}
	table.Add(report.Count(data.Keys)+" TTLs that end together are gone", "after "+report.Time(took))
	table.Add("The view meanwhile", fmt.Sprintf("epoch %d, then %d", epoch, after))
	return nil
}
