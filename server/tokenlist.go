package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// parseTokens reads auth.tokens, whose entries are maps or bare tokens without
// limits. A flag or a variable may give the list as JSON.
//
// The entries become Tokens if all fit that form, and else Credentials. Either way
// they keep their places, by which errors name them.
func parseTokens(value any) (section authSection, err error) {
	// The braces of a placeholder are no sign of JSON. It is refused by name later.
	text, _ := value.(string)
	if strings.ContainsAny(placeholder.ReplaceAllString(text, ""), "[{") {
		err := json.Unmarshal([]byte(text), &value)
		if err != nil {
			return section, errors.New(`this is not valid JSON; write [{"token":"...","prefix":"...","read_only":true}]`)
		}
		if err := cmp.Or(checkJSONKeys([]byte(text)), checkSpellings("", value)); err != nil {
			return section, err
		}
	}
	list, err := entries(value)
	for i, entry := range list {
		fields, ok := entry.(map[string]any)
		if !ok {
			fields = map[string]any{"token": entry}
		}
		c, err := parseCredential(lowered(fields))
		if err != nil {
			return section, fmt.Errorf("entry %d: %w", i+1, err)
		}
		section.Credentials = append(section.Credentials, c)
		if c.Name == "" && c.TokenFile == "" && len(c.Grants) == 1 {
			section.Tokens = append(section.Tokens, auth.Token{Token: c.Token, Prefix: c.Grants[0].Prefix, ReadOnly: c.Grants[0].ReadOnly})
		}
	}
	if _, isList := value.([]any); isList && len(list) == 0 {
		return authSection{Credentials: []Credential{}}, nil
	}
	if len(section.Tokens) == len(list) {
		return authSection{Tokens: section.Tokens}, err
	}
	return authSection{Credentials: section.Credentials}, err
}

// A mapping is the fields of an entry or of a grant, by their names in lower case.
type mapping map[string]any

func lowered(fields map[string]any) mapping {
	m := make(mapping)
	for name, value := range fields {
		m[strings.ToLower(name)] = value
	}
	return m
}

func (m mapping) has(name string) bool {
	_, given := m[name]
	return given
}

func (m mapping) only(names ...string) error {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if !slices.Contains(names, name) {
			if len(name) >= minSecretBytes {
				name = "..." // It may be a token in the wrong place.
			}
			return fmt.Errorf("the field %q is unknown; the fields are %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func (m mapping) text(name string, into *string) error {
	text, ok := m[name].(string)
	if m.has(name) && !ok {
		return fmt.Errorf("%s is not text; put it in quotes", name)
	}
	*into = text
	return nil
}

func parseCredential(m mapping) (c Credential, err error) {
	err = cmp.Or(m.only("name", "token", "token_file", "prefix", "read_only", "grants"),
		m.text("name", &c.Name), m.text("token", &c.Token), m.text("token_file", &c.TokenFile))
	c.Name, c.Token, c.TokenFile = strings.TrimSpace(c.Name), strings.TrimSpace(c.Token), strings.TrimSpace(c.TokenFile)
	switch {
	case err != nil:
	case m.has("token") && c.Token == "":
		err = errors.New("token is empty; " + makeSecret)
	case !m.has("grants"):
		c.Grants = make([]Grant, 1)
		c.Grants[0], err = parseGrant(m)
	case m.has("prefix") || m.has("read_only"):
		err = errors.New("grants takes the place of prefix and read_only; move them into a grant")
	default:
		c.Grants, err = parseGrants(m["grants"])
	}
	return c, err
}

func parseGrants(value any) (grants []Grant, err error) {
	list, ok := value.([]any)
	if !ok && value != nil {
		return nil, errors.New("grants must be a list, such as [{prefix: billing/}]")
	}
	for i, entry := range list {
		fields, _ := entry.(map[string]any)
		m := lowered(fields)
		g, err := parseGrant(m)
		err = cmp.Or(m.only("prefix", "read_only"), err)
		if err == nil && !m.has("prefix") && !g.ReadOnly { // Or a slip would allow everything.
			err = errors.New(`it has no prefix; write {prefix: billing/}, or {prefix: ""} for every key`)
		}
		if err != nil {
			return nil, fmt.Errorf("grant %d: %w", i+1, err)
		}
		grants = append(grants, g)
	}
	return grants, nil
}

func parseGrant(m mapping) (g Grant, err error) {
	if m.has("read_only") {
		g.ReadOnly, err = parseBool(fmt.Sprint(m["read_only"]))
		if err != nil {
			return g, errors.New("read_only must be true or false")
		}
	}
	err = m.text("prefix", &g.Prefix)
	return g, err
}
