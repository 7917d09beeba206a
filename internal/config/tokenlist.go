package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// parseCredentials reads auth.tokens, whose entries are maps or bare tokens without limits. A flag
// or a variable may give the list as JSON. The result is not nil if the value is a list.
func parseCredentials(value any) ([]Credential, error) {
	// The braces of a placeholder are no sign of JSON. It is refused by name later.
	if text, _ := value.(string); strings.ContainsAny(placeholder.ReplaceAllString(text, ""), "[{") {
		if err := discreet(decodeJSON([]byte(text), &value)); err != nil {
			return nil, fmt.Errorf(`%w; write JSON such as [{"token":"...","prefix":"...","read_only":true}]`, err)
		}
	}
	return parseList("entry", value, parseCredential)
}

func parseCredential(value any) (c Credential, err error) {
	if _, isMap := value.(map[string]any); !isMap {
		value = map[string]any{"token": value}
	}
	f := fieldsOf(value, "name", "token", "token_file", "prefix", "read_only", "grants")
	c = Credential{strings.TrimSpace(f.text("name")), strings.TrimSpace(f.text("token")), strings.TrimSpace(f.text("token_file")), []Grant{f.grant()}}
	switch {
	case f.err != nil:
		err = f.err
	case f.has("token") && c.Token == "":
		err = errors.New("token is empty; " + makeSecret)
	case f.has("grants") && (f.has("prefix") || f.has("read_only")):
		err = errors.New("grants takes the place of prefix and read_only; move them into a grant")
	case f.has("grants"):
		c.Grants, err = parseList("grant", f.values["grants"], parseGrant)
	}
	return c, err
}

func parseGrant(value any) (Grant, error) {
	f := fieldsOf(value, "prefix", "read_only")
	g := f.grant()
	if !f.has("prefix") && !g.ReadOnly { // Or a slip would allow everything.
		f.fail(`it has no prefix; write grants as [{prefix: billing/}], or [{prefix: ""}] for every key`)
	}
	return g, f.err
}

// fields are those of an entry or of a grant, by their names in lower case, and the first fault in them.
type fields struct {
	values map[string]any
	err    error
}

func fieldsOf(value any, known ...string) *fields {
	f := &fields{values: make(map[string]any)}
	written, _ := value.(map[string]any)
	for _, spelling := range slices.Sorted(maps.Keys(written)) {
		name := strings.ToLower(spelling)
		if !slices.Contains(known, name) {
			f.fail("the field %q is unknown; the fields are %s", hideLong(name), strings.Join(known, ", "))
		} else if f.has(name) {
			f.fail("%s is given twice; keep one", name)
		}
		f.values[name] = written[spelling]
	}
	return f
}

// hideLong hides what may be a token in the wrong place.
func hideLong(name string) string {
	if len(name) >= minSecretBytes {
		return "..."
	}
	return name
}

func (f *fields) fail(format string, args ...any) { f.err = cmp.Or(f.err, fmt.Errorf(format, args...)) }

func (f *fields) has(name string) bool {
	_, given := f.values[name]
	return given
}

func (f *fields) text(name string) string {
	text, ok := f.values[name].(string)
	if f.has(name) && !ok {
		f.fail("%s is not text; put it in quotes", name)
	}
	return text
}

func (f *fields) grant() Grant {
	readOnly, err := parseBool(fmt.Sprint(f.values["read_only"]))
	if f.has("read_only") && err != nil {
		f.fail("read_only must be true or false")
	}
	return Grant{Prefix: f.text("prefix"), ReadOnly: readOnly}
}
