package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

var soakSuite = suite{
	name: "soak", about: "view changes and failed calls under saturating load, for -soak",
	rounds: 1, client: viaGo, run: runSoak, workloads: []string{"soak"},
}

func runSoak(ctx context.Context, b *bench) error {
	const callers, soakSlice = 192, 30 * time.Second
	return b.withCluster(ctx, system.Setup{Nodes: 3}, func(c *system.Latchkey) error {
		data, s := dataset(b.keys), b.ours("latchkey", c)
		before, err := localcluster.WaitView(ctx, c.Nodes...)
		if err != nil {
			return err
		}
		// Slices keep the record of the calls small.
		for left := b.soak; left > 0 && ctx.Err() == nil; left -= soakSlice {
			b.measure(ctx, "soak", s, load.Put(data, callers), load.Plan{Window: load.For(min(left, soakSlice))})
		}
		ctx, cancel := context.WithTimeout(ctx, viewLimit)
		defer cancel()
		after, err := localcluster.WaitView(ctx, c.Nodes...)
		if err != nil {
			return fmt.Errorf("the nodes do not return to one view: %w", err)
		}
		for _, e := range after.ElectionsAfter(before.Epoch) {
			log.Printf("%s: view %d began at %s, because %s", b.Suite, e.Epoch, e.At.Local().Format(time.TimeOnly), e.Detail)
		}
		found, changes := b.summary("soak", s.name), int(after.Epoch-before.Epoch)
		rows := b.findings(fmt.Sprintf("%s of saturating writes from %d callers", b.soak, callers))
		rows.Add("Writes a second", report.Rate(found.Rate))
		rows.Add("Longest pause", report.Time(found.Pause))
		rows.Add("View changes", report.Count(changes))
		rows.Add("Failed calls", map[bool]string{true: "none", false: "some"}[len(b.Failures) == 0])
		return nil
	})
}
