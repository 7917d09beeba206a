package link

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
)

const errWrongSecret refusal = "the two nodes' cluster.secrets do not match; each must list the other's first secret"

// newTLSConfig turns each secret into an Ed25519 key. A node proves that it
// holds the key of its first secret, and accepts a peer that proves any of
// them. Certificates only carry the public keys, so none expires. The result
// serves both ends, and is nil if there are no secrets.
func newTLSConfig(secrets []string) (*tls.Config, error) {
	if len(secrets) == 0 {
		return nil, nil
	}
	keys := make([]ed25519.PrivateKey, len(secrets))
	for i, secret := range secrets {
		seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "latchkey peer link", ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		keys[i] = ed25519.NewKeyFromSeed(seed)
	}
	var blank x509.Certificate
	certificate, err := x509.CreateCertificate(rand.Reader, &blank, &blank, keys[0].Public(), keys[0])
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: keys[0]}},
		ClientAuth:   tls.RequireAnyClientCert,
		// This skips the check of names and issuers. TLS still checks that the
		// peer holds its certificate's key, which VerifyConnection then pins.
		InsecureSkipVerify: true, //nolint:gosec // As above.
		VerifyConnection: func(state tls.ConnectionState) error {
			for _, key := range keys {
				if key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
					return nil
				}
			}
			return errWrongSecret
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}

// explainAlert names the cause of a TLS alert. Between nodes that have agreed
// on a protocol version, it is that the other did not accept this one's key.
func explainAlert(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return errWrongSecret
	}
	return err
}
