// Package localcluster runs a cluster of real processes on one machine, for the
// dev and demo commands, the fault tests and the benchmarks.
//
// A node's place (its id, directory and addresses) is passed as flags, and the
// rest comes from a config file, so one file can serve every node.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
)

// Config describes a cluster.
type Config struct {
	// Binary is the path of the latchkey program.
	Binary string
	// Dir holds each node's data, config file and log. Data already there is kept.
	Dir string
	// Size is the number of founders. Their ids count from 1.
	Size int
	// FirstPort is the HTTP port of node 1, as in FixedAddrs. With 0, the nodes
	// take free ports.
	FirstPort int
	// Settings go into a config file for each node.
	Settings Settings
	// ConfigFile, if set, is the user's own file, and all nodes read that instead.
	// Only then do they heed the LATCHKEY_* variables of this process too.
	ConfigFile string
	// Flags are further arguments of `latchkey serve`.
	Flags []string
	// Etcd has the nodes serve etcd's API too.
	Etcd bool
	// TLS says that the settings turn on HTTPS.
	TLS bool
}

// A Cluster is a set of nodes, none of which outlives this process.
type Cluster struct {
	// Nodes is in the order of their ids.
	Nodes  []*Node
	Config Config

	guard *guard
}

// New lays a cluster out and starts no node, so that the caller can first change
// them. The cluster must be closed.
func New(config Config) (*Cluster, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	c := &Cluster{Config: config}
	for range config.Size {
		if _, err := c.Add(); err != nil {
			return nil, err
		}
	}
	var err error
	c.guard, err = startGuard()
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Start returns a running cluster whose nodes are all ready.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c, err := New(config)
	if err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Start starts the nodes that are not running, and waits until all are ready.
func (c *Cluster) Start(ctx context.Context) error {
	for _, n := range c.Nodes {
		if !n.Running() {
			if err := n.Start(); err != nil {
				return err
			}
		}
	}
	return WaitReady(ctx, c.Nodes...)
}

// Add lays out a node with the next id, and does not start it.
func (c *Cluster) Add() (*Node, error) {
	id := len(c.Nodes) + 1
	addrs, err := c.addrsOf(id)
	if err != nil {
		return nil, fmt.Errorf("node %d: %w", id, err)
	}
	stem := filepath.Join(c.Config.Dir, fmt.Sprintf("node%d", id))
	n := &Node{
		ID: id, Addrs: addrs, DataDir: stem, ConfigFile: stem + ".yaml", LogFile: stem + ".log",
		Settings: Settings{}, cluster: c,
	}
	maps.Copy(n.Settings, c.Config.Settings)
	if c.Config.ConfigFile != "" {
		n.ConfigFile = c.Config.ConfigFile
	}
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

func (c *Cluster) addrsOf(id int) (Addrs, error) {
	if c.Config.FirstPort == 0 {
		return FreeAddrs()
	}
	addrs := FixedAddrs(loopback, c.Config.FirstPort+id-1)
	return addrs, addrs.checkFree()
}

// Node returns the node with an id.
func (c *Cluster) Node(id int) *Node { return c.Nodes[id-1] }

// Endpoints returns the URL of every node.
func (c *Cluster) Endpoints() []string {
	urls := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		urls[i] = n.URL()
	}
	return urls
}

// Stop stops all running nodes at once, as Node.Stop does.
func (c *Cluster) Stop() error {
	errs := make([]error, len(c.Nodes))
	var stops sync.WaitGroup
	for i, n := range c.Nodes {
		if n.Running() {
			stops.Go(func() { errs[i] = n.Stop() })
		}
	}
	stops.Wait()
	return errors.Join(errs...)
}

// Close kills whatever still runs, and leaves the files.
func (c *Cluster) Close() {
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.guard.release()
}
