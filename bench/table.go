package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/report"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

var tableSuite = suite{
	name: "table", about: "every feature through every interface, small and large, beside etcd",
	rounds: 1, run: runTable, workloads: featureNames(),
}

const (
	smallKeys = 1000
	// The table has so many cells that each gets only this part of -duration and -warmup.
	tableHaste = 6
)

// The columns, by the names that -systems takes.
const (
	viaGateway   = "latchkey-gateway"
	viaCommands  = "latchkey-commands"
	etcdGateway  = "etcd-gateway"
	etcdCommands = "etcd-commands"
)

// A column is an interface. Latchkey's are compared with the one of etcd that is most like them.
type column struct{ name, title, rival string }

var columns = []column{
	{viaHTTP, "Plain HTTP", etcdGateway}, {viaGo, "Go client", etcd}, {viaEtcd, "gRPC", etcd},
	{viaGateway, "Gateway", etcdGateway}, {viaCommands, "Commands", etcdCommands},
	{etcd, "etcd: gRPC", ""}, {etcdGateway, "etcd: gateway", ""}, {etcdCommands, "etcd: commands", ""},
}

func columnNames() (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}

// A cell is where one feature is measured: one interface of a cluster that holds a dataset.
type cell struct {
	*bench
	subject
	row  string
	data load.Dataset
	// grpc is the same cluster, for what a measurement needs beside the interface.
	grpc load.Target
}

func (c cell) way(node int) system.Way { return system.WayTo(c.target, node) }

func rowName(f feature, keys int) string { return fmt.Sprint(f.name, "@", keys) }

func runTable(ctx context.Context, b *bench) error {
	sizes := slices.Compact([]int{smallKeys, max(10*b.keys/smallKeys, 1) * smallKeys})
	b.duration, b.warmUp = b.duration/tableHaste, b.warmUp/tableHaste
	for _, keys := range sizes {
		b.fail(ctx, report.Count(keys)+" keys", b.withCluster(ctx, system.Setup{Nodes: 3, Etcd: true, Binary: b.binary}, func(cluster *system.Latchkey) error {
			return b.measureTable(ctx, cluster, dataset(keys))
		}))
	}
	b.tabulateFeatures(sizes)
	return nil
}

func (b *bench) measureTable(ctx context.Context, cluster *system.Latchkey, data load.Dataset) error {
	ours := cluster.Ways()
	var cells []cell
	for i, target := range []load.Target{ours.HTTP, ours.Go, ours.GRPC, ours.Gateway, ours.Commands} {
		cells = append(cells, cell{bench: b, subject: subject{columns[i].name, target, cluster}, data: data, grpc: ours.GRPC})
	}
	// The import is the load that all else needs.
	loaders := []cell{cells[len(cells)-1]}
	if b.systems.hasAny(etcd, etcdGateway, etcdCommands) {
		peer, err := b.shop.StartEtcd(ctx, system.Setup{})
		if err != nil {
			return err
		}
		defer peer.Close()
		theirs, err := b.shop.EtcdWays(ctx, peer)
		if err != nil {
			return err
		}
		for _, s := range []subject{{name: etcd, target: theirs.GRPC}, {name: etcdGateway, target: theirs.Gateway}, {name: etcdCommands, target: theirs.Commands}} {
			cells = append(cells, cell{bench: b, subject: s, data: data, grpc: theirs.GRPC})
		}
		loaders = append(loaders, cells[len(cells)-3])
	}
	for _, c := range loaders {
		c.row = rowName(importing, data.Keys)
		if err := importing.measure(ctx, c); err != nil {
			return fmt.Errorf("importing through %s: %w", c.name, err)
		}
		// What a large import leaves to be flushed would slow the next measurement.
		_ = load.Sleep(ctx, time.Duration(data.Keys)*2*time.Microsecond)
	}
	for _, f := range features {
		for range b.rounds {
			for _, c := range cells {
				if !b.workloads.has(f.name) || !b.systems.has(c.name) || ctx.Err() != nil {
					continue
				}
				c.row = rowName(f, data.Keys)
				if err := f.measure(ctx, c); !errors.Is(err, errors.ErrUnsupported) {
					b.fail(ctx, c.row+" on "+c.name, err)
				}
			}
		}
	}
	return nil
}

// repeat measures a workload, unless a call to each node, which warms it, shows that the interface lacks the feature.
func (c cell) repeat(ctx context.Context, callers int, call load.Call) error {
	for node := range c.grpc.Conns {
		if err := call(ctx, 0, node); err != nil {
			return err
		}
	}
	return c.hold(ctx, load.Custom(c.crowdOf(callers), func(context.Context, load.Target) (load.Call, load.Check, error) { return call, nil, nil }))
}

func (c cell) hold(ctx context.Context, workload load.Workload) error {
	c.settle(ctx)
	c.measure(ctx, c.row, c.subject, workload, c.plan())
	return nil
}

func (c cell) byCommands() bool { return c.name == viaCommands || c.name == etcdCommands }

// crowdOf returns how many callers the cell has. Each call of a command is a process.
func (c cell) crowdOf(callers int) int {
	if c.byCommands() {
		return min(callers, 2)
	}
	return callers
}

// once measures a task that is done once, and that says how many keys it has dealt with.
func (c cell) once(ctx context.Context, task func(context.Context) (keys int, _ error)) error {
	var keys int
	plan := load.Plan{Window: func(ctx context.Context) (err error) {
		keys, err = task(ctx)
		return err
	}}
	span, err := load.Observe(ctx, c.target, c.profiling(c.row, c.subject, plan))
	if err == nil {
		result := span.Over(keys)
		c.Samples = append(c.Samples, sample{c.row, c.name, result})
		log.Printf("%s: %-12s %-22s %s keys in %s, CPU of the servers %s a key", c.Suite, c.row, c.name, report.Count(keys), report.Time(span.Length()), report.Time(result.ServerCPU))
	}
	return err
}

func (b *bench) tabulateFeatures(sizes []int) {
	shown := slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !b.systems.has(c.name) })
	table := b.table("Every feature through every interface, on three nodes", "Feature", "Keys")
	table.Note = "Calls a second, or keys a second where a row says so, and in brackets the ratio to etcd. Plain HTTP is set beside etcd's gateway, " +
		"the Go client beside its gRPC, and the commands beside etcdctl and etcdutl. The commands have two callers at most. etcd has no import, so " +
		"16 callers send it transactions. Without leases, an interface ties its key to a lock, and gives it a TTL to end by. " +
		"TTLs are whole seconds, so those that end together are spread over one, which counts."
	for _, c := range shown {
		table.Header = append(table.Header, c.title)
	}
	for _, f := range slices.Concat([]feature{importing}, features) {
		for _, keys := range sizes {
			if !b.workloads.has(f.name) {
				continue
			}
			row := []string{f.title, report.Count(keys)}
			for _, c := range shown {
				if f.name == importing.name && c.rival != "" {
					c.rival = etcd
				}
				rate := b.summary(rowName(f, keys), c.name).Rate
				text := report.Rate(rate)
				if ratio := report.RatioOf(rate, b.summary(rowName(f, keys), c.rival).Rate); ratio != 0 {
					text += " (" + ratio.String() + ")"
				}
				row = append(row, text)
			}
			table.Add(row...)
		}
	}
}
