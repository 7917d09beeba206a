//go:build linux

// Package shaper delays, throttles and cuts the links between the nodes of a local
// cluster. The nodes dial each other through proxies in this process, so it needs
// neither root nor a queueing discipline in the kernel. Gossip is left alone.
// It can also make a process stutter.
package shaper

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

type node = localcluster.Node

// A Network carries the links between some nodes. It is safe for concurrent use.
type Network struct {
	nodes   []*node
	proxies []*proxy
	cancel  context.CancelFunc

	mu     sync.RWMutex
	usual  Shape
	shapes map[[2]*node]Shape
}

// Attach moves nodes that have not started onto a Network whose links all have the
// usual shape. It must be closed.
func Attach(nodes []*node, usual Shape) (*Network, error) {
	ctx, cancel := context.WithCancel(context.Background())
	w := &Network{nodes: nodes, cancel: cancel, usual: usual, shapes: make(map[[2]*node]Shape)}
	for _, n := range nodes {
		if err := w.attach(ctx, n); err != nil {
			w.Close()
			return nil, err
		}
	}
	return w, nil
}

func (w *Network) attach(ctx context.Context, n *node) error {
	p, err := startProxy(ctx, "127.0.0.1:0", n.Peer, func(accepted net.Conn) (there, back func() Shape) {
		dialler := w.dialler(accepted)
		return func() Shape { return w.shape(dialler, n) }, func() Shape { return w.shape(n, dialler) }
	})
	if err != nil {
		return err
	}
	w.proxies = append(w.proxies, p)
	// The node's command line already has this flag, and the last one counts.
	n.Prefix = []string{"/bin/sh", "-c", `exec "$@" --peer.advertise "$0"`, p.listener.Addr().String()}
	return nil
}

// dialler returns the node that holds the other end of a connection, or nil if that
// has been closed.
func (w *Network) dialler(accepted net.Conn) *node {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	sockets, _ := fs.NetTCP() //nolint:staticcheck // Netlink is quicker, but a test has few sockets.
	for _, s := range sockets {
		if fmt.Sprint(s.LocalAddr, ":", s.LocalPort) != accepted.RemoteAddr().String() ||
			fmt.Sprint(s.RemAddr, ":", s.RemPort) != accepted.LocalAddr().String() {
			continue
		}
		for _, n := range w.nodes {
			if n.Running() && holds(fs, n.PID(), s.Inode) {
				return n
			}
		}
	}
	return nil
}

func holds(fs procfs.FS, pid int, socket uint64) bool {
	process, err := fs.Proc(pid)
	if err != nil {
		return false
	}
	files, _ := process.FileDescriptorTargets()
	return slices.Contains(files, fmt.Sprintf("socket:[%d]", socket))
}

func (w *Network) shape(from, to *node) Shape {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if s, ok := w.shapes[[2]*node{from, to}]; ok {
		return s
	}
	return w.usual
}

// OneWay shapes what one node sends to another.
func (w *Network) OneWay(from, to *node, s Shape) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shapes[[2]*node{from, to}] = s
}

// Between shapes a link both ways.
func (w *Network) Between(a, b *node, s Shape) {
	w.OneWay(a, b, s)
	w.OneWay(b, a, s)
}

// Around shapes each of a node's links, both ways.
func (w *Network) Around(n *node, s Shape) {
	for _, other := range w.nodes {
		w.Between(n, other, s)
	}
}

// Heal gives every link the usual shape again.
func (w *Network) Heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.shapes)
}

// Close ends all links.
func (w *Network) Close() {
	w.cancel()
	for _, p := range w.proxies {
		p.work.Wait()
	}
}

// Forward passes the connections to one address on to another, in one shape both ways, until
// stop is called. It is for programs other than Latchkey.
func Forward(from, to string, s Shape) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	always := func() Shape { return s }
	p, err := startProxy(ctx, from, to, func(net.Conn) (there, back func() Shape) { return always, always })
	if err != nil {
		cancel()
		return nil, err
	}
	return func() {
		cancel()
		p.work.Wait()
	}, nil
}

// Stutter freezes a node for a span, lets it run for as long, and so on until steady is called.
func Stutter(n *node, span time.Duration) (steady func() error) {
	stop, done := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for turn := 0; err == nil; turn++ {
			err = n.Signal([]syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT}[turn%2])
			select {
			case <-time.After(span):
			case <-stop:
				done <- n.Signal(syscall.SIGCONT)
				return
			}
		}
		done <- err
	}()
	return sync.OnceValue(func() error {
		close(stop)
		return <-done
	})
}
