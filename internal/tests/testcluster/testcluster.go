// Package testcluster runs a real cluster inside a test's process, on loopback.
package testcluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/server"
)

const readyTimeout = 30 * time.Second

// A Cluster is closed when its test ends. Node i has the id i+1. Stop, Restart,
// Add and WaitReady belong to the test's goroutine.
type Cluster struct {
	t       testing.TB
	change  []func(*server.Config)
	configs []server.Config
	// servers has nil for a node that is stopped.
	servers []*server.Server
	probe   *http.Client
}

// Start founds a cluster and waits until every node is in one view. Each change
// is applied to each node's config.
func Start(t testing.TB, size int, change ...func(*server.Config)) *Cluster {
	t.Helper()
	c := &Cluster{t: t, change: change, probe: &http.Client{Timeout: readyTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // It only asks the test's own nodes for their status.
	}}}
	var join []string
	for range size {
		join = append(join, FreeAddr(t))
	}
	for _, gossip := range join {
		c.add(size, gossip, join)
	}
	c.WaitReady()
	return c
}

// Add starts one more node, which joins the gossip but is not on the roster. It
// returns the node's index.
func (c *Cluster) Add() int {
	c.t.Helper()
	c.add(c.configs[0].Cluster.Size, FreeAddr(c.t), c.configs[0].Cluster.Join)
	return len(c.configs) - 1
}

func (c *Cluster) add(size int, gossip string, join []string) {
	c.t.Helper()
	i, config := len(c.configs), server.DefaultConfig()
	config.Node.ID, config.Node.DataDir = i+1, c.t.TempDir()
	config.HTTP.Listen, config.Peer.Listen, config.Gossip.Listen = FreeAddr(c.t), FreeAddr(c.t), gossip
	config.Cluster.Size, config.Cluster.Join = size, join
	for _, change := range c.change {
		change(&config)
	}
	c.configs, c.servers = append(c.configs, config), append(c.servers, nil)
	c.t.Cleanup(func() { c.Stop(i) })
	c.Restart(i)
}

// URL returns the base of node i's API, without a slash at the end.
func (c *Cluster) URL(i int) string {
	if c.configs[i].HTTP.TLS.CertFile != "" {
		return "https://" + c.configs[i].HTTP.Listen
	}
	return "http://" + c.configs[i].HTTP.Listen
}

// Endpoints returns every node's URL.
func (c *Cluster) Endpoints() []string {
	urls := make([]string, len(c.configs))
	for i := range urls {
		urls[i] = c.URL(i)
	}
	return urls
}

// Stop closes node i, if it runs.
func (c *Cluster) Stop(i int) {
	c.t.Helper()
	if s := c.servers[i]; s != nil {
		c.servers[i] = nil
		if err := s.Close(); err != nil {
			c.t.Errorf("closing node %d: %v", i+1, err)
		}
	}
}

// Restart stops node i if it runs, and starts it on the same ports and data. It
// does not wait for a view.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	c.Stop(i)
	logger := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", i+1)
	s, err := server.Start(c.configs[i], logger)
	if err != nil {
		c.t.Fatalf("starting node %d: %v", i+1, err)
	}
	c.servers[i] = s
}

// WaitReady waits until the running nodes all serve, in a view of just themselves.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	var running []int
	for i, s := range c.servers {
		if s != nil {
			running = append(running, i)
		}
	}
	deadline := time.Now().Add(readyTimeout)
	for {
		var err error
		if !slices.ContainsFunc(running, func(i int) bool { err = c.check(i, len(running)); return err != nil }) {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("not ready after %v: %v", readyTimeout, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (c *Cluster) check(i, members int) error {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, c.URL(i)+"/v1/status", nil)
	if err != nil {
		return err
	}
	if credentials := c.configs[i].Auth.Credentials; len(credentials) > 0 {
		request.Header.Set("Authorization", "Bearer "+credentials[0].Token)
	}
	response, err := c.probe.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var status struct {
		Ready   bool
		Reason  string
		Members []int
	}
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
		return err
	}
	if !status.Ready || len(status.Members) != members {
		return fmt.Errorf("node %d has the members %v, and says %q", i+1, status.Members, status.Reason)
	}
	return nil
}
