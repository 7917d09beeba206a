package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

func main() {
	log.SetFlags(log.Ltime)
	// The generator's heap is tiny, and would be collected many times a second.
	debug.SetGCPercent(400)
	// A closed pipe must not end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	opts, err := parse(args)
	if err != nil {
		return err
	}
	if err := opts.prepareOutputs(); err != nil {
		return err
	}
	shop, err := system.NewWorkshop(ctx, opts.dir)
	if err != nil {
		return err
	}
	defer shop.Close()
	shop.Profiled = opts.profile != ""

	figures := struct {
		Command string   `json:"command"`
		Machine string   `json:"machine"`
		Suites  []*bench `json:"suites"`
	}{Command: "go -C bench run . " + strings.Join(args, " "), Machine: describeMachine()}
	fmt.Printf("`%s`\n\n%s\n", figures.Command, figures.Machine)

	var failures []error
	for _, s := range opts.suites {
		b := newBench(opts, s, shop)
		b.fail(ctx, "stopped", s.run(ctx, b))
		for _, table := range b.Tables {
			fmt.Printf("\n%s", table.Markdown())
		}
		for _, failure := range b.Failures {
			failures = append(failures, errors.New(failure))
		}
		figures.Suites = append(figures.Suites, b)
		if ctx.Err() != nil {
			failures = append(failures, context.Cause(ctx))
			break
		}
	}
	if opts.json != "" {
		text, err := json.MarshalIndent(figures, "", "  ")
		failures = append(failures, err, os.WriteFile(opts.json, append(text, '\n'), 0o644))
	}
	return errors.Join(failures...)
}

func describeMachine() string {
	parts := []string{fmt.Sprintf("%d cores", runtime.NumCPU())}
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			parts = append(parts, cpus[0].ModelName)
		}
		if memory, err := fs.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			parts = append(parts, fmt.Sprintf("%.0f GiB", float64(*memory.MemTotalBytes)/(1<<30)))
		}
	}
	parts = append(parts, runtime.GOOS+"/"+runtime.GOARCH, runtime.Version())
	return strings.Join(parts, ", ") + "."
}
