// Package client is the Go client of Latchkey. It imports only the standard
// library.
//
// One [Client] serves a whole program. It sends its calls to one node, and moves
// to the next when that one fails or falls silent. A write is repeated under one
// idempotency key, so a failover neither fails it nor applies it twice. Calls
// made at the same time share requests; a lone call is sent at once.
//
// A call ends at its context's deadline or, if there is none, after
// [Config.Timeout]. A write that ends so matches either [ErrNotApplied] or
// [ErrOutcomeUnknown].
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultEndpoint = "127.0.0.1:7001"
	defaultTimeout  = 15 * time.Second
	// tidyTimeout bounds the clearing up after a cancelled lock call.
	tidyTimeout = 5 * time.Second
	// tidyWait is how long the cancelled call itself waits for that.
	tidyWait = 200 * time.Millisecond
)

// Config says how to reach a cluster. The zero value reaches an open node at
// 127.0.0.1:7001.
type Config struct {
	// Endpoints are the nodes, as host:port or as http or https URLs, in the order
	// in which they are tried. With CAFile set, host:port means https. A URL may
	// have a path, under which a reverse proxy serves the node.
	Endpoints []string
	// Token is one of the cluster's auth.tokens.
	Token string
	// CAFile names a PEM file of the authorities to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile name a client certificate and its key, in PEM form, which
	// stand in for Token. They are read for each new connection, so they can be
	// renewed. With them, host:port means https.
	CertFile, KeyFile string
	// Timeout bounds a call whose context has no deadline, and how long a watch
	// may be without a node. Waiting for a lock does not count. The default is
	// 15 seconds.
	Timeout time.Duration
}

// A Revision is an update's place in the cluster's history. Revisions only grow,
// with gaps. A key's revision is that of its last write, or zero if it is absent.
type Revision uint64

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	transport *transport
	nodes     []*node
	timeout   time.Duration
	// patience is how long a node may stay silent on a first attempt.
	patience time.Duration

	// current indexes the node that gets the next call.
	current atomic.Int32
	// reached is set once any node has answered.
	reached atomic.Bool
	// largeReads is set while the last value read was too large for a batch.
	largeReads atomic.Bool

	keyPrefix string
	keyCount  atomic.Uint64
	lastWrite lastWrite

	life context.Context
	end  context.CancelCauseFunc
	// mu orders additions to busy before the end of life.
	mu sync.Mutex
	// busy counts the lock calls and their clearing up, for which Close waits.
	busy sync.WaitGroup
}

// New checks cfg and returns a client. It makes no connection yet.
func New(cfg Config) (*Client, error) {
	if cfg.Timeout < 0 {
		return nil, fmt.Errorf("latchkey: the timeout %v is negative; leave it zero for %v", cfg.Timeout, defaultTimeout)
	}
	transport, err := newTransport(cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{
		transport: transport,
		timeout:   cmp.Or(cfg.Timeout, defaultTimeout),
		patience:  firstPatience,
		keyPrefix: rand.Text()[:20] + "-",
	}
	if len(cfg.Endpoints) == 0 {
		cfg.Endpoints = []string{defaultEndpoint}
	}
	if len(cfg.Endpoints) == 1 {
		c.patience = solePatience
	}
	c.patience = min(c.patience, c.timeout)
	for _, endpoint := range cfg.Endpoints {
		address, err := parseEndpoint(strings.TrimSpace(endpoint), cfg.CAFile != "" || cfg.CertFile != "")
		if err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, newNode(address, transport, c.patience))
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

func parseEndpoint(endpoint string, secure bool) (*url.URL, error) {
	if strings.Contains(endpoint, "@") {
		return nil, errors.New("latchkey: an endpoint contains credentials; remove them, and give the token separately")
	}
	text, bare := endpoint, !strings.Contains(endpoint, "://")
	if bare && secure {
		text = "https://" + endpoint
	} else if bare {
		text = "http://" + endpoint
	}
	u, err := url.Parse(text)
	if err == nil && bare {
		_, _, err = net.SplitHostPort(u.Host)
	}
	if err == nil && u.Port() != "" {
		_, err = strconv.ParseUint(u.Port(), 10, 16)
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(text, ",?#") {
		return nil, fmt.Errorf("latchkey: %q is not an endpoint; write host:port, or a URL such as https://host:port or http://host/path", endpoint)
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	if u.Path == "/v1" {
		return nil, fmt.Errorf("latchkey: %q is not an endpoint; leave out /v1, which the client adds", endpoint)
	}
	return u, nil
}

// Close ends the client's watches, lock waits and lock contexts, and refuses
// further calls. It waits up to five seconds for cancelled lock calls to clear up.
// A lock that is still held is left to expire, so unlock first.
func (c *Client) Close() error {
	c.mu.Lock()
	c.end(ErrClosed)
	c.mu.Unlock()
	c.busy.Wait()
	c.transport.close()
	return nil
}

// enter adds one to busy, unless the client is closed.
func (c *Client) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return false
	}
	c.busy.Add(1)
	return true
}

// untilClosed returns a context that also ends when the client is closed.
func (c *Client) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// tidy finishes, in the background, what a cancelled call has left half done. It
// returns work's result if that comes soon, and else ErrOutcomeUnknown. The caller
// has entered.
func (c *Client) tidy(work func(context.Context) error) error {
	done := make(chan error, 1)
	c.busy.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), tidyTimeout)
		defer cancel()
		done <- work(ctx)
	})
	select {
	case err := <-done:
		return err
	case <-time.After(tidyWait):
		return ErrOutcomeUnknown
	}
}

func (c *Client) newKey() idempotencyKey { return idempotencyKey{c.keyPrefix, c.keyCount.Add(1)} }
