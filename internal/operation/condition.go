package operation

import (
	"strconv"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func (op *Operation) parseConditions(r *Request) (p *Problem) {
	if r.Kind != Get && !kinds[r.Kind].params.has(pIfRevision) {
		return BadRequest.Because("If-Match and If-None-Match apply only to a single key; leave them out, or use a transaction's conditions")
	}
	if op.match, p = parseTags("If-Match", r.IfMatch, false); p != nil {
		return p
	}
	op.noneMatch, p = parseTags("If-None-Match", r.IfNoneMatch, true)
	return p
}

// parseTags reads "*" or a list of entity tags (RFC 9110, section 13.1). A tag
// that this server could not have made is well formed, and matches nothing.
func parseTags(header, text string, weakMatches bool) (*command.Revisions, *Problem) {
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
			return nil, BadRequest.Because(`%s: %.64q is not valid; give * or revisions in double quotes, as in "120"`, header, text)
		}
		// Tags are compared as text, and an absent key has none.
		if r, ok := parseRevision(tag); ok && tag[0] != '0' && (!weak || weakMatches) {
			set.List = append(set.List, r)
		}
		if rest = strings.TrimLeft(after, separators); rest == "" {
			return set, nil
		}
	}
}

// requireRevision adds if_revision to the conditions. If-Match must hold as well.
func (op *Operation) requireRevision(r kv.Revision) {
	both := new(command.Revisions)
	if op.match == nil || op.match.Has(r) {
		both.List = []kv.Revision{r}
	}
	op.match = both
}

// ETag returns the entity tag of a key at revision r.
func ETag(r kv.Revision) string {
	var buf [24]byte
	return string(append(strconv.AppendUint(append(buf[:0], '"'), uint64(r), 10), '"'))
}

func conditionFailed(key string, r kv.Revision) *Problem {
	p := ConditionFailed.Because("the key %.64q is at revision %d, which the condition rules out; read it again", key, r)
	if r == 0 {
		p = ConditionFailed.Because("the key %.64q is absent, which the condition rules out; if_revision=0 creates it", key)
	}
	p.revision = r
	return p
}
