// Package pki reads certificates, and issues them from an authority of one's own.
package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"time"
)

// ReadFile returns PEM text without the byte-order mark that an editor may have put before it.
func ReadFile(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

// Certificates returns those that PEM text holds. As Go's TLS does, it skips all else.
func Certificates(text []byte) (all []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, c)
		}
	}
	return all
}

// A Pair is a certificate and its key, in PEM form.
type Pair struct{ Cert, Key []byte }

// A Term is when a certificate is valid.
type Term struct{ From, Until time.Time }

// Years begins an hour ago, for the sake of clocks that are behind.
func Years(n int) Term { return Term{time.Now().Add(-time.Hour), time.Now().AddDate(n, 0, 0)} }

// A Subject is what a certificate says of its bearer.
type Subject = x509.Certificate

// Server is the subject that serves under some DNS names or IP addresses. It cannot sign in as a client.
func Server(hosts ...string) Subject {
	s := Subject{Subject: pkix.Name{CommonName: "Latchkey node"}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			s.IPAddresses = append(s.IPAddresses, ip)
		} else {
			s.DNSNames = append(s.DNSNames, host)
		}
	}
	return s
}

// Client is the subject that signs in under a name.
func Client(name string) Subject {
	return Subject{Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
}

// An Authority signs certificates.
type Authority struct {
	Pair
	cert *x509.Certificate
	key  crypto.PrivateKey
}

// NewAuthority makes one that vouches for itself.
func NewAuthority(term Term) (*Authority, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	// The name is unique, so that a program can trust the authorities of several clusters.
	self := Subject{
		Subject: pkix.Name{CommonName: "Latchkey authority " + rand.Text()[:8]}, PublicKey: key.Public(), NotAfter: term.Until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	cert, err := (&Authority{cert: &self, key: key}).Sign(self, term)
	if err != nil {
		return nil, err
	}
	return OpenAuthority(Pair{cert, keyPEM})
}

// OpenAuthority checks that the pair belongs together.
func OpenAuthority(p Pair) (*Authority, error) {
	pair, err := tls.X509KeyPair(p.Cert, p.Key)
	if err != nil {
		return nil, err
	}
	return &Authority{p, pair.Leaf, pair.PrivateKey}, nil
}

// Issue makes a key, and a certificate for it.
func (a *Authority) Issue(s Subject, term Term) (Pair, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	s.PublicKey = key.Public()
	cert, err := a.Sign(s, term)
	return Pair{cert, keyPEM}, err
}

// Sign returns a certificate for a subject that has a key, such as an earlier certificate.
func (a *Authority) Sign(s Subject, term Term) ([]byte, error) {
	if a.cert.NotAfter.Before(term.From) {
		return nil, fmt.Errorf("the authority expired on %s", a.cert.NotAfter.Format(time.DateOnly))
	}
	s.SerialNumber, s.NotBefore, s.NotAfter = nil, term.From, term.Until
	der, err := x509.CreateCertificate(rand.Reader, &s, a.cert, s.PublicKey, a.key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// Signed reports whether c is one of the authority's.
func (a *Authority) Signed(c *x509.Certificate) bool { return c.CheckSignatureFrom(a.cert) == nil }

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
