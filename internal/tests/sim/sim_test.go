package sim

import (
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"
)

func TestSeeds(t *testing.T) {
	const seeds = 600
	paths := make(Paths)
	Sweep(t.Context(), 1, seeds, func(r Result) {
		if r.Err != nil {
			t.Errorf("seed %d fails %v\nreplay it: go run ./internal/tests/sim/simulate -seed %d -diagram end.svg", r.Seed, r.Err, r.Seed)
		}
		for path, n := range r.Paths {
			paths[path] += n
		}
	})
	for _, path := range RarePaths {
		if paths[path] == 0 {
			t.Errorf("none of %d seeds reaches the path %q", seeds, path)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	seen := make(map[uint64]bool)
	for seed := range Seed(20) {
		var first, second strings.Builder
		a, b := Run(seed, &first), Run(seed, &second)
		if a.Fingerprint != b.Fingerprint || first.String() != second.String() {
			t.Fatalf("seed %d ran as\n%s\nand then as\n%s", seed, &first, &second)
		}
		if seen[a.Fingerprint] {
			t.Fatalf("seed %d has the fingerprint of an earlier one", seed)
		}
		seen[a.Fingerprint] = true
	}
}

func TestAStrategyThatGrantsToEveryoneCostsOnlyRetries(t *testing.T) {
	voided := 0
	for seed := range Seed(40) {
		s := draw(seed)
		s.anarchy = true
		w := newWorld(seed, s, nil)
		if err := w.guard(w.play); err != nil {
			t.Errorf("seed %d fails %v", seed, err)
		}
		voided += w.paths[pathLockFailure]
	}
	if voided == 0 {
		t.Error("no update was void")
	}
}

func TestTheRegisterModelRefusesAStaleRead(t *testing.T) {
	history := func(saw int) []porcupine.Operation {
		return []porcupine.Operation{
			{Input: &call{kind: callPut, value: 1000}, Call: 1, Return: 2},
			{Input: &call{kind: callPut, value: 2000}, Call: 3, Return: 4},
			{Input: &call{kind: callGet, saw: registerState{saw}}, Call: 5, Return: 6},
		}
	}
	if !porcupine.CheckOperations(registerModel, history(2000)) {
		t.Error("a read of the latest value is refused")
	}
	if porcupine.CheckOperations(registerModel, history(1000)) {
		t.Error("a read of an overwritten value passes")
	}
}
