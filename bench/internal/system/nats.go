package system

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Without sync_interval: always, NATS acknowledges writes that are not on disk.
const natsConfig = `server_name: n%d
listen: %q
jetstream { store_dir: data, sync_interval: always }
cluster { name: bench, listen: %q, routes: [%s] }
`

const (
	// natsStaleness is generous: any replica may answer a read, however far behind.
	natsStaleness = 5 * time.Second
	natsCallLimit = 30 * time.Second
)

// StartNATS starts three NATS servers that replicate one JetStream KV bucket.
func (w *Workshop) StartNATS(ctx context.Context) (*Peer, error) {
	return w.startPeer(ctx, "nats", func(p *Peer, binary, dir string) error {
		p.Staleness = natsStaleness
		nodes, err := freeAddrs()
		if err != nil {
			return err
		}
		var routes []string
		for _, node := range nodes {
			routes = append(routes, strconv.Quote("nats://"+node.Peer))
		}
		for i, node := range nodes {
			config := fmt.Sprintf(natsConfig, i, node.HTTP, node.Peer, strings.Join(routes, ", "))
			if err := p.runConfigured(filepath.Join(dir, strconv.Itoa(i)), binary, config); err != nil {
				return err
			}
		}
		for i, node := range nodes {
			err := p.processes[i].Await(ctx, startLimit, func(ctx context.Context) error {
				conn, err := nats.Connect("nats://"+node.HTTP, nats.NoReconnect())
				if err != nil {
					return err
				}
				bucket, err := openBucket(ctx, conn)
				if err != nil {
					conn.Close()
					return err
				}
				p.Conns, p.undo = append(p.Conns, natsConn{bucket}), append(p.undo, conn.Close)
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func openBucket(ctx context.Context, conn *nats.Conn) (jetstream.KeyValue, error) {
	// A request made before the servers have a leader is never answered.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(natsCallLimit))
	if err != nil {
		return nil, err
	}
	bucket, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "bench", Replicas: peerNodes, Storage: jetstream.FileStorage})
	if err != nil {
		return nil, err
	}
	_, err = bucket.Put(ctx, "ready", nil)
	return bucket, err
}

type natsConn struct{ bucket jetstream.KeyValue }

func (c natsConn) Put(ctx context.Context, key string, value []byte) error {
	_, err := c.bucket.Put(ctx, key, value)
	return err
}

func (c natsConn) Get(ctx context.Context, key string) ([]byte, error) {
	entry, err := c.bucket.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return entry.Value(), nil
}

func (c natsConn) Increment(ctx context.Context, key string) error {
	for {
		entry, err := c.bucket.Get(ctx, key)
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			continue // This replica has yet to hear of the counter.
		}
		if err != nil {
			return err
		}
		next, err := successor(entry.Value())
		if err != nil {
			return err
		}
		_, err = c.bucket.Update(ctx, key, []byte(next), entry.Revision())
		if !lostRace(err) {
			return err
		}
	}
}

// lostRace reports a swap that was refused for a write that is applied, or in flight.
func lostRace(err error) bool {
	var refusal *jetstream.APIError
	return errors.As(err, &refusal) && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence ||
		refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

func (natsConn) WithLock(context.Context, string, func(uint64)) error {
	return fmt.Errorf("NATS KV has no lock: %w", errors.ErrUnsupported)
}
