package reconcile

import (
	"errors"
	"iter"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/latchkeytest"
)

type silence struct{}

func (silence) Split() error               { return nil }
func (silence) Wrote(int, client.Revision) {}

func planFor(t *testing.T, c *client.Client, keys map[string]string, prune *string) *Diff {
	t.Helper()
	target, err := ReadTarget(func(yield func(dump.Entry, error) bool) {
		for key, value := range keys {
			yield(dump.Entry{Key: key, Value: []byte(value)}, nil)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(target.Close)
	plan, err := target.Compare(func(prefix string) iter.Seq2[client.Item, error] { return c.List(t.Context(), prefix) }, prune)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(plan.Close)
	return plan
}

func TestAPlanIsTheDifferenceFromAModel(t *testing.T) {
	c, random, model := latchkeytest.Start(t), rand.New(rand.NewPCG(1, 1)), map[string]string{}
	text := func(most int) (s string) {
		for range 1 + random.IntN(most) {
			s += []string{"a", "b", "/", "\xff"}[random.IntN(4)]
		}
		return s
	}
	for round := range 100 {
		wanted, changes := map[string]string{}, 0
		for range random.IntN(30) {
			wanted[text(3)] = text(1)
		}
		var prune *string
		if round%4 == 0 {
			prune, changes = new(""), len(model)
			maps.DeleteFunc(model, func(key, _ string) bool { return wanted[key] == "" })
			changes -= len(model)
		}
		for key, value := range wanted {
			if model[key] != value {
				model[key], changes = value, changes+1
			}
		}
		plan := planFor(t, c, wanted, prune)
		if err := plan.Apply(t.Context(), c, silence{}); err != nil || plan.Changes() != changes {
			t.Fatalf("round %d: %d changes in place of %d, and %v", round, plan.Changes(), changes, err)
		}
		stored := map[string]string{}
		for item, err := range c.List(t.Context(), "") {
			if err != nil {
				t.Fatal(err)
			}
			stored[item.Key] = string(item.Value)
		}
		if !maps.Equal(stored, model) {
			t.Fatalf("round %d: got %q; want %q", round, stored, model)
		}
	}
}

func TestTwoPlansDoNotMix(t *testing.T) {
	c := latchkeytest.Start(t)
	apply := func(p *Diff) error { return p.Apply(t.Context(), c, silence{}) }
	if err := apply(planFor(t, c, map[string]string{"a": "0", "b": "0"}, nil)); err != nil {
		t.Fatal(err)
	}
	first, second := planFor(t, c, map[string]string{"a": "1", "b": "0"}, nil), planFor(t, c, map[string]string{"a": "0", "b": "1"}, nil)
	if won, lost := apply(first), apply(second); won != nil || !errors.Is(lost, ErrOvertaken) {
		t.Fatalf("got %v and %v", won, lost)
	}
}

func TestAKeyThatIsTiedAfterThePlanIsLeftAlone(t *testing.T) {
	c := latchkeytest.Start(t)
	if err := planFor(t, c, map[string]string{"changed": "0", "pruned": "0", "rewritten": "0"}, nil).Apply(t.Context(), c, silence{}); err != nil {
		t.Fatal(err)
	}
	plan := planFor(t, c, map[string]string{"changed": "1", "created": "1", "rewritten": "1"}, new(""))
	for _, key := range []string{"changed", "created", "pruned"} {
		if _, err := c.Campaign(t.Context(), key, []byte("held")); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := c.Put(t.Context(), "rewritten", nil); err != nil {
		t.Fatal(err)
	}
	if err := plan.Apply(t.Context(), c, silence{}); err != nil || plan.Counts != [actions]int{Update: 1, Skip: 3} {
		t.Fatalf("got %v and %v", plan.Counts, err)
	}
	stored := map[string]string{}
	for item, err := range c.List(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		stored[item.Key] = string(item.Value) + item.Lock
	}
	if want := map[string]string{"changed": "heldchanged", "created": "heldcreated", "pruned": "heldpruned", "rewritten": "1"}; !maps.Equal(stored, want) {
		t.Fatalf("got %q", stored)
	}
}

func TestABatchNamesNoMoreValuesThanATransactionMay(t *testing.T) {
	var b batch
	large := guard{"k", sighting{1, 1 << 20}}
	for b.add(&step{guard: large}) && len(b.steps) < command.MaxTxnItems {
		b.require([]guard{large})
	}
	if named := len(b.steps) + len(b.kept); named != command.MaxNamedBytes>>20 {
		t.Fatalf("it names %d MiB", named)
	}
}

func TestAKeyThatOthersKeepWritingIsStillChanged(t *testing.T) {
	c := latchkeytest.Start(t)
	plan := planFor(t, c, map[string]string{"a": "1", "busy": "0", "c": "1"}, nil)
	var writer sync.WaitGroup
	writer.Go(func() {
		for range 200 {
			if _, err := c.Add(t.Context(), "busy", 1); err != nil {
				t.Error(err)
			}
		}
	})
	defer writer.Wait()
	if _, err := c.Add(t.Context(), "busy", 1); err != nil {
		t.Fatal(err)
	}
	if err := plan.Apply(t.Context(), c, silence{}); err != nil {
		t.Fatal(err)
	}
}
