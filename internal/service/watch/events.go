package watch

import (
	"cmp"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// pageBytes is about how much a watcher reads or sends at a time.
	pageBytes = 128 << 10
	// changeBytes is what a change takes beside its key and value.
	changeBytes = 128
	// maxReaders is how many watchers read or render at once, which nothing is charged for yet.
	maxReaders = 2
)

func sizeOf(changes []kv.Change) (bytes int) {
	for _, c := range changes {
		bytes += changeBytes + len(c.Key) + len(c.Value)
	}
	return bytes
}

// events finds what updates have changed. Watchers at the same place of the history
// share one decoded page of it, whatever their spans.
type events struct {
	store  *store.Store
	turns  budget.Pool
	recent *recent[kv.Revision, kv.Event]
	pages  *recent[kv.Revision, *page]
}

func newEvents(s *store.Store) *events {
	return &events{store: s, turns: budget.Pool{Size: maxReaders}, recent: new(recent[kv.Revision, kv.Event]), pages: new(recent[kv.Revision, *page])}
}

// A page is the events after one revision and through another, of all keys.
type page struct {
	after, through kv.Revision
	events         []kv.Event
	// large is set if the last of them leaves the keys of a large delete unlisted.
	large *store.Applied
}

// from returns a page, and its events from the first after a revision. There are none if the history ends there.
func (es *events) from(after kv.Revision) (*page, []kv.Event, error) {
	p, ok := es.pages.find(func(p *page) bool { return p.after <= after && after < p.through })
	if !ok {
		list, _, err := es.store.History(after, pageBytes)
		if err != nil || len(list) == 0 {
			return nil, nil, err
		}
		p = &page{after: after}
		bytes := pageBytes // A short page counts for more than it takes, so that there are few to search.
		for i := 0; i < len(list) && p.large == nil; i++ {
			e := list[i].Update.Event(list[i].Outcome)
			p.events, p.through, bytes = append(p.events, e), e.Revision, bytes+sizeOf(e.Changes)
			if list[i].Unlisted > 0 {
				p.large = new(list[i])
			}
		}
		es.pages.put(after, p, bytes)
	}
	i, _ := slices.BinarySearchFunc(p.events, after+1, func(e kv.Event, r kv.Revision) int { return cmp.Compare(e.Revision, r) })
	return p, p.events[i:], nil
}

// hides reports whether an event of p may lack some of its changes to a span.
func (p *page) hides(e kv.Event, span kv.Span) bool {
	return p.large != nil && e.Revision == p.through && p.large.Update.Effective(p.large.Outcome).Sweeps.Meeting(span) != nil
}

// search is Watcher.next for one page of the history.
func (es *events) search(caller string, span kv.Span, after, limit kv.Revision) (revisions []kv.Revision, through kv.Revision, err error) {
	defer es.turns.Turn(caller).Repay()
	p, list, err := es.from(after)
	if err != nil {
		return nil, after, err
	} else if p == nil {
		return nil, limit, nil
	}
	for _, e := range list {
		if e.Revision <= limit && (p.hides(e, span) || slices.ContainsFunc(e.Changes, within(span))) {
			revisions = append(revisions, e.Revision)
		}
	}
	return revisions, min(p.through, limit), nil
}

// changes returns what an update did to a span. Its caller has a turn.
func (es *events) changes(span kv.Span, revision kv.Revision) (changes []kv.Change, err error) {
	if e, ok := es.recent.get(revision); ok {
		return selectFrom(e.Changes, span), nil
	}
	p, list, err := es.from(revision - 1)
	switch {
	case p == nil:
		return nil, err
	case !p.hides(list[0], span):
		return selectFrom(list[0].Changes, span), nil
	}
	cut, err := es.store.Cut()
	if err != nil {
		return nil, err
	}
	defer cut.Close()
	err = cut.ReadAt(revision-1, func(before kv.Content) {
		changes = slices.Collect(p.large.Update.Changes(p.large.Outcome, span, before))
	})
	return changes, err
}

func within(span kv.Span) func(kv.Change) bool {
	from, to, endless := span.From.Name(), span.To.Name(), span.To >= kv.Data.All().To
	return func(c kv.Change) bool { return from <= c.Key && (endless || c.Key < to) }
}

// selectFrom returns the changes to a span. It copies none if they lie together, as
// those of a prefix delete do.
func selectFrom(changes []kv.Change, span kv.Span) []kv.Change {
	wanted := within(span)
	unwanted := func(c kv.Change) bool { return !wanted(c) }
	for len(changes) > 0 && unwanted(changes[0]) {
		changes = changes[1:]
	}
	for len(changes) > 0 && unwanted(changes[len(changes)-1]) {
		changes = changes[:len(changes)-1]
	}
	if slices.ContainsFunc(changes, unwanted) {
		return slices.DeleteFunc(slices.Clone(changes), unwanted)
	}
	return changes
}
