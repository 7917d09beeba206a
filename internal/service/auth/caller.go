package auth

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// A Grant gives access to the keys and locks whose names begin with Prefix.
type Grant struct {
	Prefix   string
	ReadOnly bool
}

// An Access is what a request does to a name.
type Access bool

// The kinds of access. Whoever may write may also read.
const (
	Read  Access = false
	Write Access = true
)

func (g Grant) allows(a Access) bool { return a == Read || !g.ReadOnly }

// A Caller is the sender of a request. The zero Caller is anybody at an open API,
// and may do everything.
type Caller struct {
	// Name is the token's. It is empty if the token has none.
	Name string
	// Addr is where the request came from.
	Addr string

	grants []Grant
	// former has the prefixes under which it could write before a reload, newest first.
	former []string
	// life ends when the caller's entry is removed or loses a right.
	life context.Context
}

// NewCaller returns a caller that is never revoked. Without grants it is unlimited.
func NewCaller(name string, grants ...Grant) Caller { return Caller{Name: name, grants: grants} }

// Nobody returns a caller that has not shown who it is, and may do nothing.
func Nobody() Caller { return Caller{grants: []Grant{}} }

// From returns c as it calls from an address.
func (c Caller) From(addr string) Caller {
	c.Addr = addr
	return c
}

var everything = []Grant{{}}

// Grants returns what c may use. The result must not be changed.
func (c Caller) Grants() []Grant {
	if c.grants == nil {
		return everything
	}
	return c.grants
}

// Life ends when c is revoked. Whatever lasts, as a watch does, must end with it.
func (c Caller) Life() context.Context {
	if c.life == nil {
		return context.Background()
	}
	return c.life
}

// May reports whether a name, and so every name that begins with it, is in reach.
func (c Caller) May(a Access, name string) bool {
	_, found := c.Widest(a, name)
	return found
}

// Widest returns the shortest prefix under which c has access to a name.
func (c Caller) Widest(a Access, name string) (prefix string, found bool) {
	for _, g := range c.Grants() {
		if g.allows(a) && strings.HasPrefix(name, g.Prefix) && (!found || len(g.Prefix) < len(prefix)) {
			prefix, found = g.Prefix, true
		}
	}
	return prefix, found
}

// MayRange reports whether every name from start up to, but not including, end is in
// reach. An empty end is no bound. The range may span grants that adjoin.
func (c Caller) MayRange(a Access, start, end string) bool {
	for {
		prefix, found := c.Widest(a, start)
		if !found {
			return false
		}
		start = above(prefix)
		if start == "" || end != "" && end <= start {
			return true
		}
	}
}

// above returns the least name that is above all names with a prefix, or "" if
// there is none.
func above(prefix string) string {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return prefix[:i] + string([]byte{prefix[i] + 1})
		}
	}
	return ""
}

// ReadOnly reports whether c may write nothing at all.
func (c Caller) ReadOnly() bool {
	return !slices.ContainsFunc(c.Grants(), func(g Grant) bool { return !g.ReadOnly })
}

// Unlimited reports whether c may do everything.
func (c Caller) Unlimited() bool { return c.May(Write, "") }

// Scope returns an idempotency key as the cluster is to know it, for a request that
// writes a name. It reports false if c may not write there.
//
// Each prefix has keys of its own, so that one tenant can neither see nor spoil
// another's. They depend neither on the token, which may be replaced between two
// attempts, nor on the caller's other grants.
func (c Caller) Scope(key, name string) (string, bool) {
	prefix, found := c.Widest(Write, name)
	return scoped(prefix, key), found
}

func scoped(prefix, key string) string { return strconv.Itoa(len(prefix)) + ":" + prefix + key }

// maxGuesses and maxFormer bound the lookups that a write costs.
const maxGuesses, maxFormer = 8, 8

// OtherScopes returns what Scope may have returned while c had other grants for the name.
//
// A node knows only the grants that it has had since it started. So for a caller with a
// name, by which its receipts are told from others', it also guesses that a grant was for
// everything, or ended in punctuation as billing/ does.
func (c Caller) OtherScopes(key, name string) (keys []string) {
	own, _ := c.Widest(Write, name)
	for end := 0; c.Name != "" && end <= len(name) && len(keys) < maxGuesses; end++ {
		if end != len(own) && (end == 0 || strings.IndexByte("/:.-_|", name[end-1]) >= 0) {
			keys = append(keys, scoped(name[:end], key))
		}
	}
	for _, prefix := range c.former {
		if prefix != own && strings.HasPrefix(name, prefix) {
			keys = append(keys, scoped(prefix, key))
		}
	}
	return keys
}

// formerly returns the prefixes that have scoped earlier's keys, and do not scope c's.
func (c Caller) formerly(earlier Caller) (prefixes []string) {
	var had []string
	for _, g := range earlier.grants {
		if !g.ReadOnly {
			had = append(had, g.Prefix)
		}
	}
	for _, prefix := range append(had, earlier.former...) {
		now, found := c.Widest(Write, prefix)
		if (!found || now != prefix) && len(prefixes) < maxFormer && !slices.Contains(prefixes, prefix) {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}
