// Package auth tells who a caller is, and what it may do.
package auth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// The causes with which a caller's Life ends.
var (
	ErrRevoked = errors.New("this request's token has been revoked")
	// ErrNarrowed leaves the token valid, so the request may be allowed if it is sent again.
	ErrNarrowed = errors.New("this request's token has lost a grant")
)

// An Entry is one of auth.tokens. A client proves that it is the entry's caller by
// its Token, or by a certificate for its Name. Either may be empty.
type Entry struct {
	Name, Token string
	// Grants has at least one.
	Grants []Grant
}

// A proof is what a client has shown: a token, or the name in a verified certificate.
// The zero proof is that of a client of an open API.
type proof struct {
	// digest stands for the token, so the time of a lookup tells nothing of the token.
	digest [sha256.Size]byte
	name   string
}

func tokenProof(token string) proof { return proof{digest: sha256.Sum256([]byte(token))} }

type holder struct {
	Caller
	end context.CancelCauseFunc
}

// A ring is one version of a keyring's content. It is never changed.
type ring struct {
	holders     map[proof]holder
	fingerprint string
}

// A Keyring holds the entries of a node. It admits everybody if it began with none,
// until the first Replace.
type Keyring struct{ now atomic.Pointer[ring] }

// NewKeyring keeps only the tokens' digests.
func NewKeyring(entries []Entry) *Keyring {
	k := new(Keyring)
	life, end := context.WithCancelCause(context.Background())
	k.now.Store(&ring{map[proof]holder{{}: {Caller{life: life}, end}}, fingerprint(nil)})
	if len(entries) > 0 {
		k.Replace(entries)
	}
	return k
}

// Replace puts other entries in force, and reports whether they differ. It ends the
// Life of each caller that loses anything by that. Only one call may run at a time.
func (k *Keyring) Replace(entries []Entry) (changed bool) {
	old, next := k.now.Load(), &ring{map[proof]holder{}, fingerprint(entries)}
	for p, caller := range callersOf(entries) {
		h, known := old.holders[p]
		if !known || !caller.includes(h.Caller) {
			h.life, h.end = context.WithCancelCause(context.Background())
		}
		h.Name, h.grants = caller.Name, caller.grants
		next.holders[p] = h
	}
	k.now.Store(next) // First, so that a request that is sent again meets the new entries.
	for p, h := range old.holders {
		if successor, kept := next.holders[p]; !kept {
			h.end(ErrRevoked)
		} else if successor.life != h.life {
			h.end(ErrNarrowed)
		}
	}
	return next.fingerprint != old.fingerprint || len(next.holders) != len(old.holders)
}

func callersOf(entries []Entry) map[proof]Caller {
	callers := make(map[proof]Caller)
	for _, e := range entries {
		caller := NewCaller(e.Name, slices.Clone(e.Grants)...)
		if e.Token != "" {
			callers[tokenProof(e.Token)] = caller
		}
		if e.Name != "" {
			callers[proof{name: e.Name}] = caller
		}
	}
	return callers
}

// includes reports whether c may do all that other may.
func (c Caller) includes(other Caller) bool {
	return !slices.ContainsFunc(other.Grants(), func(g Grant) bool { return !c.May(Access(!g.ReadOnly), g.Prefix) })
}

// Anybody returns the caller of an open API, and reports whether the API is open.
func (k *Keyring) Anybody() (Caller, bool) { return k.find(proof{}) }

// ByToken returns the bearer of a token.
func (k *Keyring) ByToken(token string) (Caller, bool) { return k.find(tokenProof(token)) }

// ByCertificate returns the caller for the common name of a verified certificate.
func (k *Keyring) ByCertificate(name string) (Caller, bool) { return k.find(proof{name: name}) }

func (k *Keyring) find(p proof) (Caller, bool) {
	h, found := k.now.Load().holders[p]
	return h.Caller, found
}

// Fingerprint is the same for keyrings with the same entries, in whatever order.
// Guesses at the tokens can be tested against it.
func (k *Keyring) Fingerprint() string { return k.now.Load().fingerprint }

func fingerprint(entries []Entry) string {
	var lines []string
	for _, e := range entries {
		for _, g := range e.Grants {
			lines = append(lines, fmt.Sprintf("%q %q %q %t\n", e.Name, e.Token, g.Prefix, g.ReadOnly))
		}
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "")))
	return hex.EncodeToString(sum[:8])
}
