package main

import (
	"context"
	"slices"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var growthSuite = suite{
	name: "growth", about: "more nodes, callers, bytes and keys, and a slower network and disk",
	rounds: 2, client: viaGo, run: runGrowth,
	workloads: []string{"base", "crowd", "keys", "64k", "1m", "5-nodes", "7-nodes", "slow", "slow-lone"},
}

// A variant differs from the base case in one way.
type variant struct {
	name, title string
	data        load.Dataset
	callers     int
}

func runGrowth(ctx context.Context, b *bench) error {
	data := dataset(b.keys)
	table := b.table("Growth ("+titles[b.client]+")", slices.Concat([]string{"Case", "Call", "Of the base"}, figureColumns)...)
	table.Note = "The base is three nodes, 64 callers and " + report.Count(b.keys) + " keys of 256 bytes. All nodes share the machine's cores and disk. " +
		"The slow cases are simulated, for Latchkey alone: a proxy, whose CPU counts as the generator's, adds 1 ms each way between nodes, " +
		"and each fsync of the log takes at least 2 ms."

	// Variants in one group share a cluster, and so the keys that it has loaded.
	for _, group := range []struct {
		setup    system.Setup
		variants []variant
	}{
		{system.Setup{Nodes: 3}, []variant{
			{"base", "Base", data, manyCallers},
			{"crowd", report.Count(b.crowd) + " callers", data, b.crowd},
			{"keys", report.Count(10*b.keys) + " keys", dataset(10 * b.keys), manyCallers},
		}},
		{system.Setup{Nodes: 3}, []variant{{"64k", "512 values of 64 KiB", largeValues, manyCallers}}},
		{system.Setup{Nodes: 3}, []variant{{"1m", "32 values of 1 MiB, 16 callers", load.NewDataset("big-", 32, 1<<20), 16}}},
		{system.Setup{Nodes: 5}, []variant{{"5-nodes", "5 nodes", data, manyCallers}}},
		{system.Setup{Nodes: 7}, []variant{{"7-nodes", "7 nodes", data, manyCallers}}},
		{system.Setup{Nodes: 3, Slow: true}, []variant{
			{"slow", "Slow network and disk (simulated)", data, manyCallers},
			{"slow-lone", "The same, 1 caller", data, 1},
		}},
	} {
		variants := slices.DeleteFunc(group.variants, func(v variant) bool { return !b.workloads.has(v.name) })
		if len(variants) > 0 {
			b.fail(ctx, variants[0].name, b.withCluster(ctx, group.setup, func(cluster *system.Latchkey) error {
				return b.measureVariants(ctx, table, cluster, variants)
			}))
		}
	}
	if large := b.summary("PUT", "keys"); large.Rounds > 0 {
		b.findings("Ten times the keys").share("Writes over "+report.Count(10*b.keys)+" keys, over the base", large, b.summary("PUT", "base"))
	}
	return nil
}

func (b *bench) measureVariants(ctx context.Context, table *report.Table, cluster *system.Latchkey, variants []variant) error {
	loaded := 0
	for _, v := range variants {
		if loaded < v.data.Keys {
			if err := b.preload(ctx, v.name, cluster.OverGo(), v.data, loaded); err != nil {
				return err
			}
			loaded = v.data.Keys
		}
		for _, call := range []struct {
			name     string
			workload load.Workload
		}{{"PUT", load.Put(v.data, v.callers)}, {"GET", load.Get(v.data, v.callers)}} {
			b.settle(ctx)
			for range b.rounds {
				b.measure(ctx, call.name, b.ours(v.name, cluster), call.workload, b.plan())
			}
			if s := b.summary(call.name, v.name); s.Rounds > 0 {
				share := report.RatioOf(s.Rate, b.summary(call.name, "base").Rate)
				table.Add(slices.Concat([]string{v.title, call.name, share.Percent()}, figureCells(s))...)
			}
		}
	}
	return nil
}
