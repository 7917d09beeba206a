package server

import (
	"bytes"
	"crypto/tls"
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
	// complaint is the last error logged. Only refresh uses it.
	complaint string
}

func loadCertificate(certFile, keyFile string) (*certificate, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile}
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

func (c *certificate) config() *tls.Config {
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil }}
}
