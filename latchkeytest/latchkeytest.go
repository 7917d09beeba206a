// Package latchkeytest runs a real Latchkey node inside a test's process, so that code
// which uses the client can be tested without a mock or a container.
//
// Each node is a cluster of its own, on free loopback ports, with an open API and its
// data in a temporary directory. Tests that start one may run in parallel.
package latchkeytest

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/server"
)

const readyTimeout = 30 * time.Second

// Start starts an empty node, and returns a client of it once it serves. Both are
// closed when the test ends.
func Start(t testing.TB) *client.Client {
	t.Helper()
	_, c := start(t)
	return c
}

// Endpoint is Start for code that makes its own client. It returns the node's host:port.
func Endpoint(t testing.TB) string {
	t.Helper()
	node, _ := start(t)
	return node.Addr()
}

func start(t testing.TB) (*server.Server, *client.Client) {
	t.Helper()
	const anyPort = "127.0.0.1:0"
	config := server.DefaultConfig()
	config.Node.DataDir = t.TempDir()
	config.HTTP.Listen, config.Peer.Listen, config.Gossip.Listen = anyPort, anyPort, anyPort
	node, err := server.Start(config, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})))
	if err != nil {
		t.Fatalf("latchkeytest: cannot start a node: %v", err)
	}
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Errorf("latchkeytest: the node has failed: %v", err)
		}
	})
	c, err := client.New(client.Config{Endpoints: []string{node.Addr()}})
	if err != nil {
		t.Fatalf("latchkeytest: %v", err)
	}
	t.Cleanup(func() { c.Close() })

	ctx, cancel := context.WithTimeout(context.Background(), readyTimeout)
	defer cancel()
	if _, err := c.Get(ctx, "ready"); !errors.Is(err, client.ErrNotFound) {
		t.Fatalf("latchkeytest: the node does not serve: %v", err)
	}
	return node, c
}
