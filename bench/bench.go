package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

const (
	valueBytes  = 256
	manyCallers = 64
	lockCallers = 16
)

var (
	hotKey      = load.NewDataset("hot-", 1, valueBytes)
	largeValues = load.NewDataset("big-", 512, 64<<10)

	titles = map[string]string{
		viaHTTP: "Latchkey, plain HTTP", viaGo: "Latchkey, Go client", etcd: "etcd", nats: "NATS KV",
		staleHTTP: "Latchkey, plain HTTP, stale", staleGo: "Latchkey, Go client, stale",
		viaEtcd: "Latchkey, etcd's client", empty: "Empty gin handler", disk: "Bare fdatasync loop",
	}
)

func dataset(keys int) load.Dataset { return load.NewDataset("key-", keys, valueBytes) }

// A bench is one run of a suite.
type bench struct {
	Suite    string          `json:"suite"`
	Tables   []*report.Table `json:"tables"`
	Samples  []sample        `json:"samples"`
	Failures []string        `json:"failures,omitempty"`

	options
	shop *system.Workshop
}

// A sample is one round of one measurement.
type sample struct {
	Workload string `json:"workload"`
	Subject  string `json:"subject"`
	load.Result
}

// A subject is what a workload runs against.
type subject struct {
	name    string
	target  load.Target
	cluster *system.Latchkey // Nil for other systems.
}

func newBench(o options, s suite, shop *system.Workshop) *bench {
	o.rounds, o.client = cmp.Or(o.rounds, s.rounds), cmp.Or(o.client, s.client)
	return &bench{Suite: s.name, options: o, shop: shop}
}

func (b *bench) table(title string, header ...string) *report.Table {
	table := &report.Table{Title: title, Header: header}
	b.Tables = append(b.Tables, table)
	return table
}

// fail notes an error, if there is one, and lets the other measurements go on.
func (b *bench) fail(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		b.Failures = append(b.Failures, fmt.Sprintf("%s: %s: %v", b.Suite, what, err))
		log.Print("FAILED ", b.Failures[len(b.Failures)-1])
	}
}

// withCluster starts a cluster for the length of one function.
func (b *bench) withCluster(ctx context.Context, setup system.Setup, use func(*system.Latchkey) error) error {
	cluster, err := b.shop.StartLatchkey(ctx, setup)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return use(cluster)
}

// ours is a cluster as the suite's client sees it.
func (b *bench) ours(name string, cluster *system.Latchkey) subject {
	if b.client == viaGo {
		return subject{name, cluster.OverGo(), cluster}
	}
	return subject{name, cluster.OverHTTP(), cluster}
}

func (b *bench) preload(ctx context.Context, name string, target load.Target, data load.Dataset, first int) error {
	log.Printf("%s: loading %s keys into %s", b.Suite, report.Count(data.Keys-first), name)
	if err := data.Preload(ctx, target, first); err != nil {
		return fmt.Errorf("loading %s: %w", name, err)
	}
	return nil
}

// settle, with the next warm-up, lets work that a system has put off finish
// before another is measured.
func (b *bench) settle(ctx context.Context) { _ = load.Sleep(ctx, b.warmUp) }

func (b *bench) plan() load.Plan { return load.Plan{WarmUp: b.warmUp, Window: load.For(b.duration)} }

// measure runs one round and records it.
func (b *bench) measure(ctx context.Context, name string, s subject, workload load.Workload, plan load.Plan) {
	if ctx.Err() != nil {
		return
	}
	result, err := load.Run(ctx, s.target, workload, b.profiling(name, s, plan))
	if err != nil {
		b.fail(ctx, name+" on "+s.name, err)
		return
	}
	b.Samples = append(b.Samples, sample{name, s.name, result})
	log.Printf("%s: %-12s %-22s %8s/s  p50 %-8s p99 %-8s CPU %s + %s", b.Suite, name, s.name, report.Rate(result.Rate),
		report.Time(result.P50), report.Time(result.P99), report.Time(result.ServerCPU), report.Time(result.GeneratorCPU))
}

// profiling makes a plan leave profiles, if they are wanted.
func (b *bench) profiling(name string, s subject, plan load.Plan) load.Plan {
	if b.profile != "" && s.cluster != nil {
		stem := fmt.Sprintf("%s %s %s %d", b.Suite, name, s.name, b.summary(name, s.name).Rounds+1)
		plan.Window = profiled(s.cluster, filepath.Join(b.profile, strings.ReplaceAll(stem, " ", "_")), plan.Window)
	}
	return plan
}

func profiled(cluster *system.Latchkey, stem string, window func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var generator bytes.Buffer
		if err := pprof.StartCPUProfile(&generator); err != nil {
			return err
		}
		node, err := cluster.Profile(ctx, func() error { return window(ctx) })
		pprof.StopCPUProfile()
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(stem+".node.pprof", node, 0o644), os.WriteFile(stem+".generator.pprof", generator.Bytes(), 0o644))
	}
}

func (b *bench) summary(workload, subject string) load.Summary {
	var rounds []load.Result
	for _, s := range b.Samples {
		if s.Workload == workload && s.Subject == subject {
			rounds = append(rounds, s.Result)
		}
	}
	return load.Summarize(rounds)
}

// rotated gives each subject its turn to go first.
func rotated(subjects []subject, round int) []subject {
	first := round % max(1, len(subjects))
	return slices.Concat(subjects[first:], subjects[:first])
}

// findings is a table with one figure in each row.
type findings struct{ *report.Table }

func (b *bench) findings(title string) findings {
	return findings{b.table(title+" ("+titles[b.client]+")", "Measure", "Found")}
}

// share adds a row for a rate beside another, if it was measured.
func (f findings) share(measure string, got, base load.Summary) {
	if got.Rounds > 0 {
		f.Add(measure, fmt.Sprintf("%s/s, %s of %s/s", report.Rate(got.Rate), report.RatioOf(got.Rate, base.Rate).Percent(), report.Rate(base.Rate)))
	}
}

func (f findings) memory(measure string, bytes uint64) { f.Add(measure, report.Bytes(bytes)) }
