package auth

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/kv"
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

// Spans returns the keys to which c has access, in order and with gaps between them. It
// returns nil only if those are all keys.
func (c Caller) Spans(a Access) []kv.Span {
	if c.May(a, "") {
		return nil
	}
	var granted []kv.Span
	for _, g := range c.grants {
		if g.allows(a) {
			granted = append(granted, kv.Data.Key(g.Prefix).AsPrefix())
		}
	}
	slices.SortFunc(granted, func(a, b kv.Span) int { return cmp.Compare(a.From, b.From) })
	joined := []kv.Span{}
	for _, span := range granted {
		if last := len(joined) - 1; last >= 0 && span.From <= joined[last].To {
			joined[last].To = max(joined[last].To, span.To)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}
