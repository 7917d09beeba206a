package watch

import (
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Filter selects one key, or all that begin with it.
type Filter struct {
	Key    string
	Prefix bool
	// within, if set, narrows a prefix down to a span.
	within kv.Span
}

// FilterOf returns the filter that selects a span, which must not be empty.
func FilterOf(span kv.Span) Filter {
	if span.Single() {
		return Filter{Key: span.From.Name()}
	}
	f := Filter{Key: span.Prefix().Name(), Prefix: true}
	if f.Span() != span {
		f.within = span
	}
	return f
}

// Narrowed reports whether f selects only some of the keys with its prefix.
func (f Filter) Narrowed() bool { return f.within != kv.Span{} }

// Span returns the keys that f selects.
func (f Filter) Span() kv.Span {
	switch {
	case f.Narrowed():
		return f.within
	case f.Prefix:
		return kv.Data.Key(f.Key).AsPrefix()
	}
	return kv.Data.Key(f.Key).Only()
}

// meets reports whether a sweep of u reaches among f's keys.
func (f Filter) meets(u *kv.Update, outcome kv.Outcome) bool {
	return u.Effective(outcome).Sweeps.Meeting(f.Span()) != nil
}

func (f Filter) matches(key string) bool {
	if f.Narrowed() {
		return f.within.Has(kv.Data.Key(key))
	}
	return key == f.Key || f.Prefix && strings.HasPrefix(key, f.Key)
}

// selectFrom returns the changes that match. It copies none if they lie together, as
// those of a prefix delete do.
func (f Filter) selectFrom(changes []kv.Change) []kv.Change {
	unwanted := func(c kv.Change) bool { return !f.matches(c.Key) }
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
