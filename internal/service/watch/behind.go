package watch

import "github.com/latchkey-kv/latchkey/internal/kv"

// Behind reports whether a watcher may still need the history up to a revision.
func (h *Hub) Behind(r kv.Revision) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.groups {
		for w := range g.watchers {
			if _, level := g.level[w]; w.after < r && (!level || h.inbox.taken() < r) {
				return true
			}
		}
	}
	return false
}
