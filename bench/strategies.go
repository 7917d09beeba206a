package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

var strategiesSuite = suite{
	name: "strategies", about: "the six lock strategies on 3 and 5 nodes",
	rounds: 1, client: viaHTTP, run: runStrategies,
	workloads: []string{"put", "put-hot", "put-home"},
}

var strategySizes = []int{3, 5}

// A pattern is a way for writes to fall on keys and nodes.
type pattern struct {
	name, title string
	data        load.Dataset
	workload    func(data load.Dataset, callers int) load.Workload
}

// A traffic is what a cluster's counters rose by.
type traffic struct{ messages, voided float64 }

type comparison struct {
	*bench
	patterns []pattern
	traffic  map[[2]string]traffic // By workload and subject.
}

func runStrategies(ctx context.Context, b *bench) error {
	c := comparison{bench: b, traffic: map[[2]string]traffic{}}
	for _, p := range []pattern{
		{"put", "spread", dataset(b.keys), load.Put},
		{"put-hot", "one hot key", hotKey, load.Put},
		{"put-home", "stay with one node", load.NewDataset("home-", 0, valueBytes), load.PutAtHome},
	} {
		if b.workloads.has(p.name) {
			c.patterns = append(c.patterns, p)
		}
	}
	for _, nodes := range strategySizes {
		if !b.nodes.has(strconv.Itoa(nodes)) {
			continue
		}
		for range b.rounds {
			for _, strategy := range lockmgr.Names() {
				if b.strategies.has(strategy) {
					b.fail(ctx, strategy, c.measureStrategy(ctx, strategy, nodes))
				}
			}
		}
		c.tabulate(nodes)
	}
	return nil
}

func sized(strategy string, nodes int) string { return fmt.Sprintf("%s %d", strategy, nodes) }

func (c comparison) measureStrategy(ctx context.Context, strategy string, nodes int) error {
	return c.withCluster(ctx, system.Setup{Nodes: nodes, Strategy: strategy}, func(cluster *system.Latchkey) error {
		s := c.ours(sized(strategy, nodes), cluster)
		brief := load.Plan{WarmUp: c.warmUp / 2, Window: load.For(c.duration / 2)}
		for _, p := range c.patterns {
			if err := c.count(ctx, p.name+"-lone", s, p.workload(p.data, 1), brief); err != nil {
				return err
			}
			if err := c.count(ctx, p.name, s, p.workload(p.data, manyCallers), c.plan()); err != nil {
				return err
			}
		}
		return nil
	})
}

// count measures a workload, and notes the traffic of all its calls.
func (c comparison) count(ctx context.Context, name string, s subject, workload load.Workload, plan load.Plan) error {
	before, err := trafficOf(ctx, s.cluster)
	if err != nil {
		return err
	}
	recorded := len(c.Samples)
	c.measure(ctx, name, s, workload, plan)
	if len(c.Samples) == recorded {
		return nil
	}
	after, err := trafficOf(ctx, s.cluster)
	if err != nil {
		return err
	}
	key := [2]string{name, s.name}
	c.traffic[key] = traffic{
		messages: c.traffic[key].messages + after.messages - before.messages,
		voided:   c.traffic[key].voided + after.voided - before.voided,
	}
	return nil
}

func trafficOf(ctx context.Context, cluster *system.Latchkey) (t traffic, err error) {
	t.messages, err = cluster.Counter(ctx, "latchkey_lock_messages_total")
	if err == nil {
		t.voided, err = cluster.Counter(ctx, "latchkey_updates_voided_total")
	}
	return t, err
}

func (c comparison) messagesPerWrite(workload, subject string) string {
	writes := c.summary(workload, subject).Calls
	if writes == 0 {
		return report.Absent
	}
	return report.Number(c.traffic[[2]string{workload, subject}].messages / float64(writes))
}

func (c comparison) tabulate(nodes int) {
	table := c.table(fmt.Sprintf("Lock strategies on %d nodes (%s)", nodes, titles[c.client]),
		"Keys", "Strategy", "1 caller: messages/write", "p50", "64 callers: messages/write", "p50", "p99", "Rate/s", "Of the fastest", "Voided")
	table.Note = "Messages are those of `latchkey_lock_messages_total`; the lone caller takes the nodes in turn."
	for _, p := range c.patterns {
		var fastest float64
		for _, strategy := range lockmgr.Names() {
			fastest = max(fastest, c.summary(p.name, sized(strategy, nodes)).Rate)
		}
		for _, strategy := range lockmgr.Names() {
			name := sized(strategy, nodes)
			many := c.summary(p.name, name)
			if many.Rounds == 0 {
				continue
			}
			table.Add(p.title, strategy, c.messagesPerWrite(p.name+"-lone", name), report.Time(c.summary(p.name+"-lone", name).P50),
				c.messagesPerWrite(p.name, name), report.Time(many.P50), report.Time(many.P99), report.Rate(many.Rate),
				report.RatioOf(many.Rate, fastest).Percent(), report.Count(int(c.traffic[[2]string{p.name, name}].voided)))
		}
	}
}
