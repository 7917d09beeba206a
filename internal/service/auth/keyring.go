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
	"sync"
	"sync/atomic"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// The causes with which a caller's Life ends.
var (
	ErrRevoked = errors.New("this request's token has been revoked, or has expired")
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

// A proof is what a client has shown: a token, the name in a verified certificate, or both a name
// and the hash of a password. The zero proof is that of a client of an open API.
type proof struct {
	// digest stands for the token, so the time of a lookup tells nothing of the token.
	digest digest
	name   string
}

type digest = [sha256.Size]byte

func tokenProof(token string) proof { return proof{digest: sha256.Sum256([]byte(token))} }

// A holder is a proof that has been shown, and that holds until its life ends.
type holder struct {
	name    string
	rights  atomic.Pointer[rights]
	expires time.Time
	life    context.Context
	end     context.CancelCauseFunc
}

// A Keyring holds the entries of a node's config, and its copy of the cluster's users. Of two
// with one name, the entry counts. It admits everybody if it began with no entry, until the
// first Replace, and unless the cluster is closed. It is safe for concurrent use.
type Keyring struct {
	// secrets sign sessions.
	secrets []string

	mu          sync.RWMutex
	closed      bool
	entries     map[proof]Caller
	listed      []Token
	fingerprint string
	directory   directory
	holders     map[proof]*holder
}

// NewKeyring keeps only the tokens' digests. The secrets are those that the nodes share.
func NewKeyring(entries []Entry, secrets ...string) *Keyring {
	k := &Keyring{secrets: secrets, fingerprint: fingerprint(nil), directory: newDirectory(), holders: map[proof]*holder{}}
	if len(secrets) == 0 {
		k.secrets = []string{""}
	}
	if len(entries) > 0 {
		k.Replace(entries)
	}
	return k
}

// Replace puts other entries in force, and reports whether they differ. It ends the
// Life of each caller that loses anything by that.
func (k *Keyring) Replace(entries []Entry) (changed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	sum := fingerprint(entries)
	changed = sum != k.fingerprint || !k.closed
	k.closed, k.fingerprint, k.entries, k.listed = true, sum, map[proof]Caller{}, nil
	for _, e := range entries {
		caller := NewCaller(e.Name, e.Grants...)
		if e.Token != "" {
			k.entries[tokenProof(e.Token)] = caller
		}
		if e.Name != "" {
			k.entries[proof{name: e.Name}] = caller
		}
		k.listed = append(k.listed, Token{Caller: caller, InConfig: true})
	}
	k.review(func(*rights) bool { return true })
	return changed
}

// Observe is a store.Observer. Like Replace, it ends the Life of each caller that loses anything.
func (k *Keyring) Observe(records []kv.Item, all bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if all {
		k.directory = newDirectory()
	}
	for _, item := range records {
		k.directory.note(item)
	}
	k.review(func(r *rights) bool {
		return all || r.unlimited || slices.ContainsFunc(records, func(item kv.Item) bool { return slices.Contains(r.records, item.Key) })
	})
}

// review holds the proofs that a change may concern against the present entries and records.
func (k *Keyring) review(concerns func(*rights) bool) {
	for p, h := range k.holders {
		had := h.rights.Load()
		if !concerns(had) {
			continue
		}
		switch now, valid := k.resolve(p); {
		case !valid:
			h.end(ErrRevoked)
		case !now.has().includes(had) || !now.Expires.Equal(h.expires):
			h.end(ErrNarrowed)
		default:
			h.name = now.Name
			h.rights.Store(now.has())
			continue
		}
		delete(k.holders, p)
	}
}

// resolve returns what a proof stands for.
func (k *Keyring) resolve(p proof) (Token, bool) {
	if p == (proof{}) {
		return Token{Caller: Caller{rights: anybody}}, !k.closed && !k.directory.Closed
	}
	if caller, found := k.entries[p]; found {
		return Token{Caller: caller}, true
	}
	name, u := k.directory.proved(p)
	if u == nil || k.inConfig(name) {
		return Token{}, false
	}
	return k.directory.token(name, u), true
}

func (k *Keyring) inConfig(name string) bool {
	_, found := k.entries[proof{name: name}]
	return found
}

// InConfig reports whether an entry has this name.
func (k *Keyring) InConfig(name string) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.inConfig(name)
}

// Anybody returns the caller of an open API, and reports whether the API is open.
func (k *Keyring) Anybody() (Caller, bool) { return k.find(proof{}) }

// ByToken returns the bearer of a token, or of a session.
func (k *Keyring) ByToken(token string) (Caller, bool) {
	if caller, found := k.find(tokenProof(token)); found {
		return caller, true
	}
	if p, valid := k.sessionProof(token); valid {
		return k.find(p)
	}
	return nobody, false
}

// ByCertificate returns the caller for the common name of a verified certificate.
func (k *Keyring) ByCertificate(name string) (Caller, bool) { return k.find(proof{name: name}) }

// Current returns a caller with what it has been granted since it was admitted. One whose Life has ended stays as it is.
func (k *Keyring) Current(c Caller) Caller {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if c.holder != nil && c.holder.life.Err() == nil {
		c.rights, c.at = c.holder.rights.Load(), k.directory.at
	}
	return c
}

// find takes the write lock only for the first showing of a valid proof.
func (k *Keyring) find(p proof) (Caller, bool) {
	k.mu.RLock()
	h, valid := k.holders[p]
	if valid {
		defer k.mu.RUnlock()
		return k.callerOf(h)
	}
	_, valid = k.resolve(p)
	k.mu.RUnlock()
	if !valid {
		return nobody, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	t, valid := k.resolve(p)
	if !valid {
		return nobody, false
	}
	if k.holders[p] == nil {
		k.holders[p] = newHolder(t)
	}
	return k.callerOf(k.holders[p])
}

func newHolder(t Token) *holder {
	h := &holder{name: t.Name, expires: t.Expires}
	h.rights.Store(t.has())
	h.life, h.end = context.WithCancelCause(context.Background())
	if !t.Expires.IsZero() {
		expiry := time.AfterFunc(time.Until(t.Expires), func() { h.end(ErrRevoked) })
		context.AfterFunc(h.life, func() { expiry.Stop() })
	}
	return h
}

func (k *Keyring) callerOf(h *holder) (Caller, bool) {
	if !h.expires.IsZero() && (!time.Now().Before(h.expires) || h.life.Err() != nil) {
		h.end(ErrRevoked) // Its timer does not follow a step of the wall clock.
		return nobody, false
	}
	return Caller{Name: h.name, rights: h.rights.Load(), holder: h, at: k.directory.at}, true
}

// Fingerprint is the same for keyrings with the same entries, in whatever order.
// Guesses at the tokens can be tested against it.
func (k *Keyring) Fingerprint() string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.fingerprint
}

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
