// Command simulate runs many seeds of the simulator, or tells the story of one.
//
//	go run ./internal/tests/sim/simulate -seeds 100000
//	go run ./internal/tests/sim/simulate -seed 4711 -diagram end.svg
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/sim"
)

func main() {
	one := flag.Uint64("seed", 0, "replay this seed, and tell its story")
	first := flag.Uint64("first", 1, "the first of the seeds")
	count := flag.Int("seeds", 1000, "how many seeds to run")
	maxFailures := flag.Int("failures", 1, "stop after this many failures")
	diagram := flag.String("diagram", "", "with -seed, draw the end of the run in this SVG `file`")
	figures := flag.String("figures", "", "draw the manual's diagrams in this `directory`, and run no seed")
	flag.Parse()
	// Runs are short. Their watch caches age in real time, which keeps about 40 MiB a core alive.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(int64(runtime.GOMAXPROCS(0)) * 160 << 20)

	if *figures != "" {
		files, err := sim.Figures()
		must(err)
		for name, svg := range files {
			must(os.WriteFile(filepath.Join(*figures, name), svg, 0o644))
		}
		return
	}
	if *diagram != "" {
		if *one == 0 {
			must(errors.New("-diagram draws one run; name it with -seed"))
		}
		svg, err := sim.Diagram(sim.Seed(*one))
		must(err)
		must(os.WriteFile(*diagram, svg, 0o644))
	}
	if *one != 0 {
		if result := sim.Run(sim.Seed(*one), os.Stdout); result.Err != nil {
			fmt.Printf("seed %d fails %v\n", *one, result.Err)
			os.Exit(1)
		}
		return
	}
	if !sweep(sim.Seed(*first), *count, *maxFailures) {
		os.Exit(1)
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "simulate:", err)
		os.Exit(2)
	}
}

func sweep(first sim.Seed, count, maxFailures int) (clean bool) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	began, paths, ran, failures := time.Now(), make(sim.Paths), 0, 0
	for _, path := range sim.RarePaths {
		paths[path] = 0
	}
	sim.Sweep(ctx, first, count, func(r sim.Result) {
		for path, n := range r.Paths {
			paths[path] += n
		}
		ran++
		if ran%10_000 == 0 {
			fmt.Printf("%d seeds in %v\n", ran, time.Since(began).Round(time.Second))
		}
		if r.Err != nil {
			fmt.Printf("seed %d fails %v\n\treplay it on this commit: go run ./internal/tests/sim/simulate -seed %d -diagram end.svg\n", r.Seed, r.Err, r.Seed)
			failures++
			if failures == maxFailures {
				stop()
			}
		}
	})
	if failures == 0 {
		for _, path := range slices.Sorted(maps.Keys(paths)) {
			fmt.Printf("%12d  %s\n", paths[path], path)
		}
	}
	fmt.Printf("%d seeds, %d failed, in %v\n", ran, failures, time.Since(began).Round(time.Millisecond))
	return failures == 0
}
