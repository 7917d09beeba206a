package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var peersSuite = suite{
	name: "peers", about: "Latchkey beside etcd and NATS, and the limits of the machine",
	rounds: 3, run: runPeers,
	workloads: []string{"put-lone", "put", "put-hot", "get-lone", "get", "counter", "lock"},
}

// A contest is a workload that several systems run.
type contest struct {
	name, title string
	workload    load.Workload
}

// suits reports whether a subject can run the contest. NATS KV has no lock, and only reads can be stale.
func (c contest) suits(s subject) bool {
	if s.name == staleHTTP || s.name == staleGo {
		return strings.HasPrefix(c.name, "get")
	}
	return c.name != "lock" || s.name != nats
}

func contests(data load.Dataset) []contest {
	return []contest{
		{"put-lone", "PUT, 1 caller", load.Put(data, 1)},
		{"put", "PUT, 64 callers, " + report.Count(data.Keys) + " keys", load.Put(data, manyCallers)},
		{"put-hot", "PUT, 64 callers, one key", load.Put(hotKey, manyCallers)},
		{"get-lone", "GET, 1 caller", load.Get(data, 1)},
		{"get", "GET, 64 callers", load.Get(data, manyCallers)},
		{"counter", "One counter, 64 callers", load.Count(manyCallers)},
		{"lock", "One lock, 16 callers", load.Lock(lockCallers)},
	}
}

func runPeers(ctx context.Context, b *bench) error {
	data := dataset(b.keys)
	chosen := slices.DeleteFunc(contests(data), func(c contest) bool { return !b.workloads.has(c.name) })
	prepare := func(name string, target load.Target) error {
		if !b.workloads.hasAny("put-lone", "put", "get-lone", "get") {
			return nil
		}
		return b.preload(ctx, name, target, data, 0)
	}

	var subjects []subject
	if b.systems.hasAny(viaHTTP, viaGo, staleHTTP, staleGo) {
		cluster, err := b.shop.StartLatchkey(ctx, system.Setup{Nodes: 3})
		if err != nil {
			return err
		}
		defer cluster.Close()
		if err := prepare("latchkey", cluster.OverGo()); err != nil {
			return err
		}
		overHTTP, overGo := cluster.Stale()
		subjects = []subject{{viaHTTP, cluster.OverHTTP(), cluster}, {viaGo, cluster.OverGo(), cluster}, {staleHTTP, overHTTP, cluster}, {staleGo, overGo, cluster}}
		subjects = slices.DeleteFunc(subjects, func(s subject) bool { return !b.systems.has(s.name) })
	}
	for _, other := range []struct {
		name  string
		start func(context.Context) (*system.Peer, error)
	}{{etcd, func(ctx context.Context) (*system.Peer, error) { return b.shop.StartEtcd(ctx, system.Setup{}) }}, {nats, b.shop.StartNATS}} {
		if !b.systems.has(other.name) {
			continue
		}
		peer, err := other.start(ctx)
		if err != nil {
			return err
		}
		defer peer.Close()
		if err := prepare(other.name, peer.Target); err != nil {
			return err
		}
		subjects = append(subjects, subject{name: other.name, target: peer.Target})
	}

	b.hold(ctx, chosen, subjects)
	for range b.rounds {
		b.fail(ctx, "limits", b.measureLimits(ctx, chosen))
	}
	versions, err := b.shop.PeerVersions(ctx)
	b.fail(ctx, "versions", err)
	b.tabulateRatios(chosen, versions)
	b.tabulateLikeWithLike(chosen)
	b.tabulateFigures(chosen)
	if b.chart == "" || ctx.Err() != nil {
		return nil
	}
	return os.WriteFile(b.chart, []byte(b.chartOf(chosen).SVG()), 0o644)
}

// measureLimits measures what no system could beat on this machine, beside the
// workloads that it bounds.
func (b *bench) measureLimits(ctx context.Context, chosen []contest) error {
	for _, callers := range []int{1, manyCallers} {
		if b.systems.has(empty) && slices.ContainsFunc(chosen, func(c contest) bool { return c.workload.Callers == callers }) {
			if err := b.measureEmpty(ctx, limitFor(callers), callers); err != nil {
				return err
			}
		}
	}
	if b.systems.has(disk) && b.workloads.has("put-lone") {
		file, err := b.shop.OpenDisk(valueBytes)
		if err != nil {
			return err
		}
		defer file.Close()
		b.measure(ctx, "put-lone", subject{name: disk}, load.Repeat(1, file.Commit), b.plan())
	}
	return nil
}

