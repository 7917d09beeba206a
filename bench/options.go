package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/lockmgr"
)

// The names that -systems takes.
const (
	viaHTTP   = "latchkey-http"
	viaGo     = "latchkey-go"
	staleHTTP = "latchkey-http-stale"
	staleGo   = "latchkey-go-stale"
	etcd      = "etcd"
	nats      = "nats"
	empty     = "empty"
	disk      = "disk"
)

// viaEtcd is Latchkey through etcd's client, which has suites of its own.
const viaEtcd = "latchkey-etcd"

var systemNames = []string{viaHTTP, viaGo, staleHTTP, staleGo, etcd, nats, empty, disk}

type suite struct {
	name, about string
	rounds      int
	client      string // How Latchkey is called. Empty for both ways.
	workloads   []string
	run         func(context.Context, *bench) error
}

var suites = []suite{
	tableSuite, peersSuite, etcdSuite, kubernetesSuite, largeSuite, failoverSuite, apiserverSuite, basicsSuite, locksSuite, strategiesSuite, operationsSuite, growthSuite,
	pausesSuite, slowSuite, soakSuite, againstSuite, historySuite, tenantsSuite, archiveSuite,
}

type options struct {
	suites                                []suite
	systems, workloads, strategies, nodes choice
	client                                string
	objects, mib, flow, tenants           int
	lone                                  bool
	rounds, keys, crowd                   int
	duration, warmUp, soak, history       time.Duration
	dir, json, chart, profile, binary     string
}

// A choice is a list flag. An empty one chooses everything.
type choice []string

func (c choice) has(name string) bool { return len(c) == 0 || slices.Contains(c, name) }

func (c choice) hasAny(names ...string) bool { return slices.ContainsFunc(names, c.has) }

func (c *choice) String() string { return strings.Join(*c, ",") }

func (c *choice) Set(list string) error {
	*c = append(*c, strings.Split(list, ",")...)
	return nil
}

func (c choice) within(what string, known []string) error {
	for _, name := range c {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s %q is unknown; choose from %s", what, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (o *options) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.Var(&o.systems, "systems", "in peers, measure only these `names`: "+strings.Join(systemNames, ",")+"; in kubernetes and large: "+viaEtcd+","+etcd+"; in table: "+strings.Join(columnNames(), ","))
	flags.Var(&o.workloads, "workloads", "measure only these `names`, from the lists above")
	flags.Var(&o.strategies, "strategies", "in basics, strategies, pauses and slow, measure only these `names`")
	flags.Var(&o.nodes, "nodes", "in strategies, measure only clusters of this `size`: 3 or 5")
	flags.StringVar(&o.client, "client", "", "outside peers, call Latchkey through `http or go` (default: the suite's own)")
	flags.IntVar(&o.rounds, "rounds", 0, "repeat each measurement this often (default: the suite's own)")
	flags.DurationVar(&o.duration, "duration", 2*time.Second, "length of one measurement")
	flags.DurationVar(&o.warmUp, "warmup", 500*time.Millisecond, "load before each measurement")
	flags.DurationVar(&o.soak, "soak", 10*time.Minute, "length of the soak")
	flags.StringVar(&o.binary, "binary", "", "in against, compare with the latchkey program at this `path`; in table, measure it")
	flags.IntVar(&o.keys, "keys", 100_000, "keys in the dataset, and pods in kubernetes; table, operations and growth use ten times as many")
	flags.IntVar(&o.objects, "objects", 5000, "objects of each kind in the fleet")
	flags.DurationVar(&o.history, "history", time.Minute, "in kubernetes and large, the age of history that both systems keep; 0 leaves their defaults")
	flags.IntVar(&o.tenants, "tenants", 100, "tenants beside the flooder")
	flags.IntVar(&o.mib, "mib", 8<<10, "in large, the size of the data; archive restores an eighth of it")
	flags.IntVar(&o.flow, "flow", 25, "in large, the MiB/s of writes during the catch-up")
	flags.BoolVar(&o.lone, "lone", false, "in large, run one node of Latchkey, and no etcd")
	flags.IntVar(&o.crowd, "crowd", 1000, "watchers and waiters in locks, and the most callers in growth")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "keep data under this `directory`, which must be on a real disk")
	flags.StringVar(&o.json, "json", "", "write the tables and every round's figures to this `file`")
	flags.StringVar(&o.chart, "chart", "", "write an SVG chart of peers or failover to this `file`")
	flags.StringVar(&o.profile, "profile", "", "write CPU profiles of a node and of the load generator to this `directory`")
	flags.Usage = func() {
		out := flags.Output()
		fmt.Fprint(out, "Usage: go -C bench run . [FLAGS] [SUITE...]\n\nSuites (default: peers) and their workloads:\n")
		for _, s := range suites {
			fmt.Fprintf(out, "  %-11s %s\n  %-11s   %s\n", s.name, s.about, "", strings.Join(s.workloads, ","))
		}
		fmt.Fprint(out, "\nFlags (relative paths start at bench/):\n")
		flags.PrintDefaults()
	}
	return flags
}

// parse takes flags before, between and after the suites.
func parse(args []string) (options, error) {
	var (
		o     options
		names choice
	)
	for flags := o.flags(); len(args) > 0; {
		if err := flags.Parse(args); err != nil {
			return o, err
		}
		args = flags.Args()
		if len(args) > 0 {
			names, args = append(names, args[0]), args[1:]
		}
	}
	if len(names) == 0 {
		names = choice{peersSuite.name}
	}
	var known, workloads []string
	for _, s := range suites {
		known = append(known, s.name)
		if names.has(s.name) {
			o.suites, workloads = append(o.suites, s), append(workloads, s.workloads...)
		}
	}
	errs := []error{
		names.within("suite", known),
		o.systems.within("system", slices.Compact(slices.Sorted(slices.Values(slices.Concat(systemNames, columnNames()))))),
		o.workloads.within("workload", slices.Compact(slices.Sorted(slices.Values(workloads)))),
		o.strategies.within("strategy", lockmgr.Names()),
		o.nodes.within("cluster size", []string{strconv.Itoa(strategySizes[0]), strconv.Itoa(strategySizes[1])}),
	}
	if o.client != "" {
		errs = append(errs, choice{o.client}.within("client", []string{"http", "go"}))
		o.client = "latchkey-" + o.client
	}
	if o.duration <= 0 || o.soak <= 0 || o.keys <= 0 || min(o.crowd, o.objects, o.mib, o.flow, o.tenants) <= 0 || o.warmUp < 0 || o.rounds < 0 || o.history < 0 {
		errs = append(errs, errors.New("-duration, -soak, -keys, -crowd, -objects, -mib, -flow and -tenants must be positive, and -warmup, -rounds and -history not negative"))
	}
	if o.chart != "" && names.has(peersSuite.name) == names.has(failoverSuite.name) {
		errs = append(errs, errors.New("-chart draws the peers suite or the failover suite; name one of them"))
	}
	return o, errors.Join(errs...)
}

// prepareOutputs finds a bad path before the minutes of measuring, not after.
func (o options) prepareOutputs() error {
	dirs := []string{filepath.Dir(o.json), filepath.Dir(o.chart), filepath.Clean(o.profile)}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}
