//go:build linux

package conformance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

func startEtcd(t *testing.T) string {
	addrs := freeAddrs(t)
	embeddedEtcd(t, addrs.Etcd, addrs.Peer, "")
	return addrs.Etcd
}

// A side is etcd or Latchkey, as one client sees it.
type side struct {
	t      *testing.T
	ctx    context.Context
	client *clientv3.Client
	watch  pb.Watch_WatchClient
	heard  chan *pb.WatchResponse
}

func newSide(t *testing.T, endpoints ...string) *side {
	s := &side{t: t, ctx: bounded(t), client: connect(t, endpoints...), heard: make(chan *pb.WatchResponse)}
	var err error
	s.watch, err = pb.NewWatchClient(s.client.ActiveConnection()).Watch(s.ctx)
	must(t, err)
	go func() {
		for r, err := s.watch.Recv(); err == nil; r, err = s.watch.Recv() {
			select {
			case s.heard <- r:
			case <-s.ctx.Done():
			}
		}
	}()
	return s
}

// call streams a range that comes in a RequestOp.
func (s *side) call(request proto.Message) (proto.Message, error) {
	kv, leases := clientv3.RetryKVClient(s.client), clientv3.RetryLeaseClient(s.client)
	switch r := request.(type) {
	case *pb.RangeRequest:
		return kv.Range(s.ctx, r)
	case *pb.RequestOp:
		return s.stream(r.GetRequestRange())
	case *pb.PutRequest:
		return kv.Put(s.ctx, r)
	case *pb.DeleteRangeRequest:
		return kv.DeleteRange(s.ctx, r)
	case *pb.TxnRequest:
		return kv.Txn(s.ctx, r)
	case *pb.CompactionRequest:
		return kv.Compact(s.ctx, r)
	case *pb.LeaseGrantRequest:
		return leases.LeaseGrant(s.ctx, r)
	case *pb.LeaseRevokeRequest:
		return leases.LeaseRevoke(s.ctx, r)
	case *pb.LeaseKeepAliveRequest:
		return s.keepAlive(r)
	case *pb.LeaseTimeToLiveRequest:
		answer, err := leases.LeaseTimeToLive(s.ctx, r)
		if err == nil {
			answer.TTL = min(answer.TTL, 1)
			slices.SortFunc(answer.Keys, bytes.Compare)
		}
		return answer, err
	default:
		answer, err := leases.LeaseLeases(s.ctx, new(pb.LeaseLeasesRequest))
		slices.SortFunc(answer.GetLeases(), func(a, b *pb.LeaseStatus) int { return cmp.Compare(a.ID, b.ID) })
		return answer, err
	}
}

// stream joins the chunks, whose sizes may differ.
func (s *side) stream(r *pb.RangeRequest) (*pb.RangeResponse, error) {
	chunks, err := pb.NewKVClient(s.client.ActiveConnection()).RangeStream(s.ctx, r)
	whole := new(pb.RangeResponse)
	for err == nil {
		var chunk *pb.RangeStreamResponse
		chunk, err = chunks.Recv()
		proto.Merge(whole, chunk.GetRangeResponse())
	}
	if errors.Is(err, io.EOF) {
		return whole, nil
	}
	return nil, err
}

func (s *side) keepAlive(r *pb.LeaseKeepAliveRequest) (*pb.LeaseKeepAliveResponse, error) {
	stream, err := clientv3.RetryLeaseClient(s.client).LeaseKeepAlive(s.ctx)
	if err == nil {
		err = cmp.Or(stream.Send(r), stream.CloseSend())
	}
	if err != nil {
		return nil, err
	}
	return stream.Recv()
}

// A record is all that a stream has said, by watch. Each message has one event, or none.
type record map[int64][]*pb.WatchResponse

// listen returns what the watch stream says until it reports progress up to a revision. etcd drops
// a request for progress while a watch is behind, and may send a notice after the next report.
func (s *side) listen(revision int64) record {
	said, reports := make(record), 0
	for again := time.NewTimer(0); reports < 2; {
		select {
		case <-again.C:
			must(s.t, s.watch.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: new(pb.WatchProgressRequest)}}))
			again.Reset(50 * time.Millisecond)
		case r := <-s.heard:
			for _, event := range r.Events {
				said[r.WatchId] = append(said[r.WatchId], &pb.WatchResponse{Events: []*mvccpb.Event{event}})
			}
			if r.CompactRevision != 0 { // etcd reports no progress until the client has cancelled such a watch too.
				must(s.t, s.watch.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: r.WatchId}}}))
			} else if before := said[r.WatchId]; r.Canceled && len(before) > 0 && before[len(before)-1].CompactRevision != 0 {
				continue
			}
			if r.Created || r.Canceled {
				r.Header = nil
				said[r.WatchId] = append(said[r.WatchId], r)
			} else if r.WatchId == clientv3.InvalidWatchID && r.Header.Revision >= revision {
				reports++
				again.Reset(0)
			}
		case <-s.ctx.Done():
			s.t.Fatalf("the watches do not reach revision %d", revision)
		}
	}
	return said
}
