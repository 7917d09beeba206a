package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var etcdSuite = suite{
	name: "etcd", about: "Latchkey beside etcd, both through etcd's client",
	rounds: 3, run: runEtcd,
	workloads: []string{"put-lone", "put", "put-hot", "get-lone", "get", "counter", "lock", "64k", "fan-out", "slow-lone", "slow"},
}

var failoverSuite = suite{
	name: "failover", about: "how long writes pause when etcd's leader or Latchkey's coordinator freezes",
	rounds: 10, run: runFailover, workloads: []string{"freeze"},
}

// A bout is some contests on one pair of clusters, which have a dataset.
type bout struct {
	slow     bool
	data     load.Dataset
	contests []contest
}

func runEtcd(ctx context.Context, b *bench) error {
	data, few := dataset(b.keys), smallDataset
	table := b.table("Latchkey beside etcd, both through etcd's client", "Workload", "Latchkey", "etcd", "Ratio", "p99, Latchkey", "p99, etcd", "RssAnon, Latchkey", "RssAnon, etcd")
	table.Note = fmt.Sprintf("Calls a second on three nodes: medians of %d × %s. On the slow network and disk, which are simulated, "+
		"a proxy adds 1 ms each way between nodes, and each sync of either system's log takes at least 2 ms.", b.rounds, b.duration)
	for _, bout := range []bout{
		{false, data, contests(data)},
		{false, largeValues, []contest{{"64k", "PUT of 64 KiB, 64 callers", load.Put(largeValues, manyCallers)}}},
		{false, hotKey, []contest{{"fan-out", "PUT, until " + report.Count(b.crowd) + " watchers have it", system.FanOut(b.crowd)}}},
		{true, few, []contest{
			{"slow-lone", "PUT, 1 caller, slow network and disk", load.Put(few, 1)},
			{"slow", "PUT, 64 callers, slow network and disk", load.Put(few, manyCallers)},
		}},
	} {
		chosen := slices.DeleteFunc(bout.contests, func(c contest) bool { return !b.workloads.has(c.name) })
		if len(chosen) == 0 {
			continue
		}
		b.fail(ctx, chosen[0].name, b.withBoth(ctx, bout.slow, bout.data, func(subjects []subject) error {
			b.hold(ctx, chosen, subjects)
			return nil
		}))
		for _, c := range chosen {
			ours, theirs := b.summary(c.name, viaEtcd), b.summary(c.name, etcd)
			table.Add(c.title, report.Rate(ours.Rate), report.Rate(theirs.Rate), report.RatioOf(ours.Rate, theirs.Rate).String(),
				report.Time(ours.P99), report.Time(theirs.P99), report.Bytes(ours.Memory.Anon), report.Bytes(theirs.Memory.Anon))
		}
	}
	return nil
}

// hold measures each contest on each subject, in every round.
func (b *bench) hold(ctx context.Context, contests []contest, subjects []subject) {
	for round := range b.rounds {
		for _, c := range contests {
			for _, s := range rotated(subjects, round) {
				if c.suits(s) {
					b.settle(ctx)
					b.measure(ctx, c.name, s, c.workload, b.plan())
				}
			}
		}
	}
}

// withBoth starts Latchkey and etcd, each with a dataset, for the length of one function.
func (b *bench) withBoth(ctx context.Context, slow bool, data load.Dataset, use func([]subject) error) error {
	return b.withCluster(ctx, system.Setup{Nodes: 3, Slow: slow, Etcd: true}, func(cluster *system.Latchkey) error {
		peer, err := b.shop.StartEtcd(ctx, system.Setup{Slow: slow})
		if err != nil {
			return err
		}
		defer peer.Close()
		if err := errors.Join(b.preload(ctx, "latchkey", cluster.OverGo(), data, 0), b.preload(ctx, etcd, peer.Target, data, 0)); err != nil {
			return err
		}
		return use([]subject{{viaEtcd, cluster.OverEtcd(), cluster}, {name: etcd, target: peer.Target}})
	})
}

func runFailover(ctx context.Context, b *bench) error {
	table := b.table("The pause in writes when the leading node freezes", "System", "Median", "Shortest", "Longest")
	table.Note = fmt.Sprintf("%d trials, with default settings. One caller writes through the other two nodes with etcd's client, "+
		"and gives each attempt %s.", b.rounds, attemptLimit)
	chart := report.Chart{Title: "Milliseconds without a write when the leading node freezes: median and range. Shorter is better.", Groups: []report.Group{{Title: "Three nodes"}}}
	err := b.withBoth(ctx, false, hotKey, func(subjects []subject) error {
		for _, s := range subjects {
			var trials []time.Duration
			for range b.rounds {
				pause, err := freezeLeader(ctx, s.target)
				if err != nil {
					return err
				}
				trials = append(trials, pause)
			}
			median, worst := spread(trials)
			table.Add(titles[s.name], report.Time(median), report.Time(slices.Min(trials)), report.Time(worst))
			ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
			chart.Groups[0].Bars = append(chart.Groups[0].Bars, report.Bar{
				Label: map[string]string{viaEtcd: "Latchkey", etcd: etcd}[s.name], Rate: ms(median), Min: ms(slices.Min(trials)), Max: ms(worst), Ours: s.name == viaEtcd,
			})
		}
		return nil
	})
	if err != nil || b.chart == "" {
		return err
	}
	return os.WriteFile(b.chart, []byte(chart.SVG()), 0o644)
}

const (
	// attemptLimit is short, since etcd leaves a write unanswered that it has sent to a lost leader.
	attemptLimit = 100 * time.Millisecond
	// frozenTime outlasts etcd's election. mendTime outlasts the probation after which Latchkey
	// forgives a node, so each trial finds three members.
	frozenTime, mendTime = 3 * time.Second, 6 * time.Second
)

func freezeLeader(ctx context.Context, target load.Target) (time.Duration, error) {
	if err := load.Sleep(ctx, mendTime); err != nil {
		return 0, err
	}
	leader, err := system.Leader(ctx, target)
	if err != nil {
		return 0, err
	}
	pid := target.PIDs[leader]
	target.Conns = slices.Delete(slices.Clone(target.Conns), leader, leader+1)
	insist := load.Custom(1, func(context.Context, load.Target) (load.Call, load.Check, error) {
		return func(ctx context.Context, _, node int) (err error) {
			for err = context.DeadlineExceeded; err != nil && ctx.Err() == nil; {
				attempt, cancel := context.WithTimeout(ctx, attemptLimit)
				err = target.Conns[node].Put(attempt, "failover", nil)
				cancel()
			}
			return err
		}, nil, nil
	})
	result, err := load.Run(ctx, target, insist, load.Plan{WarmUp: time.Second, Window: func(ctx context.Context) error {
		return errors.Join(load.Sleep(ctx, aftermath), syscall.Kill(pid, syscall.SIGSTOP), load.Sleep(ctx, frozenTime))
	}})
	return result.Pause, errors.Join(err, syscall.Kill(pid, syscall.SIGCONT))
}
