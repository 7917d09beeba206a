package clock

import "testing"

func TestLamportTicksPastAllItWitnessed(t *testing.T) {
	var c Lamport
	for _, step := range []struct{ witness, want Time }{{0, 1}, {10, 11}, {3, 12}, {12, 13}} {
		c.Witness(step.witness)
		if got := c.Tick(); got != step.want || c.Now() != got {
			t.Errorf("after witnessing %d: Tick gave %d and Now %d, want %d", step.witness, got, c.Now(), step.want)
		}
	}
}
