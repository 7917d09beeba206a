package kv

import "slices"

// An Event is what one update did to users' keys, as a watcher sees it.
type Event struct {
	Revision Revision
	Changes  []Change
}

// A Change is the put or the deletion of one of users' keys.
type Change struct {
	Key     string
	Value   []byte
	Deleted bool
}

// Event returns what u did, given its outcome. It has one change for each key.
func (u *Update) Event(outcome Outcome) Event {
	event := Event{Revision: u.Revision}
	if outcome.Verdict != Applied {
		return event
	}
	for i := range u.Accesses {
		a := &u.Accesses[i]
		if _, swept := slices.BinarySearch(outcome.Swept, a.Key); a.Effect != Keep && a.Key.Space() == Data && !swept {
			event.Changes = append(event.Changes, Change{Key: a.Key.Name(), Value: a.Record.Value, Deleted: a.Effect == Delete})
		}
	}
	for _, k := range outcome.Swept {
		event.Changes = append(event.Changes, Change{Key: k.Name(), Deleted: true})
	}
	return event
}
