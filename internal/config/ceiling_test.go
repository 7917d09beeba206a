package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

func TestNoCutOfAFileGivesAnybodyMore(t *testing.T) {
	const whole = `auth:
  tokens:
    - name: admin
      token: admin-token-number-0123456789
    - token: reader-0123456789abcdef
      read_only: true
    - token: web-0123456789abcdef
      prefix: web/site/
      read_only: true
      name: web
    - name: billing
      token: billing-0123456789abcdef
      grants:
        - prefix: billing/
        - prefix: shared/
          read_only: true
`
	before, _, err := parse("c.yaml", file{text: whole}, nil)
	if err != nil {
		t.Fatal(err)
	}
	trusted, restrained := before.Auth.Credentials, 0
	entries, _ := files{}.entries(trusted)
	ring := auth.NewKeyring(entries)
	for end := range len(whole) + 1 {
		cut, _, err := parse("c.yaml", file{text: whole[:end]}, nil)
		if err != nil || cut.settle(true) != nil {
			continue
		}
		allowed, waiting := restrain(cut.Auth.Credentials, trusted, trusted)
		restrained += len(waiting)
		entries, _ := files{}.entries(allowed)
		for _, e := range entries {
			had, known := ring.ByToken(e.Token)
			if !known || slices.ContainsFunc(e.Grants, func(g auth.Grant) bool { return !had.May(auth.Access(!g.ReadOnly), g.Prefix) }) {
				t.Errorf("a cut after %q admits %v", whole[:end], e)
			}
		}
		if strings.TrimSpace(whole[end:]) == "" && (waiting != nil || len(entries) != len(trusted)) {
			t.Errorf("the whole file admits %v, and %v wait", entries, waiting)
		}
	}
	if restrained < 30 {
		t.Errorf("only %d cuts asked for more", restrained)
	}
}

func TestASaveInPlaceIsBoundedByWhatEachEntryHad(t *testing.T) {
	all, app, narrow := []Grant{{}}, []Grant{{Prefix: "app/"}}, []Grant{{Prefix: "app/x/"}}
	trusted := []Credential{{Name: "root", Token: "r", Grants: all}, {Token: "a", TokenFile: "f", Grants: app}}
	running := []Credential{{Token: "a", Grants: narrow}, {Token: "added", Grants: app}, {Token: "refused"}}
	for what, c := range map[string]struct {
		entry Credential
		want  []Grant
	}{
		"a new limited entry":        {Credential{Token: "new", Grants: app}, app},
		"a new unlimited entry":      {Credential{Token: "new", Grants: all}, nil},
		"the same, with a limit":     {Credential{Token: "refused", Grants: app}, app},
		"a new token under a name":   {Credential{Name: "root", Token: "new", Grants: all}, all},
		"a new token in a file":      {Credential{Token: "new", TokenFile: "f", Grants: all}, app},
		"a narrowing undone":         {Credential{Token: "a", Grants: app}, app},
		"another prefix":             {Credential{Token: "a", Grants: []Grant{{Prefix: "web/"}}}, nil},
		"the name of a wider entry":  {Credential{Name: "root", Token: "a", Grants: all}, app},
		"an added entry that widens": {Credential{Token: "added", Grants: []Grant{{Prefix: "a"}}}, app},
	} {
		allowed, waiting := restrain([]Credential{c.entry}, trusted, running)
		if got := allowed[0].Grants; !slices.Equal(got, c.want) || (waiting == nil) != slices.Equal(got, c.entry.Grants) {
			t.Errorf("%s: got %v, and %v wait; want %v", what, got, waiting, c.want)
		}
	}
}
