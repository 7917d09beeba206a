package etcd

import (
	"cmp"
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// chunkBytes is about the size of one message of a long answer.
const chunkBytes = 1 << 20

type kvService struct{ pb.UnimplementedKVServer }

// A view is the keys that one request may read, as they are at one moment and as they were before.
type view struct {
	service.Snapshot
	call *call
}

// openView waits for every write that has been answered. Whatever key that wrote, an answer's header
// must not have a lower revision. Even a stale view waits if the node lacks a revision that the client
// has named, since another node may have told it of that.
func (c *call) openView(stale bool, named int64, spans ...kv.Span) (*view, error) {
	consistency := node.Quorum
	if stale && named <= shown(c.service.Revision()) {
		consistency = node.Stale
	}
	snapshot, p := c.service.Snapshot(c.caller, spans, consistency)
	return &view{snapshot, c}, c.explain(p)
}

// revisionOf returns the revision that a range asks for, if that can be read.
func (v *view) revisionOf(r *pb.RangeRequest) (kv.Revision, error) {
	switch present := v.Revision(); {
	case r.Revision <= 0:
		return kv.Present, nil
	case r.Revision > shown(present):
		return 0, rpctypes.ErrGRPCFutureRev
	default:
		at := min(kv.Revision(r.Revision), present)
		return at, v.call.explain(v.Readable(at))
	}
}

// answer selects from the records of a span at a revision, once they have passed through alter.
func (v *view) answer(r *pb.RangeRequest, span kv.Span, at kv.Revision, alter func(records) records) (answer *pb.RangeResponse, err error) {
	var refused *service.Problem
	err = v.read(span, at, func(all records) { answer, refused = v.call.selectFrom(alter(all), r) })
	return answer, cmp.Or(err, v.call.explain(refused))
}

// read does no work for a client that has gone, as it may have while it waited for its turn.
func (v *view) read(span kv.Span, at kv.Revision, look func(records)) error {
	var gone error
	p := v.Read(span, at, func(all records) {
		gone = status.FromContextError(v.call.client.Err()).Err()
		if gone == nil {
			look(all)
		}
	})
	return cmp.Or(gone, v.call.explain(p))
}

func unaltered(all records) records { return all }

func (kvService) Range(ctx context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	if err := checkRange(r); err != nil {
		return nil, err
	}
	return callOf(ctx).readRange(r, unaltered)
}

func (c *call) readRange(r *pb.RangeRequest, alter func(records) records) (*pb.RangeResponse, error) {
	span := spanOf(r.Key, r.RangeEnd)
	v, err := c.openView(r.Serializable, r.Revision, span)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	at, err := v.revisionOf(r)
	if err != nil {
		return nil, err
	}
	answer, err := v.answer(r, span, at, alter)
	if err != nil {
		return nil, err
	}
	answer.Header = c.header(v.Revision())
	return answer, nil
}

// RangeStream reads each chunk anew at the first one's revision, so a slow client holds no part
// of the store. Only the last message has the header and the count.
func (kvService) RangeStream(r *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	switch err := checkRange(r); {
	case err != nil:
		return err
	case sortsAll(r), r.SortTarget != pb.RangeRequest_KEY:
		return status.Error(codes.Unimplemented, "RangeStream does not support custom sort orders")
	case filtered(r):
		return status.Error(codes.Unimplemented, "RangeStream does not support revision filters")
	}
	c := callOf(stream.Context())
	var header *pb.ResponseHeader
	for sent := int64(0); ; {
		var next kv.Key
		chunk, err := c.readRange(r, func(all records) records { return c.firstChunk(all, r.Limit, &next) })
		if err != nil {
			return err
		}
		header = cmp.Or(header, chunk.Header)
		if next == "" {
			chunk.Header, chunk.Count = header, sent+chunk.Count
			return stream.Send(&pb.RangeStreamResponse{RangeResponse: chunk})
		}
		if err := stream.Send(&pb.RangeStreamResponse{RangeResponse: &pb.RangeResponse{Kvs: chunk.Kvs}}); err != nil {
			return err
		}
		c.forget()
		sent += chunk.Count
		r.Key, r.Limit, r.Serializable = []byte(next.Name()), max(r.Limit-chunk.Count, 0), true
		r.Revision = cmp.Or(max(r.Revision, 0), header.Revision)
	}
}

// firstChunk ends the records once the answer has chunkBytes, and sets next to the first that
// it leaves out. Beyond the limit it lets all through, to be counted.
func (c *call) firstChunk(all records, limit int64, next *kv.Key) records {
	return func(yield func(kv.Key, kv.Record) bool) {
		taken := int64(0)
		for k, r := range all {
			if c.answerBytes >= chunkBytes && (limit <= 0 || taken < limit) {
				*next = k
				return
			}
			taken++
			if !yield(k, r) {
				return
			}
		}
	}
}
