package budget

import (
	"runtime"
	"testing"
	"time"
)

func TestScansAreHeldToAShareOfTheCoresOnlyInCompany(t *testing.T) {
	b, hours := New(defaultBytes), time.Duration(runtime.GOMAXPROCS(0))*time.Hour
	b.Cores.Note("greedy")
	if rest := b.Cores.Use("greedy", hours); rest != 0 {
		t.Errorf("a lone caller rests for %v", rest)
	}
	b.Cores.Note("modest")
	if rest := b.Cores.Use("greedy", hours); rest != coreShares*time.Hour-burst {
		t.Errorf("an hour of every core costs a rest of %v", rest)
	}
	if rest := b.Cores.Use("modest", time.Millisecond); rest != 0 {
		t.Errorf("the other caller rests for %v", rest)
	}
	if held := b.Holdups.Recent(); len(held) != 1 || held[0] != (Holdup{"greedy", "cores"}) {
		t.Errorf("held back: %v", held)
	}
	if rest := b.Cores.Use("greedy", -hours); rest != 0 {
		t.Errorf("after a refund it rests for %v", rest)
	}
}
