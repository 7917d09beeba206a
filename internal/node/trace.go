package node

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/trace"
)

// traceGrace is how long after the end of a recording a peer's part may arrive.
const traceGrace = 2 * time.Second

// Trace records for a while on this node and on all that it is linked to. A peer
// that does not hand in its part is left out.
func (n *Node) Trace(ctx context.Context, d time.Duration) (*trace.Trace, error) {
	var peers []cluster.NodeID
	if !n.call(func() { peers = n.tap.Peers() }) {
		return nil, errStopped
	}
	ctx, cancel := context.WithTimeout(ctx, d+traceGrace)
	defer cancel()
	began, arrived := time.Now(), make(chan trace.Part, len(peers))
	var fetches sync.WaitGroup
	for _, peer := range peers {
		fetches.Go(func() {
			if part, err := n.fetchPart(ctx, peer, d, began); err == nil {
				arrived <- part
			} else {
				n.log.Info("a node is left out of a trace", "peer", peer, "error", err)
			}
		})
	}
	own, err := n.record(ctx, d)
	fetches.Wait()
	close(arrived)
	if err != nil {
		return nil, err
	}
	parts := []trace.Part{own}
	for part := range arrived {
		parts = append(parts, part)
	}
	return trace.Merge(parts), nil
}

func (n *Node) fetchPart(ctx context.Context, peer cluster.NodeID, d time.Duration, began time.Time) (trace.Part, error) {
	stream, err := n.network.mesh.FetchTrace(ctx, peer, d)
	if err != nil {
		return trace.Part{}, err
	}
	defer stream.Close()
	asked := time.Since(began)
	part, err := trace.ReadPart(stream)
	part.Node, part.Began = peer, asked
	return part, err
}

func (n *Node) serveTrace(d time.Duration, w io.Writer) error {
	part, err := n.record(n.life, min(d, trace.MaxDuration))
	if err != nil {
		return err
	}
	return part.Write(w)
}

func (n *Node) record(ctx context.Context, d time.Duration) (trace.Part, error) {
	began := time.Now()
	recorder := trace.NewRecorder(n.self.ID, func() time.Duration { return time.Since(began) })
	n.call(func() { n.tap.Attach(recorder) })
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-n.life.Done():
	}
	if !n.call(func() { n.tap.Detach(recorder) }) {
		return trace.Part{}, errStopped
	}
	return recorder.Part(), context.Cause(ctx)
}
