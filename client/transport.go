package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// maxIdleConns is how many idle connections are kept to each node.
const maxIdleConns = 256

// An idempotencyKey is a client's random prefix and a count. The zero key is none.
type idempotencyKey struct {
	prefix string
	count  uint64
}

func (k idempotencyKey) append(to []byte) []byte {
	return strconv.AppendUint(append(to, k.prefix...), k.count, 36)
}

// A message is what one HTTP request, or one frame of a batch, carries.
type message struct {
	method string
	// target is the escaped path and query.
	target string
	body   []byte
	key    idempotencyKey
}

// A head is what the client needs of an answer's status line and headers.
type head struct {
	status int
	// revision is the store's, and keyRevision the key's.
	revision, keyRevision Revision
	// length is the body's, or -1.
	length int64
}

// An unsentError is a failure before any of the request left this process.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// A transport makes all of a client's HTTP round trips.
type transport struct {
	http          *http.Transport
	authorization []string
}

func newTransport(cfg Config) (*transport, error) {
	t := &transport{http: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: maxIdleConns,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
		WriteBufferSize:     16 << 10,
	}}
	if token := strings.TrimSpace(cfg.Token); strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errors.New("latchkey: the token contains a line break or another control character; copy it again")
	} else if token != "" {
		t.authorization = []string{"Bearer " + token}
	}
	if cfg.CAFile != "" {
		pem, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("latchkey: cannot read the CA file: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
			return nil, fmt.Errorf("latchkey: the CA file %s holds no certificate; it must be in PEM form", cfg.CAFile)
		}
		t.http.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return t, nil
}

// roundTrip sends m at most once, and returns the answer's head and its body,
// which the caller closes. The end of ctx interrupts both. It keeps no hold on
// m.body.
func (t *transport) roundTrip(ctx context.Context, to *url.URL, m message) (head, io.ReadCloser, error) {
	req := http.Request{
		Method: m.method,
		URL:    &url.URL{Scheme: to.Scheme, Host: to.Host, Opaque: m.target},
		Header: http.Header{"User-Agent": nil, "Authorization": t.authorization},
	}
	if m.key.count != 0 {
		// Under the canonical spelling net/http would repeat the request by itself,
		// and hide an attempt whose outcome is unknown.
		req.Header["idempotency-key"] = []string{string(m.key.append(make([]byte, 0, 40)))}
	}
	if m.target == batchTarget {
		req.Header.Set("Content-Type", "application/vnd.latchkey.batch")
	}
	if len(m.body) > 0 {
		// net/http may go on reading the body after a cancelled call has returned.
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(bytes.Clone(m.body))), int64(len(m.body))
	}
	res, err := t.http.RoundTrip(req.WithContext(ctx))
	if err != nil {
		if neverConnected(err) {
			err = unsentError{err}
		}
		return head{}, nil, err
	}
	return head{
		status:      res.StatusCode,
		revision:    headerRevision(res.Header.Get("Latchkey-Revision")),
		keyRevision: headerRevision(strings.Trim(res.Header.Get("Etag"), `W/"`)),
		length:      res.ContentLength,
	}, res.Body, nil
}

func (t *transport) close() { t.http.CloseIdleConnections() }

func neverConnected(err error) bool {
	op, isOp := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	record, notTLS := errors.AsType[tls.RecordHeaderError](err)
	// A RecordHeaderError has a Conn only if it arose in the handshake.
	return isOp && op.Op == "dial" || untrusted || notTLS && record.Conn != nil
}

func headerRevision(text string) Revision {
	if text == "" {
		return 0
	}
	n, _ := strconv.ParseUint(text, 10, 64) // Zero if it is not ours.
	return Revision(n)
}
