package localcluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	pollEvery    = 20 * time.Millisecond
	probeTimeout = 2 * time.Second
)

// prober talks only to this process's own children, and sends them no secret, so
// it has no need to know who signed their certificates.
var prober = &http.Client{
	Timeout:   probeTimeout,
	Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, IdleConnTimeout: time.Second},
}

// Poll calls check until it returns nil. It gives up when ctx ends, with what
// check last said, or at once when one of the nodes exits.
func Poll(ctx context.Context, nodes []*Node, check func() error) error {
	var last error
	for {
		for _, n := range nodes {
			if !n.Running() {
				return cmp.Or(n.Wait(), fmt.Errorf("node %d has stopped", n.ID))
			}
		}
		err := check()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // A check that was cut short says nothing.
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(pollEvery):
		}
	}
}

// WaitReady waits until each of the nodes serves clients.
func WaitReady(ctx context.Context, nodes ...*Node) error {
	return Poll(ctx, nodes, func() error {
		for _, n := range nodes {
			if _, err := n.get(ctx, "/readyz"); err != nil {
				return fmt.Errorf("node %d is not ready: %w", n.ID, err)
			}
		}
		return nil
	})
}

// get returns the body of a 200 answer.
func (n *Node) get(ctx context.Context, path string) ([]byte, error) {
	return n.ask(ctx, prober, http.MethodGet, path)
}

func (n *Node) ask(ctx context.Context, client *http.Client, method, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, n.URL()+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
	}
	return body, err
}
