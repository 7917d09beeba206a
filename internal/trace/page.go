package trace

import (
	"slices"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// The bounds of Query.Limit.
const (
	DefaultLimit = 300
	MaxLimit     = 2000
)

// A Query says what to draw.
type Query struct {
	// Kinds is all but Heartbeat if it is empty.
	Kinds []Kind
	// Key, if set, leaves out the locks and updates of other keys, and all acks.
	Key string
	// From is the time of the first event, and Limit the number of events. With
	// Last set they are the last ones.
	From  time.Duration
	Limit int
	Last  bool
}

func (q *Query) admits(kind Kind, about *topic) bool {
	switch {
	case len(q.Kinds) == 0 && kind == Heartbeat, len(q.Kinds) > 0 && !slices.Contains(q.Kinds, kind):
		return false
	case q.Key == "":
		return true
	case kind == Lock:
		return about.AllStripes || about.Stripe == kv.StripeOf(q.Key)
	case kind == Update:
		return slices.Contains(about.Hashes, hashOf(q.Key)) || about.Sweep && strings.HasPrefix(q.Key, about.Key)
	default:
		return kind != Ack
	}
}

// A page is the answer to a Query.
type page struct {
	events   []*event
	sections []*section
	// next is the first event of the following page, if there is one.
	next *event
}

func (t *Trace) page(q *Query) (p page) {
	for _, e := range t.events {
		if e.At >= q.From && q.admits(e.Kind, &e.Topic) {
			p.events = append(p.events, e)
		}
	}
	if extra := len(p.events) - q.Limit; extra > 0 && q.Last {
		p.events = p.events[extra:]
	} else if extra > 0 {
		p.events, p.next = p.events[:q.Limit], p.events[q.Limit]
	}
	if len(p.events) == 0 {
		return p
	}
	first, last := p.events[0].At, p.events[len(p.events)-1].At
	for _, s := range t.sections {
		if s.entered.At <= last && s.left.At >= first && q.admits(Lock, &topic{Stripe: s.stripe}) {
			p.sections = append(p.sections, s)
		}
	}
	return p
}

// Only returns the part with just its events of one kind, less those with certain
// labels. A trace of such parts has clocks that count only what is drawn.
func (p Part) Only(kind Kind, except ...string) Part {
	p.Records = slices.DeleteFunc(slices.Clone(p.Records), func(r record) bool { return r.Kind != kind || slices.Contains(except, r.Label) })
	return p
}
