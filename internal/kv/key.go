// Package kv is the data model that nodes replicate: keys, the records stored
// under them, and the updates that change those records.
package kv

import (
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A Space is a family of keys. Its letter is part of the stored format.
type Space byte

// The spaces that updates write.
const (
	// Data holds users' keys.
	Data Space = 'k'
	// Leases holds a record for each lease, whose TTL is the lease's.
	Leases Space = 'e'
	// Locks holds the head record of each named lock.
	Locks Space = 'l'
	// Waiters holds the queues of named locks, and the holders that share one.
	Waiters Space = 'w'
	// Tenants holds users, roles and quotas. Only the new rules know it.
	Tenants Space = 'a'
)

// RecordSpaces lists the spaces that updates write.
var RecordSpaces = [...]Space{Tenants, Leases, Data, Locks, Waiters}

// Separator joins a lock's name and a suffix in one key. Such a name is UTF-8, and so
// does not contain it. The name of any other key may.
const Separator = "\xff"

// A Key is a space's letter followed by a name.
type Key string

// Key returns the key of a name in this space.
func (s Space) Key(name string) Key { return Key(string(rune(s)) + name) }

// Space returns the space that k belongs to.
func (k Key) Space() Space { return Space(k[0]) }

// Name returns k without its space.
func (k Key) Name() string { return string(k[1:]) }

// Stem returns k's name or, for a waiter, the name of its lock. All the records of tenants have one.
func (k Key) Stem() string {
	switch k.Space() {
	case Waiters:
		stem, _, _ := strings.Cut(k.Name(), Separator)
		return stem
	case Tenants:
		return "(tenants)"
	default:
		return k.Name()
	}
}

// HasPrefix reports whether k begins with prefix.
func (k Key) HasPrefix(prefix Key) bool { return strings.HasPrefix(string(k), string(prefix)) }

// Stripe returns the distributed lock that guards k. A named lock and its
// waiters share one.
func (k Key) Stripe() lockmgr.Stripe { return StripeOf(k.Stem()) }

// StripeOf returns the stripe of the key or lock with this name.
func StripeOf(name string) lockmgr.Stripe {
	return lockmgr.Stripe(xxhash.Sum64String(name) % lockmgr.Stripes)
}
