package lockmgr

import (
	"fmt"
	"strings"
)

// MaxSize is the most members that a group can have.
const MaxSize = 32

var strategies = []struct {
	name  string
	start func(Group) Strategy
}{
	{"central", newCentral},
	{"lamport", newLamport},
	{"token-ring", newTokenRing},
	{"ricart-agrawala", newRicartAgrawala},
	{"suzuki-kasami", newSuzukiKasami},
	{"synchronized-clocks", newSynchronizedClocks},
}

// Names returns the names that [New] accepts.
func Names() []string {
	names := make([]string, len(strategies))
	for i, s := range strategies {
		names[i] = s.name
	}
	return names
}

// New returns one member's instance of the named strategy, with every stripe
// free. The result may also be [Timed].
func New(name string, g Group) (Strategy, error) {
	for _, s := range strategies {
		if s.name != name {
			continue
		}
		if g.Size > MaxSize || int(g.Self) >= g.Size {
			return nil, fmt.Errorf("lock group has rank %d and size %d; the size must be 1 to %d, and the rank below it",
				g.Self, g.Size, MaxSize)
		}
		return s.start(g), nil
	}
	return nil, fmt.Errorf("lock strategy %q is unknown; choose one of %s", name, strings.Join(Names(), ", "))
}
