package auth

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestARangeIsInReachIfAllItsNamesAre(t *testing.T) {
	// The names are one byte longer than any prefix or bound, so no gap lacks a name.
	const alphabet = "\x00\x01\x02\xfe\xff"
	names := []string{""}
	for i := 0; len(names[i]) < 3; i++ {
		for _, b := range []byte(alphabet + "\x03") {
			names = append(names, names[i]+string([]byte{b}))
		}
	}
	random, allowed := rand.New(rand.NewPCG(1, 1)), 0
	short := func(least int) (name string) {
		for range least + random.IntN(3-least) {
			i := random.IntN(len(alphabet))
			name += alphabet[i : i+1]
		}
		return name
	}
	for range 5000 {
		var grants []Grant
		for range 1 + random.IntN(6) {
			grants = append(grants, Grant{short(1), random.IntN(4) == 0})
		}
		c, access, start, end := NewCaller("", grants...), Access(random.IntN(2) == 0), short(0), short(0)
		want := c.May(access, start)
		for _, name := range names {
			want = want && (name < start || end != "" && name >= end || c.May(access, name))
		}
		span := kv.Data.Key(start).Onward()
		if end != "" {
			span.To = kv.Data.Key(end)
		}
		if got := c.MaySpan(access, span); got != want {
			t.Fatalf("%#v, from %q to %q: got %v", grants, start, end, got)
		}
		if want {
			allowed++
		}
	}
	if allowed < 500 {
		t.Fatalf("only %d ranges were allowed", allowed)
	}
}

func TestACallerEndsOnlyIfItLosesSomething(t *testing.T) {
	a, b := Grant{Prefix: "a/"}, Grant{Prefix: "b/"}
	for what, c := range map[string]struct {
		next Entry
		want error
	}{
		"no change":     {Entry{"app", "secret", []Grant{a}}, nil},
		"another name":  {Entry{"web", "secret", []Grant{a}}, nil},
		"a second one":  {Entry{"app", "secret", []Grant{b, a}}, nil},
		"a wider one":   {Entry{"app", "secret", []Grant{{}}}, nil},
		"another grant": {Entry{"app", "secret", []Grant{b}}, ErrNarrowed},
		"read-only":     {Entry{"app", "secret", []Grant{{"a/", true}}}, ErrNarrowed},
		"another token": {Entry{"app", "other", []Grant{a}}, ErrRevoked},
		"no token":      {Entry{"app", "", []Grant{a}}, ErrRevoked},
	} {
		ring := NewKeyring([]Entry{{"app", "secret", []Grant{a}}})
		caller, _ := ring.ByToken("secret")
		changed := ring.Replace([]Entry{c.next})
		if got := context.Cause(caller.Life()); !errors.Is(got, c.want) || changed != (what != "no change") {
			t.Errorf("%s: the caller ended with %v, and changed is %v", what, got, changed)
		}
		_, empty := ring.ByToken("")
		_, nameless := ring.ByCertificate("")
		if _, open := ring.Anybody(); open || empty || nameless {
			t.Errorf("%s: a caller without proof is admitted", what)
		}
	}
}
