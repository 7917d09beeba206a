package command

import (
	"testing"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestAPassHoldsUntilItsCallerLosesSomething(t *testing.T) {
	wide, narrow := kv.PrefixPermission("a", true), kv.PrefixPermission("a", false)
	for what, c := range map[string]struct {
		change     Amend
		user, open Refusal
	}{
		"another user":        {change: Amend{Does: AddUser, Name: "other"}},
		"another role":        {change: Amend{Does: GrantRole, Name: "u", Role: kv.RootRole}},
		"another permission":  {change: Amend{Does: GrantPermission, Name: "r", Permission: kv.PrefixPermission("b", false)}},
		"a closed cluster":    {change: Amend{Does: CloseCluster}, open: Revoked},
		"no user":             {change: Amend{Does: DeleteUser, Name: "u"}, user: Revoked},
		"a new password":      {change: Amend{Does: SetPassword, Name: "u"}, user: Narrowed},
		"a revoked role":      {change: Amend{Does: RevokeRole, Name: "u", Role: "r"}, user: Narrowed},
		"no role":             {change: Amend{Does: DeleteRole, Name: "r"}, user: Narrowed},
		"no permission":       {change: Amend{Does: RevokePermission, Name: "r", Permission: wide}, user: Narrowed},
		"a lesser permission": {change: Amend{Does: GrantPermission, Name: "r", Permission: narrow}, user: Narrowed},
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			w.equal(w.do(&c.change).Refusal, NeedsUpgrade)
			w.rules = kv.NewRules
			var at kv.Revision
			for _, a := range []Amend{
				{Does: AddUser, Name: "root"}, {Does: GrantRole, Name: "root", Role: kv.RootRole}, {Does: AddUser, Name: "u"},
				{Does: AddRole, Name: "r"}, {Does: GrantPermission, Name: "r", Permission: wide}, {Does: GrantRole, Name: "u", Role: "r"}, c.change,
			} {
				at = w.revision
				w.equal(w.do(&a).Refusal, Accepted)
			}
			for want, pass := range map[*Refusal]Pass{&c.user: {At: at, Records: []kv.Key{kv.Users.Key("u"), kv.Roles.Key("r")}}, &c.open: {At: at, Open: true}} {
				forwarded, err := UnmarshalWrite((&Write{Command: &c.change, Pass: pass}).Marshal())
				w.equal(err, nil)
				w.equal(forwarded.Pass.Check(w, w.revision), *want)
			}
		})
	}
}
