package sim

import (
	"bytes"
	"os"
	"testing"
)

func TestTheManualsFiguresAreFresh(t *testing.T) {
	figures, err := Figures()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range figures {
		if got, err := os.ReadFile("../../../docs/images/" + name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("docs/images/%s is stale or missing; run go generate ./internal/tests/sim, and look at the result", name)
		}
	}
}

func TestRecordingLeavesARunUnchanged(t *testing.T) {
	for seed := Seed(1); seed <= 3; seed++ {
		w := newWorld(seed, draw(seed), nil)
		w.record()
		if err := w.guard(w.play); err != nil || w.fingerprint != Run(seed, nil).Fingerprint {
			t.Errorf("seed %d takes another course while it is recorded, or fails: %v", seed, err)
		}
	}
	if svg, err := Diagram(1); err != nil || !bytes.Contains(svg, []byte(`class="message"`)) {
		t.Errorf("the end of seed 1 has no message: %v\n%s", err, svg)
	}
}
