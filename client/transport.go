package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	// maxIdleConns is how many idle connections are kept to each node, and
	// idleTimeout for how long.
	maxIdleConns = 256
	idleTimeout  = 30 * time.Second
	// dialGrace is how long closing waits for connections that are being made.
	dialGrace = 500 * time.Millisecond
)

// An unsentError is a failure before any of the request left this process.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// isTLSMismatch reports whether either side has refused the other's handshake, or the node does
// not speak TLS. Only a change of settings mends either.
func isTLSMismatch(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	alert, ofSocket := errors.AsType[*net.OpError](err)
	return untrusted || plain || ofSocket && alert.Op == "remote error"
}

// A transport keeps a client's connections. It stands in for http.Transport,
// which may repeat a request without saying so, and passes each through two more
// goroutines. That makes a lone read on loopback take half as long again.
type transport struct {
	tls   *tls.Config
	token string

	// dials counts the connections being made, and stopDials cuts them short.
	dials     sync.WaitGroup
	dialing   context.Context
	stopDials context.CancelFunc

	mu sync.Mutex
	// idle has each node's connections, the most recently used last.
	idle   map[*url.URL][]*conn
	closed bool
}

func newTransport(cfg Config) (*transport, error) {
	t := &transport{tls: new(tls.Config), token: strings.TrimSpace(cfg.Token), idle: make(map[*url.URL][]*conn)}
	if strings.ContainsFunc(t.token, unicode.IsControl) {
		return nil, errors.New("latchkey: the token contains a line break or another control character; copy it again")
	}
	if cfg.CAFile != "" {
		pem, err := readPEM(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("latchkey: cannot read the CA file: %w", err)
		}
		t.tls.RootCAs = x509.NewCertPool()
		if !t.tls.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("latchkey: the CA file %s holds no certificate; it must be in PEM form", cfg.CAFile)
		}
	}
	if cfg.CertFile != "" || cfg.KeyFile != "" {
		first, err := readKeyPair(cfg)
		if err != nil {
			return nil, fmt.Errorf("latchkey: the client certificate %q and its key %q: %w; name both, in PEM form", cfg.CertFile, cfg.KeyFile, err)
		}
		t.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if renewed, err := readKeyPair(cfg); err == nil {
				return &renewed, nil
			}
			return &first, nil // A renewal may be between its two files.
		}
	}
	t.dialing, t.stopDials = context.WithCancel(context.Background())
	return t, nil
}

func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

func readKeyPair(cfg Config) (tls.Certificate, error) {
	cert, certErr := readPEM(cfg.CertFile)
	key, keyErr := readPEM(cfg.KeyFile)
	pair, err := tls.X509KeyPair(cert, key)
	return pair, cmp.Or(certErr, keyErr, err)
}

// take returns an idle connection to a node, or else a new one.
func (t *transport) take(ctx context.Context, to *url.URL, patience time.Duration) (*conn, error) {
	for c := t.pop(to); c != nil; c = t.pop(to) {
		if !c.hungUp() {
			return c, nil
		}
		c.abort(net.ErrClosed)
	}
	c, err := t.connect(ctx, to, patience)
	if err != nil {
		return nil, unsentError{err}
	}
	return c, nil
}

// connect makes a connection. If ctx ends first, it is still completed, and kept
// for the next call: a node logs a warning for each TLS handshake that breaks off.
func (t *transport) connect(ctx context.Context, to *url.URL, patience time.Duration) (*conn, error) {
	type result struct {
		conn *conn
		err  error
	}
	made := make(chan result)
	started := t.startDial(func() {
		limited, cancel := context.WithTimeoutCause(t.dialing, patience, errSilent)
		defer cancel()
		c, err := t.dial(limited, to)
		if err != nil && (errors.Is(context.Cause(limited), errSilent) || errors.Is(err, os.ErrDeadlineExceeded)) {
			err = errSilent
		}
		select {
		case made <- result{c, err}:
		case <-ctx.Done():
			if err == nil {
				t.keep(c)
			}
		}
	})
	if !started {
		return nil, ErrClosed
	}
	select {
	case r := <-made:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// startDial runs dial in the background, unless the transport is closed.
func (t *transport) startDial(dial func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.dials.Go(dial)
	}
	return !t.closed
}

// dial lets no token cross a network in the clear before the node has shown that it expects that.
func (t *transport) dial(ctx context.Context, to *url.URL) (*conn, error) {
	c, err := t.open(ctx, to)
	ip, _ := netip.ParseAddr(to.Hostname())
	if err != nil || t.token == "" || to.Scheme == "https" || ip.IsLoopback() || strings.EqualFold(to.Hostname(), "localhost") {
		return c, err
	}
	reusable, err := c.expectPlain(ctx)
	if reusable {
		return c, nil
	}
	if c.abort(net.ErrClosed); err != nil {
		return nil, err
	}
	return t.open(ctx, to)
}

// expectPlain fails unless the node serves plain HTTP. Nodes and proxies that speak TLS answer that with 400, if at all.
func (c *conn) expectPlain(ctx context.Context) (reusable bool, _ error) {
	const maxBytes = 4 << 10
	detach := context.AfterFunc(ctx, func() { c.abort(context.Cause(ctx)) })
	defer detach()
	c.limits.probe = true                                                          // Only ctx ends the wait.
	res, err := c.roundTrip(message{method: http.MethodGet, target: healthTarget}) //nolint:bodyclose // Closing the body would drain it.
	if err != nil {
		return false, err
	}
	if res.StatusCode == http.StatusBadRequest {
		return false, errors.New("it refuses plain HTTP, so the token was not sent; write https:// before the endpoint, or name a CA file")
	}
	_, err = io.CopyN(io.Discard, res.Body, maxBytes)
	return errors.Is(err, io.EOF) && !res.Close && detach(), nil
}

func (t *transport) open(ctx context.Context, to *url.URL) (*conn, error) {
	port := to.Port()
	if port == "" {
		port = to.Scheme // The resolver knows both names.
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(to.Hostname(), port))
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, socket: socket.(*net.TCPConn), to: to, basePath: to.EscapedPath(), transport: t}
	if to.Scheme == "https" {
		config := t.tls.Clone()
		config.ServerName = to.Hostname()
		secured := tls.Client(socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			c.abort(err)
			return nil, err
		}
		c.Conn = secured
	}
	c.in = bufio.NewReaderSize(c, 8<<10)
	return c, nil
}

func (t *transport) pop(to *url.URL) (c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if idle := t.idle[to]; len(idle) > 0 {
		c = idle[len(idle)-1]
		t.idle[to] = slices.Delete(idle, len(idle)-1, len(idle))
	}
	return c
}

// keep takes back a connection whose answer has been read to its end.
func (t *transport) keep(c *conn) {
	c.idleSince = time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	idle := append(t.idle[c.to], c)
	for len(idle) > 0 && (t.closed || len(idle) > maxIdleConns || c.idleSince.Sub(idle[0].idleSince) > idleTimeout) {
		idle[0].abort(net.ErrClosed)
		idle = slices.Delete(idle, 0, 1)
	}
	t.idle[c.to] = idle
}

func (t *transport) close() {
	t.closeIdle()
	impatient := time.AfterFunc(dialGrace, t.stopDials)
	t.dials.Wait()
	impatient.Stop()
	t.stopDials()
}

// closeIdle closes the idle connections, and any that become idle later.
func (t *transport) closeIdle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, idle := range t.idle {
		for _, c := range idle {
			c.abort(net.ErrClosed)
		}
	}
	clear(t.idle)
	t.closed = true
}
