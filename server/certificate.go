package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"
)

const certificatePoll = time.Second

// A certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
	// clientCAs is nil unless clients may show certificates.
	clientCAs *x509.CertPool
	// complaint is the last error logged. Only refresh uses it.
	complaint string
}

// loadCertificate returns nil for plain HTTP.
func loadCertificate(config *Config, clientCAs *x509.CertPool) (*certificate, error) {
	paths := config.HTTP.TLS
	if paths.CertFile == "" {
		return nil, nil
	}
	c := &certificate{certFile: paths.CertFile, keyFile: paths.KeyFile, clientCAs: clientCAs}
	pair, err := c.read()
	c.current.Store(pair)
	return c, err
}

func (c *certificate) read() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return nil, fmt.Errorf("http.tls.cert_file %q and http.tls.key_file %q: %w; name a PEM certificate and its key, both readable",
			c.certFile, c.keyFile, err)
	}
	return &pair, nil
}

// refresh keeps the old pair while the new one is unreadable, as it is between
// the writes of its two files.
func (c *certificate) refresh(log *slog.Logger) {
	pair, err := c.read()
	if err != nil {
		if c.complaint != err.Error() {
			c.complaint = err.Error()
			log.Warn("the old certificate stays in use", "error", err)
		}
		return
	}
	c.complaint = ""
	if old := c.current.Swap(pair); !slices.EqualFunc(old.Certificate, pair.Certificate, bytes.Equal) {
		log.Info("a new certificate is in use", "file", c.certFile)
	}
}

// expiry returns when the certificate ends, in Unix seconds, or zero if there is none.
func (c *certificate) expiry() float64 {
	if c == nil {
		return 0
	}
	return float64(c.current.Load().Leaf.NotAfter.Unix())
}

// config is nil for plain HTTP.
func (c *certificate) config() *tls.Config {
	if c == nil {
		return nil
	}
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil }}
	if c.clientCAs != nil { // Probes, and the bearers of tokens, have no certificate.
		config.ClientCAs, config.ClientAuth = c.clientCAs, tls.VerifyClientCertIfGiven
	}
	return config
}
