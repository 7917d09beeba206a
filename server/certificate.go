package server

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/internal/config"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

const (
	certificatePoll = time.Second
	// expiryNotice is how long before its end a certificate is named. One that is short-lived
	// by design is named only in the last quarter of its life.
	expiryNotice = 14 * 24 * time.Hour
)

// A certificate follows its files, so that a renewal needs no restart, and names what is expiring.
// It is nil for plain HTTP.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[keyPair]
	// host is that of http.advertise, if that is set.
	host string
	// clientCAs is nil unless clients may show certificates.
	clientCAs []*x509.Certificate
	tokens    *auth.Keyring
	log       *slog.Logger
	// complaints are those of the last refresh.
	complaints atomic.Pointer[[]string]
}

type keyPair struct {
	tls.Certificate
	chain []*x509.Certificate
}

// loadCertificate accepts one that has expired, since the cluster still needs the node's vote.
func loadCertificate(config *Config, live *config.Live) (*certificate, error) {
	paths := config.HTTP.TLS
	if paths.CertFile == "" {
		return nil, nil
	}
	c := &certificate{certFile: paths.CertFile, keyFile: paths.KeyFile, clientCAs: live.ClientCAs, tokens: live.Tokens}
	c.host, _, _ = net.SplitHostPort(config.HTTP.Advertise)
	pair, err := c.read()
	c.current.Store(pair)
	c.complaints.Store(new([]string))
	return c, err
}

// attach must come before refresh and config.
func (c *certificate) attach(log *slog.Logger) {
	c.log = log
	c.refresh()
}

func (c *certificate) read() (_ *keyPair, err error) {
	var pair keyPair
	certPEM, certErr := pki.ReadFile(c.certFile)
	keyPEM, keyErr := pki.ReadFile(c.keyFile)
	pair.Certificate, err = tls.X509KeyPair(certPEM, keyPEM)
	if err = cmp.Or(certErr, keyErr, err); err == nil {
		pair.chain, err = x509.ParseCertificates(slices.Concat(pair.Certificate.Certificate...))
	}
	if err != nil {
		return nil, fmt.Errorf("http.tls.cert_file %q and http.tls.key_file %q: %w; name a PEM certificate and its key, both readable",
			c.certFile, c.keyFile, err)
	}
	return &pair, nil
}

// lapsed counts the certificates that are not valid at a time.
func lapsed(chain []*x509.Certificate, now time.Time) (n int) {
	for _, c := range chain {
		if now.Before(c.NotBefore) || now.After(c.NotAfter) {
			n++
		}
	}
	return n
}

// refresh keeps the old pair while the new one is unreadable, as it is between the writes of
// its two files, or has more in its chain that is not valid now, or is another machine's.
// It logs each complaint once.
func (c *certificate) refresh() {
	const kept = "the old certificate stays in use, since "
	now, old := time.Now(), c.current.Load()
	var complaints []string
	pair, err := c.read()
	switch {
	case err != nil:
		complaints = []string{kept + "its files are unreadable or do not match; the log gives the reason"}
	case lapsed(pair.chain, now) > lapsed(old.chain, now) || lapsed(pair.chain[:1], now) > lapsed(old.chain[:1], now):
		complaints = expiring(kept+"the new ", "http.tls.cert_file", pair.chain, now)
	case lapsed(old.chain, now) == 0 && old.Leaf.VerifyHostname(c.host) == nil && pair.Leaf.VerifyHostname(c.host) != nil:
		complaints = []string{fmt.Sprintf("%sthe new one does not name %s, the host of http.advertise; install this machine's own", kept, c.host)}
	case !slices.EqualFunc(old.Certificate.Certificate, pair.Certificate.Certificate, bytes.Equal):
		c.current.Store(pair)
		c.log.Info("a new certificate is in use", "file", c.certFile, "expires", pair.Leaf.NotAfter)
	}
	complaints = slices.Concat(complaints,
		expiring("the ", "http.tls.cert_file", c.current.Load().chain, now), expiring("the ", "http.tls.client_ca_file", c.clientCAs, now))
	before := *c.complaints.Swap(&complaints)
	for i, complaint := range complaints {
		switch {
		case slices.Contains(before, complaint):
		case i == 0 && err != nil: // Any token may read the complaints, so the paths stay in the log.
			c.log.Warn(complaint, "error", err)
		default:
			c.log.Warn(complaint)
		}
	}
}

// expiring has a sentence for each certificate that is not valid now, or soon will not be.
func expiring(opening, key string, all []*x509.Certificate, now time.Time) (sentences []string) {
	for _, c := range all {
		fault, at, cure := "expires", c.NotAfter, "renew it"
		switch {
		case now.Before(c.NotBefore):
			fault, at, cure = "is not valid before", c.NotBefore, "check the clocks"
		case now.After(c.NotAfter):
			fault = "expired"
		case c.NotAfter.Sub(now) > min(expiryNotice, c.NotAfter.Sub(c.NotBefore)/4):
			continue
		}
		sentences = append(sentences, fmt.Sprintf("%scertificate %.64q in %s %s %s; %s",
			opening, c.Subject.CommonName, key, fault, at.UTC().Format("2006-01-02 15:04 MST"), cure))
	}
	return sentences
}

// problems returns the complaints, for the status.
func (c *certificate) problems() []string {
	if c == nil {
		return nil
	}
	return *c.complaints.Load()
}

// expiry returns when the first certificate of the chain or the client authorities ends, in Unix seconds, or zero.
func (c *certificate) expiry() float64 {
	if c == nil {
		return 0
	}
	first := slices.MinFunc(slices.Concat(c.current.Load().chain, c.clientCAs), func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return float64(first.NotAfter.Unix())
}

func (c *certificate) config() *tls.Config {
	if c == nil {
		return nil
	}
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &c.current.Load().Certificate, nil }}
	if c.clientCAs == nil {
		return config
	}
	// Probes, and the bearers of tokens, have no certificate.
	config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.VerifyClientCertIfGiven
	for _, authority := range c.clientCAs {
		config.ClientCAs.AddCert(authority)
	}
	// etcd's clients are told only "permission denied", so the log must say which name is missing.
	lines := rate.NewLimiter(1, 20)
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.VerifiedChains) > 0 {
			name := state.VerifiedChains[0][0].Subject.CommonName
			if _, known := c.tokens.ByCertificate(name); !known && lines.Allow() {
				c.log.Warn("no entry of auth.tokens has the common name of a client's certificate; add one with that name", "common_name", name)
			}
		}
		return nil
	}
	return config
}
