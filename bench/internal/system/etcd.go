package system

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/latchkey-kv/latchkey/internal/tests/shaper"
)

// A listener of its own for HTTP lets gRPC serve its port directly, which is
// much faster. Everything that bears on durability is at its default.
const etcdConfig = `name: n%d
data-dir: data
listen-client-urls: http://%[2]s
advertise-client-urls: http://%[2]s
listen-client-http-urls: http://%[3]s
listen-peer-urls: http://%[4]s
initial-advertise-peer-urls: http://%[6]s
initial-cluster: %[5]s
quota-backend-bytes: %[7]d
auto-compaction-mode: periodic
auto-compaction-retention: %[8]s
log-level: error
`

// StartEtcd starts three etcd members, with the setup's Slow, History and QuotaMiB.
func (w *Workshop) StartEtcd(ctx context.Context, setup Setup) (*Peer, error) {
	// etcd's quota counts its history too.
	slow, quota := setup.Slow, int64(defaultQuotaMiB+setup.QuotaMiB)<<20
	return w.startPeer(ctx, map[bool]string{false: "etcd", true: slowEtcd}[slow], func(p *Peer, binary, dir string) error {
		nodes, err := freeAddrs()
		if err != nil {
			return err
		}
		var members, advertised []string
		for i, node := range nodes {
			advertised = append(advertised, node.Peer)
			if slow {
				stop, err := shaper.Forward(node.Etcd, node.Peer, slowLink)
				if err != nil {
					return err
				}
				advertised[i], p.undo = node.Etcd, append(p.undo, stop)
			}
			members = append(members, fmt.Sprintf("n%d=http://%s", i, advertised[i]))
		}
		for i, node := range nodes {
			config := fmt.Sprintf(etcdConfig, i, node.HTTP, node.Gossip, node.Peer, strings.Join(members, ","), advertised[i], quota, setup.History)
			if err := p.runConfigured(filepath.Join(dir, strconv.Itoa(i)), binary, config); err != nil {
				return err
			}
		}
		for i, node := range nodes {
			conn, err := dialEtcd(node.HTTP)
			if err != nil {
				return err
			}
			p.Conns, p.undo = append(p.Conns, conn), append(p.undo, conn.close)
			p.gateways = append(p.gateways, "http://"+node.Gossip)
			err = p.processes[i].Await(ctx, startLimit, func(ctx context.Context) error {
				_, err := conn.client.Get(ctx, "ready")
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func dialEtcd(addr string) (*etcdConn, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	return &etcdConn{client: client}, err
}

func (c *etcdConn) close() { _ = c.client.Close() }

type etcdConn struct {
	client *clientv3.Client

	mu sync.Mutex
	// A mutex needs a lease to itself. Keeping them spares each lock that write.
	idle []*concurrency.Session
}

func (c *etcdConn) Put(ctx context.Context, key string, value []byte) error {
	_, err := c.client.Put(ctx, key, string(value))
	return err
}

// Increment has a failed swap return the new value, so a retry is one round trip.
func (c *etcdConn) Increment(ctx context.Context, key string) error {
	got, err := c.client.Get(ctx, key)
	if err != nil {
		return err
	}
	for found := got.Kvs; len(found) > 0; {
		next, err := successor(found[0].Value)
		if err != nil {
			return err
		}
		swap, err := c.client.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(key), "=", found[0].ModRevision)).
			Then(clientv3.OpPut(key, next)).
			Else(clientv3.OpGet(key)).
			Commit()
		if err != nil || swap.Succeeded {
			return err
		}
		found = swap.Responses[0].GetResponseRange().Kvs
	}
	return fmt.Errorf("%s is absent", key)
}

func successor(counter []byte) (string, error) {
	n, err := strconv.Atoi(string(counter))
	return strconv.Itoa(n + 1), err
}

func (c *etcdConn) WithLock(ctx context.Context, name string, held func(token uint64)) error {
	session, err := c.takeSession()
	if err != nil {
		return err
	}
	defer c.keepSession(session)
	mutex := concurrency.NewMutex(session, name)
	if err := mutex.Lock(ctx); err != nil {
		return err
	}
	held(uint64(mutex.Header().Revision))
	return mutex.Unlock(ctx)
}

func (c *etcdConn) takeSession() (*concurrency.Session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) == 0 {
		return concurrency.NewSession(c.client)
	}
	session := c.idle[0]
	c.idle = c.idle[1:]
	return session, nil
}

func (c *etcdConn) keepSession(session *concurrency.Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, session)
}
