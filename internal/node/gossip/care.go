package gossip

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	careTag    = "care"
	careFormat = "%014x %d"
)

// Care is what a node is doing for its files. Gossip carries it, since followers have no links to each other.
type Care struct {
	// Erased is the revision up to which its files hold no value that was replaced or deleted.
	Erased kv.Revision
	Stage  Stage
}

// A Stage is a step of that work.
type Stage uint8

// The stages.
const (
	Idle Stage = iota
	// Erasing is all of an erasure but its rebuild.
	Erasing
	// Queued nodes wait for their turn to rebuild.
	Queued
	Rebuilding
)

func (c Care) text() string { return fmt.Sprintf(careFormat, uint64(c.Erased), c.Stage) }

// careIn reads a tag. A missing one gives the zero Care.
func careIn(text string) (c Care) {
	_, _ = fmt.Sscanf(text, careFormat, &c.Erased, &c.Stage)
	return c
}

// Announce changes this node's Care. It takes at most about 100 ms.
func (p *Pool) Announce(c Care) {
	p.parting.Lock()
	defer p.parting.Unlock()
	changed := p.care != c
	p.care = c
	if running := p.serf.Load(); changed && running != nil && p.life.Err() == nil {
		_ = running.SetTags(p.tags(p.config.Cluster())) // If the broadcast is late, a full exchange makes up for it.
	}
}
