package httpapi

import (
	"strconv"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// conditions are those on a key's revision. Each is nil if it is not given.
type conditions struct{ match, noneMatch *command.Revisions }

func (r *Request) conditions() (c conditions, p *service.Problem) {
	if r.IfMatch == "" && r.IfNoneMatch == "" {
		return c, nil
	}
	if r.Kind != Get && !kinds[r.Kind].params.has(pIfRevision) {
		return c, service.BadRequest.Because("If-Match and If-None-Match apply only to a single key; leave them out, or use a transaction's conditions")
	}
	c.match, p = parseTags("If-Match", r.IfMatch, false)
	if p == nil {
		c.noneMatch, p = parseTags("If-None-Match", r.IfNoneMatch, true)
	}
	return c, p
}

// parseTags reads "*" or a list of entity tags (RFC 9110, section 13.1). A tag
// that this server could not have made is well formed, and matches nothing.
func parseTags(header, text string, weakMatches bool) (*command.Revisions, *service.Problem) {
	if text == "" {
		return nil, nil
	}
	if text == "*" {
		return &command.Revisions{Any: true}, nil
	}
	const space, separators = " \t", " \t,"
	set := new(command.Revisions)
	for rest := strings.TrimLeft(text, separators); ; {
		quoted, weak := strings.CutPrefix(rest, "W/")
		opened, opens := strings.CutPrefix(quoted, `"`)
		tag, after, closes := strings.Cut(opened, `"`)
		after = strings.TrimLeft(after, space)
		if !opens || !closes || strings.ContainsAny(tag, space) || after != "" && after[0] != ',' {
			return nil, service.BadRequest.Because(`%s: %.64q is not valid; give * or revisions in double quotes, as in "120"`, header, text)
		}
		// Tags are compared as text, and an absent key has none.
		if r, ok := parseRevision(tag); ok && tag[0] != '0' && (!weak || weakMatches) {
			set.List = append(set.List, r)
		}
		rest = strings.TrimLeft(after, separators)
		if rest == "" {
			return set, nil
		}
	}
}

// requireRevision adds if_revision to the conditions. If-Match must hold as well.
func (c *conditions) requireRevision(r kv.Revision) {
	both := new(command.Revisions)
	if c.match == nil || c.match.Has(r) {
		both.List = []kv.Revision{r}
	}
	c.match = both
}

// ETag returns the entity tag of a key at revision r.
func ETag(r kv.Revision) string {
	var buf [24]byte
	return string(append(strconv.AppendUint(append(buf[:0], '"'), uint64(r), 10), '"'))
}
