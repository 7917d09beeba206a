package system

import (
	"bufio"
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
)

// A Way is one node, as one of its system's interfaces reaches it. What that interface
// cannot do fails with errors.ErrUnsupported.
type Way interface {
	load.Conn
	// GetAt reads a key as it was at a revision.
	GetAt(ctx context.Context, key string, revision int64) ([]byte, error)
	// List reads the keys and values under a prefix, which fit a page, and counts them.
	List(ctx context.Context, prefix string) (int, error)
	// Export is List for any number of keys.
	Export(ctx context.Context, prefix string) (int, error)
	Count(ctx context.Context, prefix string) (int, error)
	// Txn makes the puts if a key is absent, and fails if it is not.
	Txn(ctx context.Context, absent string, puts []Pair) error
	// Import writes a dataset. The function that it returns does the part that is timed.
	Import(data load.Dataset) (func(context.Context) error, error)
	// Watch hands over each message about a key until ctx ends. It has the value, perhaps in base64.
	Watch(ctx context.Context, key string, heard func(message []byte)) error
	// Lease takes a lease or the like, puts a key on it, and ends both.
	Lease(ctx context.Context, key string) error
	// PutFor puts a key that ends after some seconds: on a lease of its own, if the interface has those.
	PutFor(ctx context.Context, key string, seconds int64) error
	Backup(ctx context.Context, path string) error
}

// A Restorer is a Way that makes a data directory from a backup. Only commands do.
type Restorer interface {
	Restore(ctx context.Context, path, dir string) error
}

// A Pair is a key and its value, as etcd's JSON has them.
type Pair struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

var _ = []Way{new(HTTP), GoClient{}, new(etcdConn), gateway{}, commands{}, etcdctl{}}

// Ways are a cluster's interfaces.
type Ways struct{ HTTP, Go, GRPC, Gateway, Commands load.Target }

// WayTo returns a node of one of the Ways.
func WayTo(target load.Target, node int) Way { return target.Conns[node%len(target.Conns)].(Way) }

// Ways needs a setup with Etcd.
func (l *Latchkey) Ways() Ways {
	var gateways []gateway
	var programs []commands
	for _, node := range l.Nodes {
		g := gateway{http: newHTTP("http://"+node.Etcd, "", nil)}
		gateways, l.undo = append(gateways, g), append(l.undo, g.http.close)
		programs = append(programs, commands{program: program{l.binary, "--endpoints=" + node.URL()}, dir: l.dir})
	}
	return Ways{l.OverHTTP(), l.OverGo(), l.OverEtcd(), targetOf(l.PIDs(), gateways), targetOf(l.PIDs(), programs)}
}

// EtcdWays takes what StartEtcd returned, and builds etcd's commands.
func (w *Workshop) EtcdWays(ctx context.Context, p *Peer) (Ways, error) {
	bench := filepath.Join(w.source, "bench")
	ctl, err := w.build(ctx, "etcdctl", bench, "go.etcd.io/etcd/etcdctl/v3", nil)
	if err != nil {
		return Ways{}, err
	}
	utl, err := w.build(ctx, "etcdutl", bench, "go.etcd.io/etcd/etcdutl/v3", nil)
	var gateways []gateway
	var programs []etcdctl
	for node, url := range p.gateways {
		g := gateway{http: newHTTP(url, "", nil)}
		gateways, p.undo = append(gateways, g), append(p.undo, g.http.close)
		programs = append(programs, etcdctl{program: program{ctl, "--endpoints=" + etcdClient(p.Target, node).Endpoints()[0]}, etcdutl: utl})
	}
	return Ways{GRPC: p.Target, Gateway: targetOf(p.PIDs, gateways), Commands: targetOf(p.PIDs, programs)}, err
}

// unable has the features that some interface lacks.
type unable struct{}

func (unable) Increment(context.Context, string) error     { return errors.ErrUnsupported }
func (unable) Export(context.Context, string) (int, error) { return 0, errors.ErrUnsupported }
func (unable) Count(context.Context, string) (int, error)  { return 0, errors.ErrUnsupported }
func (unable) PutFor(context.Context, string, int64) error { return errors.ErrUnsupported }

func (unable) Import(load.Dataset) (func(context.Context) error, error) {
	return nil, errors.ErrUnsupported
}

var errNotAbsent = errors.New("a transaction's condition did not hold")

func held(succeeded bool, err error) error {
	if err == nil && !succeeded {
		return errNotAbsent
	}
	return err
}

func eachLine(stream io.Reader, visit func([]byte)) error {
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		visit(lines.Bytes())
	}
	return lines.Err()
}
