package auth

import (
	"cmp"
	"slices"
	"sort"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// rights are what a caller may do. They are never changed.
type rights struct {
	unlimited   bool
	read, write spans
	// grants are those of the permissions that are prefixes, for people to read.
	grants []Grant
	// records are the keys of the user and the roles that the rights come from, if the cluster holds them.
	records []kv.Key
}

// Both may do everything, but anybody only for as long as the API is open.
var unlimited, anybody = rightsOf([]Grant{{}}), rightsOf([]Grant{{}})

func rightsOf(grants []Grant) *rights {
	var permissions kv.Permissions
	for _, g := range grants {
		permissions = append(permissions, kv.PrefixPermission(g.Prefix, !g.ReadOnly))
	}
	return newRights(slices.Contains(grants, Grant{}), permissions)
}

func newRights(unlimited bool, permissions kv.Permissions) *rights {
	r := &rights{unlimited: unlimited}
	for _, p := range permissions {
		span := p.Span()
		if p.Read {
			r.read = append(r.read, span)
		}
		if p.Write {
			r.write = append(r.write, span)
		}
		if p.Read && span == span.From.AsPrefix() {
			r.grants = append(r.grants, Grant{Prefix: span.From.Name(), ReadOnly: !p.Write})
		}
	}
	r.read, r.write = r.read.joined(), r.write.joined()
	return r
}

func (r *rights) to(a Access) spans {
	if a == Write {
		return r.write
	}
	return r.read
}

// includes reports whether r allows all that other does.
func (r *rights) includes(other *rights) bool {
	return r.unlimited || !other.unlimited && r.read.cover(other.read...) && r.write.cover(other.write...)
}

// spans are in order, with gaps between them, once they are joined.
type spans []kv.Span

func (ss spans) joined() spans {
	slices.SortFunc(ss, func(a, b kv.Span) int { return cmp.Compare(a.From, b.From) })
	joined := spans{}
	for _, span := range ss {
		if last := len(joined) - 1; last >= 0 && span.From <= joined[last].To {
			joined[last].To = max(joined[last].To, span.To)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

// around returns the span that has k, or nil.
func (ss spans) around(k kv.Key) *kv.Span {
	if i := sort.Search(len(ss), func(i int) bool { return k < ss[i].To }); i < len(ss) && ss[i].From <= k {
		return &ss[i]
	}
	return nil
}

// cover reports whether each of the others lies within one of ss. An empty one stands for its first key.
func (ss spans) cover(others ...kv.Span) bool {
	for _, other := range others {
		if span := ss.around(other.From); span == nil || span.To < other.To {
			return false
		}
	}
	return true
}
