package main

import (
	"context"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

var basicsSuite = suite{
	name: "basics", about: "rates beside an empty gin handler, memory, and the cost of idling",
	rounds: 3, client: viaHTTP, run: runBasics,
	workloads: []string{"put", "get", "put-hot", "idle"},
}

func runBasics(ctx context.Context, b *bench) error {
	table := b.findings("Three nodes and 64 callers, beside an empty gin handler")
	for _, strategy := range lockmgr.Names() {
		if b.strategies.has(strategy) && (strategy == "central" || b.workloads.hasAny("put-hot", "idle")) {
			b.fail(ctx, strategy, b.withCluster(ctx, system.Setup{Nodes: 3, Strategy: strategy}, func(cluster *system.Latchkey) error {
				return b.measureBasics(ctx, table, b.ours(strategy, cluster))
			}))
		}
	}
	var peak proc.Memory
	for _, s := range b.Samples {
		if s.Subject != empty {
			peak = peak.Max(s.Memory)
		}
	}
	table.memory("Peak RssAnon of a node", peak.Anon)
	return nil
}

func (b *bench) measureBasics(ctx context.Context, table findings, s subject) error {
	type line struct {
		name, title string
		workload    load.Workload
	}
	lines := []line{{"put-hot", "Writes to one key", load.Put(hotKey, manyCallers)}}
	if s.name == "central" && b.workloads.hasAny("put", "get") {
		data := dataset(b.keys)
		if err := b.preload(ctx, s.name, s.cluster.OverGo(), data, 0); err != nil {
			return err
		}
		lines = append(lines,
			line{"put", "Writes over " + report.Count(b.keys) + " keys", load.Put(data, manyCallers)},
			line{"get", "Reads", load.Get(data, manyCallers)})
	}

	// Each strategy has its own runs of the empty handler, in case the machine's speed drifts.
	beside := "beside " + s.name
	for range b.rounds {
		for _, l := range lines {
			if b.workloads.has(l.name) {
				b.measure(ctx, l.name, s, l.workload, b.plan())
			}
		}
		if b.workloads.hasAny("put", "get", "put-hot") {
			if err := b.measureEmpty(ctx, beside, manyCallers); err != nil {
				return err
			}
		}
	}
	for _, l := range lines {
		table.share(l.title+", "+s.name, b.summary(l.name, s.name), b.summary(beside, empty))
	}

	if b.workloads.has("idle") {
		b.settle(ctx)
		busiest, err := busiestShare(ctx, s.target.PIDs, b.duration)
		if err != nil {
			return err
		}
		table.Add("An idle node, "+s.name, busiest.Percent()+" of a core")
	}
	return nil
}

// busiestShare returns the share of a core that the busiest process uses for a while.
func busiestShare(ctx context.Context, pids []int, length time.Duration) (report.Ratio, error) {
	start, before := time.Now(), make([]time.Duration, len(pids))
	for i, pid := range pids {
		before[i] = proc.CPU(pid)
	}
	err := load.Sleep(ctx, length)
	var most time.Duration
	for i, pid := range pids {
		most = max(most, proc.CPU(pid)-before[i])
	}
	return report.RatioOf(most, time.Since(start)), err
}
