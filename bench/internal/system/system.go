// Package system builds and starts what the benchmark measures, and adapts each
// system's own client to load.Conn. All of it listens on loopback.
package system

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

const (
	peerNodes  = 3
	startLimit = time.Minute
)

// A Peer is a running system other than Latchkey.
type Peer struct {
	load.Target
	processes []*proc.Process
	undo      []func()
	gateways  []string // The URLs of etcd's.
}

// Close ends the peer's clients and processes, and deletes its files.
func (p *Peer) Close() {
	for _, undo := range slices.Backward(p.undo) {
		undo()
	}
}

// startPeer gives setUp a directory, and undoes its work if it fails.
func (w *Workshop) startPeer(ctx context.Context, name string, setUp func(p *Peer, binary, dir string) error) (*Peer, error) {
	binary, err := w.peerBinary(ctx, name)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(w.dir, name+"-")
	if err != nil {
		return nil, err
	}
	p := &Peer{undo: []func(){func() { _ = os.RemoveAll(dir) }}}
	if err := setUp(p, binary, dir); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Peer) run(dir, binary string, args ...string) error {
	process, err := proc.Start(dir, binary, args...)
	if err != nil {
		return err
	}
	p.processes, p.PIDs, p.undo = append(p.processes, process), append(p.PIDs, process.PID()), append(p.undo, process.Kill)
	return nil
}

// runConfigured starts a node in a new directory that holds its config file.
func (p *Peer) runConfigured(dir, binary, config string) error {
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600)); err != nil {
		return err
	}
	return p.run(dir, binary, "config")
}

func freeAddrs() (nodes [peerNodes]localcluster.Addrs, err error) {
	for i := range nodes {
		nodes[i], err = localcluster.FreeAddrs()
		if err != nil {
			break
		}
	}
	return nodes, err
}

// StartEmpty starts a gin server whose handler does nothing, and returns a call to it.
func (w *Workshop) StartEmpty(ctx context.Context) (p *Peer, call func(context.Context) error, err error) {
	p, err = w.startPeer(ctx, "empty", func(p *Peer, binary, dir string) error {
		addrs, err := localcluster.FreeAddrs()
		if err != nil {
			return err
		}
		conn := newHTTP("http://"+addrs.HTTP, "", nil)
		p.undo = append(p.undo, conn.close)
		call = func(ctx context.Context) error {
			_, err := conn.Call(ctx, http.MethodGet, "/v1/kv/key-000000000", nil)
			return err
		}
		if err := p.run(dir, binary, addrs.HTTP); err != nil {
			return err
		}
		return p.processes[0].Await(ctx, startLimit, call)
	})
	return p, call, err
}
