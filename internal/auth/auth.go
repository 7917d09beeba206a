// Package auth tells what the bearer of a token may do.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
)

// A Token is one entry of the setting auth.tokens.
type Token = struct {
	Token    string
	Prefix   string
	ReadOnly bool
}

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
func (k Keyring) Find(token string) (Caller, bool) {
	digest, found := sha256.Sum256([]byte(token)), -1
	for i := range k {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], k[i].digest[:]), i, found)
	}
	if found < 0 {
		return Caller{}, k.Open()
	}
	return NewCaller("", k[found].grant), true
}
