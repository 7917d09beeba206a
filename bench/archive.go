package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var archiveSuite = suite{
	name: "archive", about: "what the archive costs, what it lacks after a SIGKILL of all nodes, and restores from it and from etcd's file",
	rounds: 6, client: viaHTTP, run: runArchive,
	workloads: []string{"shipping", "loss", "restore"},
}

func runArchive(ctx context.Context, b *bench) error {
	rows := b.findings("The archive of three nodes")
	rows.Note = "It is encrypted, and lies on the nodes' disk. Values are random, and so do not compress. Memory is RssAnon, and then with mapped files."
	for _, name := range []string{"shipping", "loss", "restore"} {
		if b.workloads.has(name) {
			b.fail(ctx, name, map[string]func(context.Context, findings) error{
				"shipping": b.measureShipping, "loss": b.measureLoss, "restore": b.measureRestores,
			}[name](ctx, rows))
		}
	}
	return nil
}

func putNoise(data load.Dataset) load.Workload {
	return load.Custom(manyCallers, func(_ context.Context, target load.Target) (load.Call, load.Check, error) {
		return func(ctx context.Context, _, node int) error {
			return target.Conns[node].Put(ctx, data.Key(rand.IntN(data.Keys)), data.Noise())
		}, nil, nil
	})
}

func (b *bench) measureShipping(ctx context.Context, rows findings) error {
	return b.withCluster(ctx, system.Setup{Nodes: 3}, func(plain *system.Latchkey) error {
		return b.withCluster(ctx, system.Setup{Nodes: 3, Archived: true}, func(archived *system.Latchkey) error {
			for round := range b.rounds {
				for _, s := range rotated([]subject{b.ours("plain", plain), b.ours("archived", archived)}, round) {
					b.measure(ctx, "put", s, putNoise(dataset(b.keys)), b.plan())
					b.settle(ctx)
				}
			}
			with, without := b.summary("put", "archived"), b.summary("put", "plain")
			rows.share("Writes with the archive, over those without", with, without)
			rows.Add("The nodes' processor time for each", report.RatioOf(with.ServerCPU, without.ServerCPU).Percent())
			return nil
		})
	})
}

func (b *bench) measureLoss(ctx context.Context, rows findings) error {
	var losses []time.Duration
	for range b.rounds {
		err := b.withCluster(ctx, system.Setup{Nodes: 3, Archived: true}, func(cluster *system.Latchkey) error {
			lost, err := b.loseAll(ctx, cluster)
			losses = append(losses, lost)
			return err
		})
		if err != nil {
			return err
		}
	}
	log.Printf("%s: lost %v", b.Suite, losses)
	slices.Sort(losses)
	rows.Add("Writes that it lacks after a SIGKILL of all nodes: median", report.Time(losses[len(losses)/2]))
	rows.Add(fmt.Sprintf("The worst of %d", len(losses)), report.Time(slices.Max(losses)))
	return nil
}

// loseAll kills all nodes under load, and returns how long before that the first write was acknowledged which a
// restore lacks. Each caller numbers its writes to one key, so the restored value says which those are.
func (b *bench) loseAll(ctx context.Context, cluster *system.Latchkey) (lost time.Duration, _ error) {
	data, conns := dataset(manyCallers), b.ours("", cluster).target.Conns
	acknowledged := make([][]time.Time, manyCallers)
	writing, stop := context.WithCancel(ctx)
	var callers sync.WaitGroup
	for i := range acknowledged {
		callers.Go(func() {
			for conns[i%len(conns)].Put(writing, data.Key(i), binary.BigEndian.AppendUint64(data.Noise(), uint64(len(acknowledged[i])))) == nil {
				acknowledged[i] = append(acknowledged[i], time.Now())
			}
		})
	}
	err := load.Sleep(ctx, b.duration+rand.N(time.Second))
	for _, node := range cluster.Nodes {
		_ = node.Signal(syscall.SIGKILL) // It fails only if the node is dead already.
	}
	killed := time.Now()
	stop()
	callers.Wait()
	if err != nil {
		return 0, err
	}
	restored, _, err := b.shop.Restore(ctx, cluster.Archive()...)
	if err != nil {
		return 0, err
	}
	defer restored.Close()
	if err := restored.Start(ctx); err != nil {
		return 0, err
	}
	for i, times := range acknowledged {
		value, err := restored.HTTP[0].Get(ctx, data.Key(i))
		if err != nil {
			return 0, err
		}
		if next := int(binary.BigEndian.Uint64(value[valueBytes:])) + 1; next < len(times) {
			lost = max(lost, killed.Sub(times[next]))
		}
	}
	return lost, nil
}

func (b *bench) measureRestores(ctx context.Context, rows findings) error {
	const itemBytes = 1 << 10
	data := load.NewDataset("key-", max(b.mib/8, 1)<<20/itemBytes, itemBytes)
	return b.withCluster(ctx, system.Setup{Nodes: 1, Archived: true, Etcd: true}, func(cluster *system.Latchkey) error {
		log.Printf("%s: loading %s keys", b.Suite, report.Count(data.Keys))
		order, conn := rand.Perm(data.Keys), cluster.Go[0]
		err := load.Each(ctx, 0, data.Keys, data.Callers(), func(ctx context.Context, i int) error { return conn.Put(ctx, data.Key(order[i]), data.Noise()) })
		if err != nil {
			return err
		}
		began := time.Now()
		file, err := cluster.EtcdSnapshot(ctx)
		if err != nil {
			return err
		}
		size := report.Bytes(uint64(data.Keys * itemBytes))
		rows.Add("Saving etcd's file of "+size+", in values of 1 KiB", report.Time(time.Since(began)))
		want, err := cluster.Nodes[0].Status(ctx)
		if err != nil {
			return err
		}
		if err := cluster.Nodes[0].Stop(); err != nil {
			return err
		}
		b.fail(ctx, "from the archive", b.timeRestore(ctx, rows, "Restoring "+size+" from the archive", want.Digest, cluster.Archive()...))
		return b.timeRestore(ctx, rows, "Restoring it from etcd's file", want.Digest, file)
	})
}

func (b *bench) timeRestore(ctx context.Context, rows findings, title, digest string, source ...string) error {
	b.settle(ctx)
	began := time.Now()
	restored, peak, err := b.shop.Restore(ctx, source...)
	if err != nil {
		return err
	}
	defer restored.Close()
	rows.Add(title, report.Time(time.Since(began)))
	rows.Add("Its peak memory", report.Bytes(peak.Anon)+", "+report.Bytes(peak.RSS))
	if err := restored.Start(ctx); err != nil {
		return err
	}
	got, err := restored.Nodes[0].Status(ctx)
	if err == nil && got.Digest != digest {
		return fmt.Errorf("the digest is %s, and was %s", got.Digest, digest)
	}
	return err
}
