package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"time"
)

const (
	// issuedMark begins every secret that a node hands out, so that scanners can find a leaked one.
	issuedMark  = "lk_"
	sessionMark = issuedMark + "s."
	// SessionTime is how long a sign-in lasts. Streams that began within it go on.
	SessionTime = time.Hour
)

// NewSecret returns the secret of a new token, and what the cluster keeps of it.
func NewSecret() (secret string, kept [sha256.Size]byte) {
	secret = issuedMark + rand.Text()
	return secret, tokenProof(secret).digest
}

// Issued reports whether a token looks like one that a node has handed out.
func Issued(token string) bool { return strings.HasPrefix(token, issuedMark) }

// Session returns the token for a user who has shown the password with this hash. It is a signature,
// an expiry and a name, so no node has to store it, and a new password ends it. The signature also takes
// a secret of the nodes, which no backup holds.
func (k *Keyring) Session(name string, hash []byte, began time.Time) string {
	claim := append(binary.BigEndian.AppendUint64(nil, uint64(began.Add(SessionTime).Unix())), name...)
	return sessionMark + base64.RawURLEncoding.EncodeToString(append(sign(k.secrets[0], hash, claim), claim...))
}

func sign(secret string, hash, claim []byte) []byte {
	mac := hmac.New(sha256.New, slices.Concat([]byte(sessionMark+secret), hash))
	mac.Write(claim)
	return mac.Sum(nil)
}

func (k *Keyring) sessionProof(token string) (proof, bool) {
	const expiryBytes = 8
	text, marked := strings.CutPrefix(token, sessionMark)
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if !marked || err != nil || len(raw) <= sha256.Size+expiryBytes {
		return proof{}, false
	}
	signature, claim := raw[:sha256.Size], raw[sha256.Size:]
	name := string(claim[expiryBytes:])
	k.mu.RLock()
	u := k.directory.users[name]
	k.mu.RUnlock()
	if u == nil || len(u.Password) == 0 || time.Now().Unix() >= int64(binary.BigEndian.Uint64(claim)) {
		return proof{}, false
	}
	signed := slices.ContainsFunc(k.secrets, func(secret string) bool { return hmac.Equal(signature, sign(secret, u.Password, claim)) })
	return proof{digest: sha256.Sum256(u.Password), name: name}, signed
}
