package trace

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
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
	// Prefix does the same for all the keys that begin with it.
	Prefix string
	// From is the time of the first event, and Limit the number of events. With
	// Last set they are the last ones.
	From  time.Duration
	Limit int
	Last  bool
	// Relate gives each event its relations to those of all pages, for a reader who can select one.
	Relate bool
}

// filter returns the test of whether the query, on any of its pages, has an event.
func (t *Trace) filter(q *Query) func(Kind, *topic) bool {
	prefix, stripes := clip(q.Prefix), make(map[lockmgr.Stripe]bool)
	concerns := func(about *topic) bool { return about.hasPrefix(prefix) }
	if q.Key != "" {
		stripes[kv.StripeOf(q.Key)] = true
		concerns = func(about *topic) bool { return about.hasKey(q.Key) }
	} else if q.Prefix != "" {
		for _, e := range t.events {
			for _, key := range e.Topic.Keys {
				stripes[key.Stripe] = stripes[key.Stripe] || strings.HasPrefix(key.Name, prefix)
			}
		}
	}
	return func(kind Kind, about *topic) bool {
		switch {
		case len(q.Kinds) == 0 && kind == Heartbeat, len(q.Kinds) > 0 && !slices.Contains(q.Kinds, kind):
			return false
		case q.Key == "" && q.Prefix == "":
			return true
		case kind == Lock:
			return about.AllStripes || stripes[about.Stripe]
		case kind == Update:
			return concerns(about)
		default:
			return kind != Ack
		}
	}
}

// A page is the answer to a Query.
type page struct {
	events   []*event
	sections []*section
	// next is the first event of the following page, if there is one.
	next *event
	// admitted has each lane's events on all pages.
	admitted [][]*event
}

func (t *Trace) page(q *Query) (p page) {
	admits := t.filter(q)
	p.admitted = make([][]*event, len(t.lanes))
	for _, e := range t.events {
		if !admits(e.Kind, &e.Topic) {
			continue
		}
		p.admitted[e.lane] = append(p.admitted[e.lane], e)
		if e.At >= q.From {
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
		if s.entered.At <= last && s.left.At >= first && admits(Lock, &topic{Stripe: s.stripe}) {
			p.sections = append(p.sections, s)
		}
	}
	return p
}

// relate counts the other events, on all pages, by their relation to e. Along a lane,
// those that happened before it come first, and those that happened after it last.
func (p *page) relate(e *event) (before, after, concurrent int) {
	for lane, events := range p.admitted {
		past := sort.Search(len(events), func(i int) bool { return events[i].vector[lane] > e.vector[lane] })
		future := sort.Search(len(events), func(i int) bool { return events[i].vector[e.lane] >= e.vector[e.lane] })
		before, after, concurrent = before+past, after+len(events)-future, concurrent+future-past
	}
	return before - 1, after - 1, concurrent + 1 // It was taken for its own past and future.
}

// Only returns the part with just its events of one kind, less those with certain
// labels. A trace of such parts has clocks that count only what is drawn.
func (p Part) Only(kind Kind, except ...string) Part {
	p.Records = slices.DeleteFunc(slices.Clone(p.Records), func(r record) bool { return r.Kind != kind || slices.Contains(except, r.Label) })
	return p
}
