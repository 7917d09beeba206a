package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/shaper"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

var pausesSuite = suite{
	name: "pauses", about: "how long writes pause when a node is lost, and when it returns",
	rounds: 1, client: viaHTTP, run: runPauses,
	workloads: faultNames,
}

var faultNames = []string{"stop", "kill", "freeze", "isolation", "cut-link", "one-way-loss", "hung-disk"}

const (
	steadyRate = 1000
	// aftermath is how long a pause is watched for after a view change, so that a
	// second one is not missed.
	aftermath = 100 * time.Millisecond
	// viewLimit bounds the wait for a view. It outlasts the longest probation.
	viewLimit = 90 * time.Second

	// rejoin is measured after every fault, and outsider after those of one link.
	rejoin, outsider = "rejoin", "one link, on the node left out"
)

var smallDataset = dataset(1000)

type node = localcluster.Node

// A fault befalls the victim, or its link to one other node.
type fault struct {
	oneLink bool
	strike  strike
}

var faults = map[string]fault{
	"stop": {strike: func(_ *system.Latchkey, victim, _ *node) (func() error, error) { return victim.Start, victim.Stop() }},
	"kill": {strike: func(_ *system.Latchkey, victim, _ *node) (func() error, error) {
		victim.Kill()
		return victim.Start, nil
	}},
	"freeze":       {strike: signals(syscall.SIGSTOP, syscall.SIGCONT)},
	"hung-disk":    {strike: signals(system.HangDisk, system.HangDisk)},
	"isolation":    {strike: shapes(func(w *shaper.Network, victim, _ *node) { w.Around(victim, shaper.Shape{Cut: true}) })},
	"cut-link":     {true, shapes(func(w *shaper.Network, victim, other *node) { w.Between(victim, other, shaper.Shape{Cut: true}) })},
	"one-way-loss": {true, shapes(func(w *shaper.Network, victim, other *node) { w.OneWay(other, victim, shaper.Shape{Cut: true}) })},
}

type strike func(c *system.Latchkey, victim, other *node) (mend func() error, err error)

func signals(begin, end syscall.Signal) strike {
	return func(_ *system.Latchkey, victim, _ *node) (func() error, error) {
		return func() error { return victim.Signal(end) }, victim.Signal(begin)
	}
}

func shapes(harm func(w *shaper.Network, victim, other *node)) strike {
	return func(c *system.Latchkey, victim, other *node) (func() error, error) {
		harm(c.Network, victim, other)
		return func() error {
			c.Network.Heal()
			return nil
		}, nil
	}
}

// pauses has the trials of each row of the table, by strategy.
type pauses map[string]map[string][]time.Duration

func (p pauses) add(row, strategy string, pause time.Duration) {
	if p[row] == nil {
		p[row] = map[string][]time.Duration{}
	}
	p[row][strategy] = append(p[row][strategy], pause)
}

func (b *bench) chosenStrategies() []string {
	return slices.DeleteFunc(lockmgr.Names(), func(name string) bool { return !b.strategies.has(name) })
}

func runPauses(ctx context.Context, b *bench) error {
	found := pauses{}
	for range b.rounds {
		for _, strategy := range b.chosenStrategies() {
			for _, name := range faultNames {
				if !b.workloads.has(name) {
					continue
				}
				// A node that fails again is kept out for longer, so each fault has a new cluster.
				b.fail(ctx, name+" under "+strategy, b.withCluster(ctx, system.Setup{Nodes: 3, Strategy: strategy, Faulty: true}, func(c *system.Latchkey) error {
					return b.strikeEachNode(ctx, c, name, func(row string, pause time.Duration) { found.add(row, strategy, pause) })
				}))
			}
		}
	}
	b.tabulatePauses(found)
	return nil
}

func (b *bench) strikeEachNode(ctx context.Context, c *system.Latchkey, name string, record func(row string, pause time.Duration)) error {
	target := b.ours("", c).target
	if err := smallDataset.Preload(ctx, c.OverGo(), 0); err != nil {
		return err
	}
	t := trial{cluster: c, fault: faults[name], load: load.StartSteady(ctx, target, smallDataset, steadyRate)}
	defer t.load.Stop()
	for _, i := range rand.Perm(len(c.Nodes)) {
		pause, err := t.run(ctx, c.Nodes[i])
		if err != nil {
			return fmt.Errorf("node %d: %w", i+1, err)
		}
		log.Printf("%s: %-12s node %d: %s at a patience of %s, and %s to rejoin", b.Suite, name, i+1,
			report.Time(pause.lost), report.Time(pause.patience), report.Time(pause.back))
		record(name, pause.lost)
		record(rejoin, pause.back)
		if t.oneLink {
			record(outsider, pause.outside)
		}
	}
	return nil
}

