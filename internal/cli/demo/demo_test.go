package demo

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests of real processes")
	}
	options := Options{Binary: filepath.Join(t.TempDir(), "latchkey"), Strategy: "token-ring", Nodes: 3, Draw: true}
	if out, err := exec.Command("go", "build", "-o", options.Binary, "../../../cmd/latchkey").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}

	t.Run("tells what the nodes report", func(t *testing.T) {
		var out strings.Builder
		story, err := Run(t.Context(), options, &out)
		if err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
		var winners []int
		for _, act := range story.Acts {
			last := act.Elections[len(act.Elections)-1]
			winners = append(winners, last.Winner)
			account := last.Accounts[last.Winner]
			if len(last.Accounts) != len(last.Members) || account.Messages["coordinator"] == 0 || (act.Pause == 0) != (act.Action == FreezeAtRest) {
				t.Errorf("the record of an act is incomplete: %+v", act)
			}
			if account.Detail == "" || !strings.Contains(out.String(), account.Detail) {
				t.Errorf("the cause %q is not told:\n%s", account.Detail, &out)
			}
		}
		if want := []int{2, 3, 2, 3, 2, 3}; !slices.Equal(winners, want) {
			t.Errorf("the winners are %v, want %v", winners, want)
		}
		for _, event := range []string{"node 2 sends coordinator to node 1", "applies an update"} {
			if !strings.Contains(string(story.Diagram), event) {
				t.Errorf("the diagram lacks %q", event)
			}
		}
		story.Diagram = nil
		if story.Strategy != options.Strategy || len(story.Verdict.Replicas) != options.Nodes || story.Verdict.Acknowledged == 0 {
			t.Errorf("the story is %+v", story)
		}
	})

	t.Run("fails if an increment is lost", func(t *testing.T) {
		var out strings.Builder
		_, err := perform(t.Context(), options, &out, func(s *stage, ctx context.Context) error {
			_, err := s.clients.all[0].Add(ctx, counterKey, -1)
			return err
		})
		if err == nil || !strings.Contains(err.Error(), "were acknowledged") || strings.Contains(out.String(), "No write was lost") {
			t.Errorf("the demo ends with %v:\n%s", err, &out)
		}
	})
}

func TestVerdictFindsAnyOneBadReplica(t *testing.T) {
	sound := Replica{Node: 1, Counter: 7, Digest: "aa", Revision: 96}
	if err := (Verdict{7, []Replica{sound, sound}}).Err(); err != nil {
		t.Errorf("sound replicas: %v", err)
	}
	for name, bad := range map[string]Replica{
		"a lost increment":     {Node: 2, Counter: 6, Digest: "aa", Revision: 96},
		"a repeated increment": {Node: 2, Counter: 8, Digest: "aa", Revision: 96},
		"other data":           {Node: 2, Counter: 7, Digest: "bb", Revision: 96},
		"another history":      {Node: 2, Counter: 7, Digest: "aa", Revision: 97},
	} {
		if (Verdict{7, []Replica{sound, bad, sound}}).Err() == nil {
			t.Errorf("%s passes", name)
		}
	}
}
