package kv

import "iter"

// An Event is what one update did to users' keys.
type Event struct {
	Revision Revision
	Label    Label
	Changes  []Change
}

// A Change is the put or the deletion of one of users' keys.
type Change struct {
	Key     string
	Deleted bool
	// Value, Created, Version and Lease are those of the record that was put.
	Value   []byte
	Created Revision
	Version Version
	Lease   LeaseID
	// Previous is the record that the change replaced, if there was one and the
	// reader has asked for it.
	Previous *Record
}

// Event returns what u did, given its outcome. It has one change for each key,
// except for those that the outcome leaves Unlisted.
func (u *Update) Event(outcome Outcome) Event {
	event := Event{Revision: u.Revision, Label: u.Label}
	if outcome.Verdict != Applied {
		return event
	}
	accesses := u.Effective(outcome).Accesses
	for i := range accesses {
		if a := &accesses[i]; a.Effect != Keep && a.Key.Space() == Data {
			r := &a.Record
			event.Changes = append(event.Changes, Change{
				Key: a.Key.Name(), Deleted: a.Effect == Delete, Value: r.Value, Created: r.Created, Version: r.Version, Lease: r.Lease,
			})
		}
	}
	for _, k := range outcome.Swept {
		event.Changes = append(event.Changes, Change{Key: k.Name(), Deleted: true})
	}
	return event
}

// Changes yields all that u did to the keys of a span, the unlisted ones included. It
// finds those among the records from just before u.
func (u *Update) Changes(outcome Outcome, span Span, before Content) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		listed := make(map[string]bool)
		for _, c := range u.Event(outcome).Changes {
			if outcome.Unlisted > 0 {
				listed[c.Key] = true
			}
			if span.Has(Data.Key(c.Key)) && !yield(c) {
				return
			}
		}
		if outcome.Unlisted == 0 {
			return
		}
		sweeps := u.Effective(outcome).Sweeps
		for i, sweep := range sweeps {
			sweep.Span = sweep.Span.Within(span)
			earlier := sweeps[:i].Meeting(sweep.Span)
			for k, r := range before.Covered(sweep) {
				if !listed[k.Name()] && !earlier.Cover(k, &r) && !yield(Change{Key: k.Name(), Deleted: true}) {
					return
				}
			}
		}
	}
}
