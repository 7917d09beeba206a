package system

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/shaper"
)

// readyLimit allows for a node that has many gigabytes to fetch.
const readyLimit = 20 * time.Minute

// defaultQuotaMiB is Latchkey's.
const defaultQuotaMiB = 8 << 10

// A Setup says how a Latchkey cluster differs from the defaults.
type Setup struct {
	Nodes    int
	Strategy string // Empty for the default.
	Secure   bool   // Secrets, tokens and HTTPS.
	Slow     bool   // 1 ms each way between nodes, and 2 ms for an fsync of the log.
	Faulty   bool   // Links run through Latchkey.Network, and nodes heed HangDisk.
	Follower bool   // One more node, which never votes.
	Etcd     bool   // The nodes serve etcd's API too.
	Archived bool   // The nodes ship to an encrypted archive, on their own disk.
	Binary   string // Empty for one built from the checkout.
	// History is the age of history to keep. At zero Latchkey has its default, and etcd never compacts.
	History time.Duration
	// QuotaMiB counts only above the default.
	QuotaMiB int
}

var slowLink = shaper.Shape{Delay: time.Millisecond}

// HangDisk makes the fsyncs of a Faulty node's log hang, until it is sent again.
const HangDisk = syscall.SIGUSR2

// Latchkey is a running cluster, with both kinds of client for each node.
type Latchkey struct {
	*localcluster.Cluster
	HTTP []*HTTP
	Go   []GoClient
	etcd []*etcdConn
	// Network is nil unless the setup is Slow or Faulty.
	Network *shaper.Network

	binary, dir string
	undo        []func()
}

// StartLatchkey returns a cluster that is ready.
func (w *Workshop) StartLatchkey(ctx context.Context, setup Setup) (*Latchkey, error) {
	l, err := w.layOut(ctx, setup)
	if err != nil {
		return nil, err
	}
	if err := l.Start(ctx); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (w *Workshop) layOut(ctx context.Context, setup Setup) (_ *Latchkey, err error) {
	l := &Latchkey{}
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	l.binary, err = w.latchkeyBinary(ctx, setup)
	if err != nil {
		return nil, err
	}
	l.dir, err = os.MkdirTemp(w.dir, "cluster-")
	if err != nil {
		return nil, err
	}
	l.undo = append(l.undo, func() { _ = os.RemoveAll(l.dir) })

	settings := localcluster.Settings{}
	if setup.Strategy != "" {
		settings["lock.strategy"] = setup.Strategy
	}
	if setup.History > 0 {
		settings["storage.history_age"] = setup.History.String()
	}
	if setup.QuotaMiB > defaultQuotaMiB {
		settings["storage.quota"] = fmt.Sprint(setup.QuotaMiB, "MiB")
	}
	if setup.Archived {
		if err := l.archive(settings); err != nil {
			return nil, err
		}
	}
	var access credentials
	if setup.Secure {
		access, err = secure(l.dir, settings)
		if err != nil {
			return nil, err
		}
	}
	l.Cluster, err = localcluster.New(localcluster.Config{Binary: l.binary, Dir: l.dir, Size: setup.Nodes, Settings: settings, TLS: setup.Secure, Etcd: setup.Etcd})
	if err != nil {
		return nil, err
	}
	l.undo = append(l.undo, l.Cluster.Close)
	if setup.Follower {
		follower, err := l.Add()
		if err != nil {
			return nil, err
		}
		follower.Settings["node.role"] = "follower"
	}

	for _, node := range l.Nodes {
		coalescing, err := client.New(client.Config{Endpoints: []string{node.URL()}, Token: access.token, CAFile: access.caFile})
		if err != nil {
			return nil, err
		}
		plain := newHTTP(node.URL(), access.token, access.trust)
		l.HTTP, l.Go = append(l.HTTP, plain), append(l.Go, GoClient{client: coalescing})
		l.undo = append(l.undo, plain.close, func() { _ = coalescing.Close() })
		if setup.Etcd {
			conn, err := dialEtcd(node.Etcd)
			if err != nil {
				return nil, err
			}
			l.etcd, l.undo = append(l.etcd, conn), append(l.undo, conn.close)
		}
	}
	if setup.Slow || setup.Faulty {
		var usual shaper.Shape
		if setup.Slow {
			usual = slowLink
		}
		l.Network, err = shaper.Attach(l.Nodes, usual)
		if err != nil {
			return nil, err
		}
		l.undo = append(l.undo, l.Network.Close)
	}
	return l, nil
}

// Start starts the nodes that are not running, and waits until all are ready.
func (l *Latchkey) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	return l.Cluster.Start(ctx)
}

// Close ends the cluster's clients and processes, and deletes its files.
func (l *Latchkey) Close() {
	for _, undo := range slices.Backward(l.undo) {
		undo()
	}
}

// PIDs returns the nodes' process ids.
func (l *Latchkey) PIDs() []int {
	var pids []int
	for _, node := range l.Nodes {
		pids = append(pids, node.PID())
	}
	return pids
}

// OverHTTP is the cluster as callers with plain HTTP see it.
func (l *Latchkey) OverHTTP() load.Target { return targetOf(l.PIDs(), l.HTTP) }

// OverGo is the cluster as callers with the Go client see it.
func (l *Latchkey) OverGo() load.Target { return targetOf(l.PIDs(), l.Go) }

// OverEtcd is the cluster as callers with etcd's client see it.
func (l *Latchkey) OverEtcd() load.Target { return targetOf(l.PIDs(), l.etcd) }

func targetOf[C load.Conn](pids []int, conns []C) load.Target {
	target := load.Target{PIDs: pids}
	for _, conn := range conns {
		target.Conns = append(target.Conns, conn)
	}
	return target
}

// Epoch returns the number of the first node's view.
func (l *Latchkey) Epoch(ctx context.Context) (uint64, error) {
	status, err := Decode[struct{ Epoch uint64 }](ctx, l.HTTP[0], http.MethodGet, "/v1/status")
	return status.Epoch, err
}

// Counter returns the sum of a metric over all nodes and labels.
func (l *Latchkey) Counter(ctx context.Context, name string) (float64, error) {
	var sum float64
	for _, node := range l.HTTP {
		page, err := node.Call(ctx, http.MethodGet, "/metrics", nil)
		if err != nil {
			return 0, err
		}
		found := false
		for line := range strings.SplitSeq(string(page), "\n") {
			if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
				value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
				if err != nil {
					return 0, err
				}
				sum, found = sum+value, true
			}
		}
		if !found {
			return 0, fmt.Errorf("%s/metrics has no %s", node.url, name)
		}
	}
	return sum, nil
}

// Profile returns a CPU profile of the first node, taken while work runs. The
// workshop must be Profiled.
func (l *Latchkey) Profile(ctx context.Context, work func() error) (profile []byte, err error) {
	node := l.Nodes[0]
	if err := node.Signal(syscall.SIGUSR1); err != nil {
		return nil, err
	}
	workErr := work()
	if err := node.Signal(syscall.SIGUSR1); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	path := fmt.Sprintf("%s.%d.pprof", l.binary, node.PID())
	defer os.Remove(path)
	err = localcluster.Poll(ctx, l.Nodes[:1], func() error {
		profile, err = os.ReadFile(path)
		return err
	})
	return profile, cmp.Or(workErr, err)
}
