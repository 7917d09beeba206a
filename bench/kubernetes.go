package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var kubernetesSuite = suite{
	name: "kubernetes", about: "a large Kubernetes cluster's load on Latchkey and on etcd, through etcd's client",
	rounds: 1, run: runKubernetes, workloads: []string{"fleet", "pods"},
}

// A duel is a table with one figure of each system in a row.
type duel struct{ *report.Table }

func (b *bench) duel(title string) duel { return duel{b.table(title, "Measure", "Latchkey", "etcd")} }

func (d duel) set(measure string, s subject, figure string) {
	row := slices.IndexFunc(d.Rows, func(cells []string) bool { return cells[0] == measure })
	if row < 0 {
		row = len(d.Rows)
		d.Add(measure, report.Absent, report.Absent)
	}
	d.Rows[row][map[string]int{viaEtcd: 1, etcd: 2}[s.name]] = figure
}

func (d duel) setWrites(measure string, s subject, found load.Summary) {
	d.set(measure+": a second", s, report.Rate(found.Rate))
	d.set(measure+": p99", s, report.Time(found.P99))
	d.set(measure+": RssAnon", s, report.Bytes(found.Memory.Anon))
}

// inTurn starts Latchkey and then etcd, each alone on the machine, for the length of one function.
func (b *bench) inTurn(ctx context.Context, what string, setup system.Setup, use func(subject) error) {
	setup.Etcd, setup.History = true, b.history
	if b.systems.has(viaEtcd) {
		b.fail(ctx, what+" on Latchkey", b.withCluster(ctx, setup, func(cluster *system.Latchkey) error {
			return use(subject{viaEtcd, cluster.OverEtcd(), cluster})
		}))
	}
	if b.systems.has(etcd) && setup.Nodes == 3 {
		peer, err := b.shop.StartEtcd(ctx, setup)
		if err == nil {
			defer peer.Close()
			err = use(subject{name: etcd, target: peer.Target})
		}
		b.fail(ctx, what+" on etcd", err)
	}
}

func runKubernetes(ctx context.Context, b *bench) error {
	rows := b.duel("A large Kubernetes cluster, through etcd's client")
	rows.Note = fmt.Sprintf("Three nodes with %s of history, and 64 callers whose every write is a compare-and-put. Of the fleet's writes, "+
		"87%% are leases of 870 bytes, 8%% nodes of 55 KB, 3%% pods of 10 KB and 2%% events of 1 KB. It has %s of each, and three clients "+
		"watch them all. Disk bytes are counted at the device, once the history is full.", b.history, report.Count(b.objects))
	if b.workloads.has("fleet") {
		b.inTurn(ctx, "fleet", system.Setup{Nodes: 3}, func(s subject) error { return b.measureFleet(ctx, rows, s) })
	}
	if b.workloads.has("pods") {
		b.inTurn(ctx, "pods", system.Setup{Nodes: 3}, func(s subject) error { return b.measurePods(ctx, rows, s) })
	}
	return nil
}

func (b *bench) measureFleet(ctx context.Context, rows duel, s subject) error {
	kind := func(name string, bytes, percent int) system.Kind {
		return system.Kind{Dataset: load.NewDataset("/registry/"+name+"/", b.objects, bytes), Percent: percent}
	}
	fleet := []system.Kind{kind("leases", 870, 87), kind("minions", 55_000, 8), kind("pods", 10_000, 3), kind("events", 1000, 2)}
	for _, k := range fleet {
		if err := system.Create(ctx, s.target, k.Dataset, manyCallers); err != nil {
			return err
		}
	}
	var written atomic.Int64
	var toDisk, byCallers uint64
	plan := load.Plan{WarmUp: b.warmUp + b.history, Window: func(ctx context.Context) error {
		before, err := proc.DeviceWrites(b.dir)
		written.Store(0)
		err = errors.Join(err, load.Sleep(ctx, b.duration))
		after, errAfter := proc.DeviceWrites(b.dir)
		toDisk, byCallers = toDisk+after-before, byCallers+uint64(written.Load())
		return errors.Join(err, errAfter)
	}}
	for range b.rounds {
		b.measure(ctx, "fleet", s, system.Churn(fleet, manyCallers, 3, &written), plan)
	}
	if found := b.summary("fleet", s.name); found.Rounds == b.rounds {
		rows.setWrites("The fleet's writes", s, found)
		rows.set("Bytes to each disk, for each byte written", s, report.RatioOf(toDisk/uint64(len(s.target.PIDs)), byCallers).String())
	}
	return nil
}

func (b *bench) measurePods(ctx context.Context, rows duel, s subject) error {
	pods, name := load.NewDataset("/registry/pods/", b.keys, 6000), report.Count(b.keys)+" pods of 6 KB"
	took, err := medianTime(1, func() error { return system.Create(ctx, s.target, pods, manyCallers) })
	if err != nil {
		return err
	}
	rows.set("Creates of "+name+": a second", s, report.Rate(float64(pods.Keys)/took.Seconds()))

	var past string
	for range b.rounds {
		b.measure(ctx, "pods", s, system.Churn([]system.Kind{{Dataset: pods, Percent: 100}}, manyCallers, 0, new(atomic.Int64)),
			load.Plan{WarmUp: b.warmUp, Window: func(ctx context.Context) error {
				took, err := system.ReadBack(ctx, s.target, pods, b.duration)
				b.fail(ctx, "a read of the past on "+s.name, err)
				past = report.Time(took)
				return nil
			}})
	}
	rows.setWrites("Their updates", s, b.summary("pods", s.name))
	rows.set(fmt.Sprintf("A page %s back, under those updates", b.duration), s, past)

	b.settle(ctx)
	var listed time.Duration
	listErr := b.profiling("pages", s, load.Plan{Window: func(ctx context.Context) (err error) {
		listed, err = medianTime(3, func() error { return system.List(ctx, s.target, pods) })
		return err
	}}).Window(ctx)
	count, countErr := medianTime(11, func() error {
		keys, err := system.WayTo(s.target, 0).Count(ctx, pods.Prefix)
		return counted(pods.Keys, keys, err)
	})
	rows.set("All of them, in pages of 500", s, report.Time(listed))
	rows.set("A count", s, report.Time(count))
	return errors.Join(listErr, countErr)
}

func medianTime(trials int, do func() error) (time.Duration, error) {
	times := make([]time.Duration, trials)
	for i := range times {
		start := time.Now()
		if err := do(); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	median, _ := spread(times)
	return median, nil
}
