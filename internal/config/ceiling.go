package config

import (
	"slices"
	"strconv"
	"strings"
)

// restrain returns what may be in force of the entries of a file that was saved in place,
// and the places of those that get less than they ask. Such a file may be cut off anywhere,
// and an entry that has lost its end asks for more than was meant.
//
// An entry is bounded by what it had in trusted or, if it has come since, in running. A new
// one must not be unlimited. All three lists have the tokens of their files filled in.
func restrain(wanted, trusted, running []Credential) (allowed []Credential, waiting []string) {
	for i, c := range wanted {
		asked, earlier := c.Grants, c.among(trusted)
		if earlier == nil {
			earlier = c.among(running)
		}
		for _, e := range earlier {
			c.Grants = overlap(c.Grants, e.Grants)
		}
		if earlier == nil && slices.Contains(asked, Grant{}) || slices.ContainsFunc(trusted, c.isStumpOf) || slices.ContainsFunc(running, c.isStumpOf) {
			c.Grants = nil
		}
		if !slices.Equal(c.Grants, asked) {
			waiting = append(waiting, strconv.Itoa(i+1))
		}
		allowed = append(allowed, c)
	}
	return allowed, waiting
}

// among returns the entries that had any grant, and c's name, token or file.
func (c Credential) among(all []Credential) (same []Credential) {
	equal := func(a, b string) bool { return a != "" && a == b }
	for _, e := range all {
		if e.Grants != nil && (equal(c.Name, e.Name) || equal(c.Token, e.Token) || equal(c.TokenFile, e.TokenFile)) {
			same = append(same, e)
		}
	}
	return same
}

// isStumpOf reports whether c's token is what a cut has left of e's. That may be easy to guess.
func (c Credential) isStumpOf(e Credential) bool {
	return c.TokenFile == "" && c.Token != "" && c.Token != e.Token && strings.HasPrefix(e.Token, c.Token) && c.among([]Credential{e}) != nil
}

// overlap returns the grants that lie within bounds as they are, and what does of the others.
func overlap(grants, bounds []Grant) (both []Grant) {
	for _, g := range grants {
		var parts []Grant
		for _, b := range bounds {
			if strings.HasPrefix(g.Prefix, b.Prefix) || strings.HasPrefix(b.Prefix, g.Prefix) {
				parts = append(parts, Grant{Prefix: max(g.Prefix, b.Prefix), ReadOnly: g.ReadOnly || b.ReadOnly})
			}
		}
		if slices.Contains(parts, g) {
			parts = []Grant{g}
		}
		both = append(both, parts...)
	}
	return both
}
