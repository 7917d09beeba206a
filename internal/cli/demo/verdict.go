package demo

import (
	"context"
	"fmt"
	"strconv"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// A Verdict sets what the clients were told beside what the nodes hold.
type Verdict struct {
	Acknowledged int64
	Replicas     []Replica
}

// A Replica is what one node holds at the end.
type Replica struct {
	Node    int
	Counter int64
	// Digest is the hash of all its data at Revision, the counter's last write.
	Digest   string
	Revision client.Revision
}

// Err says what was lost, if anything was.
func (v Verdict) Err() error {
	for _, r := range v.Replicas {
		switch first := v.Replicas[0]; {
		case r.Counter != v.Acknowledged:
			return fmt.Errorf("the counter on node %d is %d, but %d increments were acknowledged", r.Node, r.Counter, v.Acknowledged)
		case r.Digest != first.Digest || r.Revision != first.Revision:
			return fmt.Errorf("the replicas on nodes %d and %d differ", first.Node, r.Node)
		}
	}
	return nil
}

func (s *stage) judge(ctx context.Context) (v Verdict, err error) {
	v.Acknowledged, err = s.clients.finish()
	if err != nil {
		return v, err
	}
	for _, n := range s.cluster.Nodes {
		r, err := examine(ctx, n)
		if err != nil {
			return v, fmt.Errorf("read the replica on node %d: %w", n.ID, err)
		}
		v.Replicas = append(v.Replicas, r)
	}
	return v, nil
}

// examine asks one node alone. A node answers a read from its own replica.
func examine(ctx context.Context, n *localcluster.Node) (r Replica, err error) {
	c, err := client.New(client.Config{Endpoints: []string{n.URL()}})
	if err != nil {
		return r, err
	}
	defer c.Close()
	item, err := c.Get(ctx, counterKey, client.WithConsistency(client.Quorum))
	if err != nil {
		return r, err
	}
	digest, err := c.Digest(ctx, item.Revision)
	if err != nil {
		return r, err
	}
	counter, err := strconv.ParseInt(string(item.Value), 10, 64)
	return Replica{Node: n.ID, Counter: counter, Digest: digest.Digest, Revision: item.Revision}, err
}
