package main

import (
	"context"
	"errors"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var againstSuite = suite{
	name: "against", about: "rates and idle processor time beside the latchkey program in -binary",
	rounds: 5, client: viaHTTP, run: runAgainst, workloads: []string{"idle", "get", "put", "put-lone", "put-hot", "64k"},
}

func runAgainst(ctx context.Context, b *bench) error {
	if b.binary == "" {
		return errors.New("name the program to compare with in -binary")
	}
	return b.withCluster(ctx, system.Setup{Nodes: 3}, func(ours *system.Latchkey) error {
		return b.withCluster(ctx, system.Setup{Nodes: 3, Binary: b.binary}, func(theirs *system.Latchkey) error {
			return b.compare(ctx, b.ours("checkout", ours), b.ours("binary", theirs))
		})
	})
}

func (b *bench) compare(ctx context.Context, ours, theirs subject) error {
	rows, subjects, data := b.findings("This checkout beside "+b.binary), []subject{ours, theirs}, dataset(b.keys)
	for _, s := range subjects {
		if err := b.preload(ctx, s.name, s.target, data, 0); err != nil {
			return err
		}
	}
	if b.workloads.has("idle") {
		// Both idle at once, after the last flush of the preload.
		span := time.Duration(b.rounds) * 2 * b.duration
		_ = load.Sleep(ctx, 3*time.Second)
		oursBefore, theirsBefore := proc.CPU(ours.target.PIDs...), proc.CPU(theirs.target.PIDs...)
		if err := load.Sleep(ctx, span); err != nil {
			return err
		}
		each := func(used time.Duration) time.Duration { return time.Duration(float64(used) / 3 / span.Seconds()) }
		got, base := each(proc.CPU(ours.target.PIDs...)-oursBefore), each(proc.CPU(theirs.target.PIDs...)-theirsBefore)
		rows.Add("Processor time of an idle node, each second", report.Time(got)+" beside "+report.Time(base))
	}
	for _, c := range []contest{
		{"get", "Reads", load.Get(data, manyCallers)},
		{"put", "Writes", load.Put(data, manyCallers)},
		{"put-lone", "Writes of one caller", load.Put(data, 1)},
		{"put-hot", "Writes of one key", load.Put(hotKey, manyCallers)},
		{"64k", "Writes of 64 KiB", load.Put(largeValues, manyCallers)},
	} {
		if !b.workloads.has(c.name) {
			continue
		}
		for round := range b.rounds {
			for _, s := range rotated(subjects, round) {
				b.measure(ctx, c.name, s, c.workload, b.plan())
			}
		}
		rows.share(c.title, b.summary(c.name, ours.name), b.summary(c.name, theirs.name))
	}
	return nil
}
