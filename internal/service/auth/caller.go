package auth

import (
	"context"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Grant gives access to the keys and locks whose names begin with Prefix.
type Grant struct {
	Prefix   string
	ReadOnly bool
}

// An Access is what a request does to a name.
type Access bool

// The kinds of access. Only one of etcd's permissions gives the second without the first.
const (
	Read  Access = false
	Write Access = true
)

// A Caller is the sender of a request. The zero Caller is anybody at an open API,
// and may do everything.
type Caller struct {
	// Name is the token's or the user's. It is empty if the token has none.
	Name string
	// Addr is where the request came from.
	Addr string

	rights *rights
	// holder is set if a keyring has admitted the caller, when its records were at revision at.
	holder *holder
	at     kv.Revision
}

// NewCaller returns a caller that is never revoked. Without grants it is unlimited.
func NewCaller(name string, grants ...Grant) Caller {
	if grants == nil {
		return Caller{Name: name}
	}
	return Caller{Name: name, rights: rightsOf(grants)}
}

// Nobody returns a caller that has not shown who it is, and may do nothing.
func Nobody() Caller { return nobody }

var nobody = Caller{rights: newRights(false, nil)}

// From returns c as it calls from an address.
func (c Caller) From(addr string) Caller {
	c.Addr = addr
	return c
}

func (c Caller) has() *rights {
	if c.rights == nil {
		return unlimited
	}
	return c.rights
}

// Grants returns the prefixes that c may use. The result must not be changed.
func (c Caller) Grants() []Grant { return c.has().grants }

// Life ends when c is revoked. Whatever lasts, as a watch does, must end with it.
func (c Caller) Life() context.Context {
	if c.holder == nil {
		return context.Background()
	}
	return c.holder.life
}

// Replicated reports whether c is one of the cluster's records. A node that is cut off cannot tell that it still is.
func (c Caller) Replicated() bool { return c.has().records != nil }

// Pass returns what c's writes are to be checked against as they are decided.
func (c Caller) Pass() command.Pass {
	if r := c.has(); r == anybody || r.records != nil {
		return command.Pass{At: c.at, Open: r == anybody, Records: r.records}
	}
	return command.Pass{}
}

// May reports whether a name is in reach.
func (c Caller) May(a Access, name string) bool {
	return c.Unlimited() || c.rights.to(a).around(kv.Data.Key(name)) != nil
}

// MaySpan reports whether every name of a span is in reach. It may lie across grants that adjoin.
func (c Caller) MaySpan(a Access, span kv.Span) bool {
	return c.Unlimited() || c.rights.to(a).cover(span)
}

// Widest returns the shortest of c's prefixes under which it may write a name.
func (c Caller) Widest(name string) string {
	widest := name
	for _, g := range c.Grants() {
		if !g.ReadOnly && strings.HasPrefix(widest, g.Prefix) {
			widest = g.Prefix
		}
	}
	return widest
}

// ReadOnly reports whether c may write nothing at all.
func (c Caller) ReadOnly() bool { return len(c.has().write) == 0 }

// Unlimited reports whether c may do everything, and manage the cluster too.
func (c Caller) Unlimited() bool { return c.has().unlimited }

// HasRole reports whether c has one of the roles that have been added.
func (c Caller) HasRole(role string) bool {
	return slices.Contains(c.has().records, kv.Roles.Key(role))
}

// Spans returns the keys to which c has access, in order and with gaps between them. It
// returns nil only if c is unlimited. The result must not be changed.
func (c Caller) Spans(a Access) []kv.Span {
	if c.Unlimited() {
		return nil
	}
	return c.rights.to(a)
}
