package trace

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

const (
	// maxKeyBytes is how much of a name is kept.
	maxKeyBytes = 96
	// maxNames is how many of an update's keys are kept by name, and how many of its prefixes.
	maxNames = 8
)

// A topic is what a lock event or an update is about.
type topic struct {
	Stripe lockmgr.Stripe `json:",omitempty"`
	// AllStripes is set for the ring's messages, which serve every stripe at once.
	AllStripes bool `json:",omitempty"`
	// Hashes stand for all of an update's keys.
	Hashes []uint32 `json:",omitempty"`
	// Keys are the first of them, and Rest is the prefix that the others share, if there are any.
	Keys []namedKey `json:",omitempty"`
	Rest *string    `json:",omitempty"`
	// Sweeps are the prefixes that it works on as a whole. The last may stand for several.
	Sweeps []string `json:",omitempty"`
}

type namedKey struct {
	Name   string
	Stripe lockmgr.Stripe
}

func topicOf(u *kv.Update) (about topic) {
	for i := range u.Accesses {
		about.addKey(u.Accesses[i].Key)
	}
	for _, sweep := range u.Sweeps {
		if !sweep.Owner.Exists() {
			about.addSweep(sweep.Span.Prefix())
		}
	}
	if u.Deferred != nil {
		for _, key := range u.Deferred.Keys {
			about.addKey(key)
		}
		for _, span := range u.Deferred.Spans {
			about.addSweep(span.Prefix())
		}
	}
	return about
}

func (t *topic) addKey(key kv.Key) {
	name := key.Stem()
	t.Hashes = append(t.Hashes, hashOf(name))
	switch {
	case len(t.Keys) < maxNames:
		t.Keys = append(t.Keys, namedKey{clip(name), key.Stripe()})
	case t.Rest == nil:
		t.Rest = new(clip(name))
	default:
		*t.Rest = sharedPrefix(*t.Rest, name)
	}
}

func (t *topic) addSweep(prefix kv.Key) {
	name := prefix.Stem()
	if len(t.Sweeps) < maxNames {
		t.Sweeps = append(t.Sweeps, clip(name))
	} else {
		t.Sweeps[maxNames-1] = sharedPrefix(t.Sweeps[maxNames-1], name)
	}
}

// hasKey reports whether the update may concern the key or lock with this name.
func (t *topic) hasKey(name string) bool {
	return slices.Contains(t.Hashes, hashOf(name)) || slices.ContainsFunc(t.Sweeps, func(swept string) bool { return strings.HasPrefix(name, swept) })
}

// hasPrefix reports whether it may concern any name with a prefix, which is clipped.
func (t *topic) hasPrefix(prefix string) bool {
	overlaps := func(other string) bool { return strings.HasPrefix(other, prefix) || strings.HasPrefix(prefix, other) }
	return slices.ContainsFunc(t.Keys, func(k namedKey) bool { return strings.HasPrefix(k.Name, prefix) }) ||
		slices.ContainsFunc(t.Sweeps, overlaps) || t.Rest != nil && overlaps(*t.Rest)
}

func hashOf(name string) uint32 { return uint32(xxhash.Sum64String(name)) }

// clip copies the name, and so lets go of the frame that it came in, and of its values.
func clip(name string) string {
	return strings.Clone(strings.ToValidUTF8(name[:min(len(name), maxKeyBytes)], ""))
}

// sharedPrefix is a part of clipped.
func sharedPrefix(clipped, name string) string {
	n := 0
	for n < min(len(clipped), len(name)) && clipped[n] == name[n] {
		n++
	}
	return strings.ToValidUTF8(clipped[:n], "")
}
