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
	pages recent[span, []kv.Event]
}

// A span is the revisions that a page covers.
type span struct{ after, through kv.Revision }

// page returns some consecutive events, of all keys, among which is the first after
// a revision. It returns none if there is no such event. The caller holds turn.
func (h *history) page(after kv.Revision) ([]kv.Event, error) {
	if page, ok := h.pages.find(func(s span) bool { return s.after <= after && after < s.through }); ok {
		return page, nil
	}
	list, _, err := h.store.History(after, maxQueuedBytes)
	if err != nil || len(list) == 0 {
		return nil, err
	}
	// A short page counts for more than it takes, so that there are few to search.
	page, bytes := make([]kv.Event, len(list)), maxQueuedBytes
	for i, a := range list {
		page[i] = a.Update.Event(a.Outcome)
		for _, c := range page[i].Changes {
			bytes += sizeOf(c)
		}
	}
	h.pages.put(span{after, page[len(page)-1].Revision}, page, bytes)
	return page, nil
}
