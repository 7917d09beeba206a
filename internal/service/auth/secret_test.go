package auth

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func TestASessionNeedsTheSecretThePasswordAndTime(t *testing.T) {
	ring := func(hash string, secrets ...string) *Keyring {
		k := NewKeyring(nil, secrets...)
		k.Observe([]kv.Item{{Key: kv.Users.Key("u"), Record: kv.Record{Revision: 1, Value: kv.Encode(&kv.User{Password: []byte(hash)})}}}, true)
		return k
	}
	session := func(age time.Duration) string {
		return ring("hash", "old").Session("u", []byte("hash"), time.Now().Add(-age))
	}
	for what, c := range map[string]struct {
		at    *Keyring
		token string
		want  bool
	}{
		"another node":       {ring("hash", "old"), session(SessionTime - time.Minute), true},
		"rotating secrets":   {ring("hash", "new", "old"), session(0), true},
		"another cluster":    {ring("hash", "new"), session(0), false},
		"a new password":     {ring("other", "old"), session(0), false},
		"an expired session": {ring("hash", "old"), session(SessionTime), false},
		"a cut session":      {ring("hash", "old"), session(0)[:50], false},
	} {
		if caller, known := c.at.ByToken(c.token); known != c.want || caller.May(Read, "k") {
			t.Errorf("%s: known is %t, and a user without roles may read: %t", what, known, caller.May(Read, "k"))
		}
	}
}
