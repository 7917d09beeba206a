package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
	"github.com/latchkey-kv/latchkey/internal/tests/shaper"
)

var slowSuite = suite{
	name: "slow", about: "the write rate of two healthy nodes beside a slow one",
	rounds: 1, client: viaHTTP, run: runSlow,
	workloads: []string{"far", "thin", "stutter", "follower"},
}

// A handicap slows one node down.
type handicap struct {
	name, title string
	// onFollower is set if that node never votes.
	onFollower bool
	// grace is how long after it begins the rate is measured.
	grace  time.Duration
	strike strike
}

var handicaps = []handicap{
	{"far", "10 ms farther, each way", false, 3 * time.Second,
		shapes(func(w *shaper.Network, victim, _ *node) { w.Around(victim, shaper.Shape{Delay: 10 * time.Millisecond}) })},
	{"thin", "On links of 1 Mbit/s", false, 3 * time.Second,
		shapes(func(w *shaper.Network, victim, _ *node) { w.Around(victim, shaper.Shape{BitsPerSecond: 1e6}) })},
	{"stutter", "Frozen for 200 ms in every 400", false, 3 * time.Second,
		func(_ *system.Latchkey, victim, _ *node) (func() error, error) {
			return shaper.Stutter(victim, 200*time.Millisecond), nil
		}},
	{"follower", "A follower, frozen", true, 0, signals(syscall.SIGSTOP, syscall.SIGCONT)},
}

func runSlow(ctx context.Context, b *bench) error {
	strategies := b.chosenStrategies()
	table := b.table("Write rate beside a slow node ("+titles[b.client]+")", slices.Concat([]string{"The slow node"}, strategies)...)
	table.Note = fmt.Sprintf("%d callers write through the two healthy nodes of three. Each figure is their rate as a share of what it was just before. "+
		"A slow voter has had 3 s to leave the view. It can pass 100%%, since all nodes share the processors.", manyCallers)
	for i, h := range handicaps {
		if !b.workloads.has(h.name) {
			continue
		}
		cells := []string{h.title}
		for j, strategy := range strategies {
			for round := range b.rounds {
				b.fail(ctx, h.name+" under "+strategy, b.measureHandicap(ctx, h, strategy, 1+(i+j+round)%3))
			}
			share := report.RatioOf(b.summary(h.name, strategy).Rate, b.summary("before "+h.name, strategy).Rate)
			cells = append(cells, share.Percent())
		}
		table.Add(cells...)
	}
	return nil
}

func (b *bench) measureHandicap(ctx context.Context, h handicap, strategy string, voter int) error {
	setup := system.Setup{Nodes: 3, Strategy: strategy, Faulty: true, Follower: h.onFollower}
	return b.withCluster(ctx, setup, func(c *system.Latchkey) error {
		s, victim := b.ours(strategy, c), c.Node(voter)
		s.target.Conns = slices.Delete(s.target.Conns[:setup.Nodes], voter-1, voter)
		if h.onFollower {
			victim = c.Node(setup.Nodes + 1)
		}
		workload, window := load.Put(smallDataset, manyCallers), load.For(b.duration/2)
		b.measure(ctx, "before "+h.name, s, workload, load.Plan{WarmUp: b.warmUp, Window: window})
		mend, err := h.strike(c, victim, nil)
		if err != nil {
			return err
		}
		b.measure(ctx, h.name, s, workload, load.Plan{WarmUp: max(h.grace, b.warmUp), Window: window})
		return mend()
	})
}
