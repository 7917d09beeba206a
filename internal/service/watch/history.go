package watch

import (
	"sync"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// A history reads the store's history for the watchers that are behind. Those at
// the same place share one decoded page, whatever their filters.
type history struct {
	store *store.Store
	// turn is held by the one watcher that is using a page. However many are behind,
	// they thus take one core, and the memory of one page beside the recent ones.
	turn  sync.Mutex
	pages recent[revisions, *page]
	// deletes has what the large delete of a revision comes to for a filter.
	deletes recent[frameID, []kv.Change]
}

// A page is some consecutive events, of all keys.
type page struct {
	events []kv.Event
	// large is set if the last of them leaves the keys of a large delete unlisted.
	large *store.Applied
}

// revisions are those that a page covers.
type revisions struct{ after, through kv.Revision }

// page returns a page that has the first event after a revision. It is empty if there
// is no such event. The caller holds turn.
func (h *history) page(after kv.Revision) (*page, error) {
	if p, ok := h.pages.find(func(r revisions) bool { return r.after <= after && after < r.through }); ok {
		return p, nil
	}
	list, _, err := h.store.History(after, maxQueuedBytes)
	if err != nil || len(list) == 0 {
		return new(page), err
	}
	// A short page counts for more than it takes, so that there are few to search.
	p, bytes := &page{events: make([]kv.Event, 0, len(list))}, maxQueuedBytes
	for _, a := range list {
		e := a.Update.Event(a.Outcome)
		p.events, bytes = append(p.events, e), bytes+sizeOfAll(e.Changes)
		if a.Unlisted > 0 {
			p.large = &a
			break
		}
	}
	h.pages.put(revisions{after, p.events[len(p.events)-1].Revision}, p, bytes)
	return p, nil
}

// changes returns those of a page's event that a filter selects. The caller holds turn.
func (h *history) changes(p *page, e kv.Event, f Filter) ([]kv.Change, error) {
	if p.large == nil || p.large.Update.Revision != e.Revision || !f.meets(p.large.Update, p.large.Outcome) {
		return f.selectFrom(e.Changes), nil
	}
	id := frameID{f, e.Revision}
	if changes, ok := h.deletes.get(id); ok {
		return changes, nil
	}
	cut, err := h.store.Cut()
	if err != nil {
		return nil, err
	}
	defer cut.Close()
	var changes []kv.Change
	err = cut.ReadAt(e.Revision-1, func(before kv.Content) {
		for c := range p.large.Update.Changes(p.large.Outcome, f.Span(), before) {
			changes = append(changes, c)
		}
	})
	if err == nil {
		h.deletes.put(id, changes, sizeOfAll(changes))
	}
	return changes, err
}
