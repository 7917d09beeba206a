package trace

import (
	"cmp"
	"slices"

	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A section is a critical section. If an end was not recorded, the node's first
// or last event stands in: a longer one could show overlaps that never were.
type section struct {
	lane          int
	stripe        lockmgr.Stripe
	entered, left *event
	// keys are the first that its node wrote in it. Many others share the stripe.
	keys []string
}

func (t *Trace) findSections() {
	open := make([]map[lockmgr.Stripe]*section, len(t.lanes))
	for i := range open {
		open[i] = make(map[lockmgr.Stripe]*section)
	}
	// A node applies the updates of all, and sends only its own. Alone, it sends none.
	writing := apply
	if slices.ContainsFunc(t.events, func(e *event) bool { return e.Kind == Update && e.Action != apply }) {
		writing = send
	}
	first, last := make([]*event, len(t.lanes)), make([]*event, len(t.lanes))
	for _, e := range t.events {
		first[e.lane], last[e.lane] = cmp.Or(first[e.lane], e), e
		held, stripe := open[e.lane], e.Topic.Stripe
		switch e.Action {
		case enter:
			held[stripe] = &section{lane: e.lane, stripe: stripe, entered: e}
			t.sections = append(t.sections, held[stripe])
		case writing:
			for _, key := range e.Topic.Keys {
				if s := held[key.Stripe]; s != nil && len(s.keys) < maxNames && !slices.Contains(s.keys, key.Name) {
					s.keys = append(s.keys, key.Name)
				}
			}
		case exit:
			if s := held[stripe]; s != nil {
				s.left = e
			} else {
				t.sections = append(t.sections, &section{lane: e.lane, stripe: stripe, entered: first[e.lane], left: e})
			}
			delete(held, stripe)
		case halt:
			for _, s := range held {
				s.left = e
			}
			clear(held)
		}
	}
	for _, s := range t.sections {
		s.left = cmp.Or(s.left, last[s.lane])
	}
}
