// Package auth tells what the bearer of a token may do.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"strconv"
	"strings"
)

// A Token is one entry of the setting auth.tokens.
type Token = struct {
	Token    string
	Prefix   string
	ReadOnly bool
}

// A Grant is what one token allows. The zero Grant allows everything.
type Grant struct {
	// Prefix begins every key and lock name that the token may use.
	Prefix   string
	ReadOnly bool
}

// Covers reports whether a name, and so every name that begins with it, is in reach.
func (g Grant) Covers(name string) bool { return strings.HasPrefix(name, g.Prefix) }

// Unlimited reports whether g allows everything.
func (g Grant) Unlimited() bool { return g == Grant{} }

// Scope returns an idempotency key as the cluster is to know it. Each prefix has
// keys of its own, so that one tenant can neither see nor spoil another's. They
// do not depend on the token, which may be replaced between two attempts.
func (g Grant) Scope(key string) string { return strconv.Itoa(len(g.Prefix)) + ":" + g.Prefix + key }

// A Keyring holds the tokens of a node. An empty one admits everybody.
type Keyring []entry

type entry struct {
	digest [sha256.Size]byte
	grant  Grant
}

// NewKeyring keeps only the tokens' digests.
func NewKeyring(tokens []Token) Keyring {
	ring := make(Keyring, len(tokens))
	for i, t := range tokens {
		ring[i] = entry{sha256.Sum256([]byte(t.Token)), Grant{Prefix: t.Prefix, ReadOnly: t.ReadOnly}}
	}
	return ring
}

// Open reports whether no token is needed.
func (k Keyring) Open() bool { return len(k) == 0 }

// Find returns a token's grant. Its time depends neither on the content nor on
// the length of the tokens that it is compared with.
func (k Keyring) Find(token string) (Grant, bool) {
	digest, found := sha256.Sum256([]byte(token)), -1
	for i := range k {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], k[i].digest[:]), i, found)
	}
	if found < 0 {
		return Grant{}, k.Open()
	}
	return k[found].grant, true
}