func (b *bench) measureEmpty(ctx context.Context, workload string, callers int) error {
	server, call, err := b.shop.StartEmpty(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	b.settle(ctx)
	b.measure(ctx, workload, subject{name: empty, target: server.Target}, load.Repeat(callers, call), b.plan())
	return nil
}

func (b *bench) tabulateRatios(chosen []contest, versions string) {
	rates := b.table("Latchkey's rate over the faster peer's",
		"Workload", "Faster peer", "Plain HTTP", "Go client")
	rates.Note = "A ratio within 20% of 1 is level. The peers are " + versions + "." +
		" NATS reads promise less: any replica answers, and may be behind. The peers' counters are compare-and-swap loops;" +
		" JetStream's counter streams are not part of its KV and are not measured. etcd's lock is its mutex, and NATS KV has none."
	costs := b.table("Latchkey's p99 and peak memory over etcd's",
		"Workload", "p99, plain HTTP", "p99, Go client", "RssAnon", "RSS")
	costs.Note = "RSS also counts mapped files, which the kernel can take back."

	for _, c := range chosen {
		plain, coalesced, theirs := b.summary(c.name, viaHTTP), b.summary(c.name, viaGo), b.summary(c.name, etcd)
		faster, best := report.Absent, 0.0
		for _, peer := range []string{etcd, nats} {
			if rate := b.summary(c.name, peer).Rate; rate > best {
				faster, best = titles[peer], rate
			}
		}
		overHTTP, overGo := report.RatioOf(plain.Rate, best), report.RatioOf(coalesced.Rate, best)
		rates.Add(c.title, faster, overHTTP.Standing(), overGo.Standing())

		memory := plain.Memory.Max(coalesced.Memory)
		row := []string{c.title}
		for _, cost := range []report.Ratio{
			report.RatioOf(plain.P99, theirs.P99), report.RatioOf(coalesced.P99, theirs.P99),
			report.RatioOf(memory.Anon, theirs.Memory.Anon), report.RatioOf(memory.RSS, theirs.Memory.RSS),
		} {
			if cost == 0 {
				row = append(row, report.Absent)
			} else {
				row = append(row, cost.String())
			}
		}
		costs.Add(row...)
	}
}

func (b *bench) tabulateLikeWithLike(chosen []contest) {
	table := b.table("Like with like", "Workload", "Stale over NATS, plain HTTP", "Stale over NATS, Go client", "Plain HTTP, of an empty gin handler")
	table.Note = "With consistency=stale, a read promises what one of NATS does. The empty handler is one process, with as many callers."
	for _, c := range chosen {
		if c.name == "lock" { // Its call is two requests, which wait for others.
			continue
		}
		over := func(subject string, base load.Summary) report.Ratio {
			return report.RatioOf(b.summary(c.name, subject).Rate, base.Rate)
		}
		theirs := b.summary(c.name, nats)
		table.Add(c.title, over(staleHTTP, theirs).Standing(), over(staleGo, theirs).Standing(), over(viaHTTP, b.summary(limitFor(c.workload.Callers), empty)).Percent())
	}
}

// limitFor names the workload under which the empty handler is measured with so many callers.
func limitFor(callers int) string {
	if callers == 1 {
		return "get-lone"
	}
	return "get"
}

var figureColumns = []string{"Rate/s", "Range", "p50", "p99", "CPU/op, servers", "CPU/op, generator", "RssAnon", "RSS"}

func figureCells(s load.Summary) []string {
	return []string{
		report.Rate(s.Rate), report.Rate(s.MinRate) + "–" + report.Rate(s.MaxRate), report.Time(s.P50), report.Time(s.P99),
		report.Time(s.ServerCPU), report.Time(s.GeneratorCPU), report.Bytes(s.Memory.Anon), report.Bytes(s.Memory.RSS),
	}
}

func (b *bench) tabulateFigures(chosen []contest) {
	table := b.table("Three nodes, 256-byte values", append([]string{"Workload", "System"}, figureColumns...)...)
	table.Note = fmt.Sprintf("Medians of %d × %s. CPU is that of all nodes together; memory is the peak of the largest.", b.rounds, b.duration)
	for _, c := range chosen {
		for _, name := range systemNames {
			if s := b.summary(c.name, name); s.Rounds > 0 {
				table.Add(append([]string{c.title, titles[name]}, figureCells(s)...)...)
			}
		}
	}
}

func (b *bench) chartOf(chosen []contest) report.Chart {
	chart := report.Chart{Title: "Operations a second on three nodes: median and range. Each workload has its own scale."}
	for _, c := range chosen {
		group := report.Group{Title: c.title}
		for _, name := range []string{viaGo, viaHTTP, etcd, nats} {
			if s := b.summary(c.name, name); s.Rounds > 0 {
				group.Bars = append(group.Bars, report.Bar{
					Label: titles[name], Rate: s.Rate, Min: s.MinRate, Max: s.MaxRate, Ours: name == viaGo || name == viaHTTP,
				})
			}
		}
		chart.Groups = append(chart.Groups, group)
	}
	return chart
}