type trial struct {
	fault
	cluster *system.Latchkey
	load    *load.Steady
}

// An outcome is the pause on the members when a node is lost and when it is back, and
// that on the node itself. patience is the nodes' mean just before, which shows a noisy machine.
type outcome struct{ lost, back, outside, patience time.Duration }

func (t *trial) run(ctx context.Context, victim *node) (o outcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, viewLimit)
	defer cancel()
	c := t.cluster
	other := c.Without(victim)[rand.IntN(len(c.Nodes)-1)]
	// The wait is random, or each fault would meet the nodes' timers in one phase.
	if err := load.Sleep(ctx, aftermath+rand.N(aftermath)); err != nil {
		return o, err
	}
	patience, err := c.Counter(ctx, "latchkey_patience_seconds")
	if err != nil {
		return o, err
	}
	o.patience = time.Duration(patience / float64(len(c.Nodes)) * float64(time.Second))
	began := time.Now()
	mend, err := t.strike(c, victim, other)
	if err != nil {
		return o, err
	}
	loser := victim
	err = localcluster.Poll(ctx, c.Without(victim), func() error {
		if _, err := localcluster.SharedView(ctx, c.Without(victim)...); err == nil || !t.oneLink {
			return err
		}
		_, err := localcluster.SharedView(ctx, c.Without(other)...)
		if err == nil {
			loser = other
		}
		return err
	})
	if err != nil {
		return o, err
	}
	o.lost, err = t.watch(ctx, began, c.Without(loser)...)
	if t.oneLink && err == nil {
		o.outside, err = t.watch(ctx, began, loser)
	}
	began = time.Now()
	if err := errors.Join(err, mend()); err != nil {
		return o, err
	}
	if _, err := localcluster.WaitView(ctx, c.Nodes...); err != nil {
		return o, err
	}
	o.back, err = t.watch(ctx, began, c.Without(loser)...)
	return o, err
}

// watch waits until the nodes take writes, and returns the longest pause of any since a time.
func (t *trial) watch(ctx context.Context, since time.Time, nodes ...*node) (longest time.Duration, err error) {
	for {
		watched := time.Now()
		if err := load.Sleep(ctx, aftermath); err != nil {
			return 0, err
		}
		flowing := true
		for _, n := range nodes {
			pause, err := t.load.Pause(n.ID-1, since)
			if err != nil {
				return 0, fmt.Errorf("a call to node %d failed: %w", n.ID, err)
			}
			lately, _ := t.load.Pause(n.ID-1, watched.Add(aftermath/2))
			longest, flowing = max(longest, pause), flowing && lately < aftermath/2
		}
		if flowing {
			return longest, nil
		}
	}
}

func (b *bench) tabulatePauses(found pauses) {
	strategies := b.chosenStrategies()
	table := b.table("Pauses, median and worst ("+titles[b.client]+")", slices.Concat([]string{"Fault"}, strategies, []string{"All", "Trials"})...)
	table.Note = fmt.Sprintf("The longest time in which a node that stays in the view acknowledged no write, among three nodes with default settings. "+
		"They take %d writes and as many reads a second between them. In each round, each fault strikes each node once under each strategy.", steadyRate)
	for _, row := range slices.Concat(faultNames, []string{rejoin, outsider}) {
		if found[row] == nil {
			continue
		}
		cells := []string{row}
		var all []time.Duration
		for _, strategy := range strategies {
			cells, all = append(cells, describeSpread(found[row][strategy])), append(all, found[row][strategy]...)
		}
		table.Add(append(cells, describeSpread(all), report.Count(len(all)))...)
	}
}

func spread(trials []time.Duration) (median, worst time.Duration) {
	sorted := slices.Sorted(slices.Values(trials))
	return sorted[len(sorted)/2], sorted[len(sorted)-1]
}

func describeSpread(trials []time.Duration) string {
	if len(trials) == 0 {
		return report.Absent
	}
	median, worst := spread(trials)
	return fmt.Sprintf("%d, %d ms", median.Round(time.Millisecond).Milliseconds(), worst.Round(time.Millisecond).Milliseconds())
}
