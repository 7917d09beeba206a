package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
)

// sessionSeconds is the TTL of the lease that etcd grants a contender who brings none.
const sessionSeconds = 60

// A queue is a lock or an election as etcd's concurrency package keeps it, so that the users of
// that package and of these services can contend with each other. Each contender has a key under
// the name, made from its lease. The oldest key has the lock, or leads.
type queue struct {
	*call
	name []byte
}

// A place is one contender's key.
type place struct {
	key            []byte
	lease, created int64
	// claimed is the revision at which this call wrote the key, if it has.
	claimed int64
}

// read asks for the oldest or the newest key.
func (q queue) read(order pb.RangeRequest_SortOrder, r *pb.RangeRequest) (*mvccpb.KeyValue, *pb.ResponseHeader, error) {
	r.Key, r.RangeEnd = q.bounds()
	r.SortTarget, r.SortOrder, r.Limit = pb.RangeRequest_CREATE, order, 1
	answer := new(pb.RangeResponse)
	err := q.unpack(answer)(q.get(r))
	if len(answer.GetKvs()) == 0 {
		return nil, answer.GetHeader(), err
	}
	return answer.Kvs[0], answer.Header, nil
}

func (q queue) bounds() (key, end []byte) {
	return fmt.Appendf(nil, "%s/", q.name), fmt.Appendf(nil, "%s0", q.name)
}

// ifCreated runs one of two operations, by whether a place's key has its creating revision.
func (c *call) ifCreated(p place, then *pb.RequestOp, otherwise ...*pb.RequestOp) (*pb.TxnResponse, error) {
	answer := new(pb.TxnResponse)
	return answer, c.unpack(answer)(c.txn(&pb.TxnRequest{
		Compare: []*pb.Compare{{Key: p.key, Target: pb.Compare_CREATE, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: p.created}}},
		Success: []*pb.RequestOp{then}, Failure: otherwise,
	}))
}

// unpack returns a function that decodes an answer of the KV service, and charges for that alone.
func (c *call) unpack(into proto.Message) func(*parcel, error) error {
	return func(p *parcel, err error) error {
		if err != nil {
			return err
		}
		encoded := slices.Concat(p.fields...)
		if c.forget(); !c.memory.Hold(len(encoded)) {
			return c.explain(service.NoRoom(&c.memory))
		}
		return proto.Unmarshal(encoded, into)
	}
}

func (p place) put(value []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: p.key, Value: value, Lease: p.lease}}}
}

func (p place) get() *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: p.key}}}
}

func (p place) delete() *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: p.key}}}
}

// enter takes a place for a lease, or keeps the one that it has. It also returns that one's value.
func (q queue) enter(lease int64, value []byte) (p place, present []byte, err error) {
	if lease == 0 {
		granted, err := q.grant(0, sessionSeconds)
		if err != nil {
			return p, nil, err
		}
		lease = granted.ID
	}
	p = place{key: fmt.Appendf(nil, "%s/%x", q.name, lease), lease: lease}
	answer, err := q.ifCreated(p, p.put(value), p.get())
	switch {
	case err != nil:
		return p, nil, err
	case answer.Succeeded:
		p.created, p.claimed = answer.Header.Revision, answer.Header.Revision
		return p, value, nil
	}
	held := answer.Responses[0].GetResponseRange().Kvs[0]
	p.created = held.CreateRevision
	return p, held.Value, nil
}

var errPlaceLost = errors.New("the place in the queue has ended with its lease")

// await returns once no key is older than a place's. A client that gives up while it waits loses its
// place. One that only loses this node keeps it, and can ask another.
func (q queue) await(ctx context.Context, p place) (*pb.ResponseHeader, error) {
	for {
		// The place itself is the newest of these, while it lasts.
		newest, header, err := q.read(pb.RangeRequest_DESCEND, &pb.RangeRequest{MaxCreateRevision: p.created, KeysOnly: true})
		if err == nil && string(newest.GetKey()) != string(p.key) {
			err = errPlaceLost
		}
		var ahead *mvccpb.KeyValue
		if err == nil {
			ahead, _, err = q.read(pb.RangeRequest_DESCEND, &pb.RangeRequest{MaxCreateRevision: p.created - 1, KeysOnly: true, Revision: header.Revision, Serializable: true})
		}
		if err == nil && ahead != nil && p.claimed == 0 {
			p.claimed, err = q.claim(p)
		}
		if err == nil && ahead != nil {
			_, err = q.nextChange(ctx, spanOf(ahead.Key, nil), header.Revision)
		}
		switch {
		case errors.Is(err, errPlaceLost):
			q.written = false
			return nil, err
		case ctx.Err() != nil && !q.service.Closing():
			_ = q.leave(p) // Failing that, it ends with its lease.
			return nil, status.FromContextError(ctx.Err()).Err()
		case errors.Is(err, problemErrors[service.HistoryGone]):
		case err != nil, ahead == nil:
			return header, err
		}
	}
}

// claim takes a waiting place over from an earlier call, and returns the revision at which it did.
func (q queue) claim(p place) (int64, error) {
	put := p.put(nil)
	put.GetRequestPut().IgnoreValue = true
	answer, err := q.ifCreated(p, put)
	if err == nil && !answer.Succeeded {
		err = errPlaceLost
	}
	return answer.GetHeader().GetRevision(), err
}

// leave gives up a place. A node that was frozen does so long after its client has asked another.
// So it leaves alone a place that a later call has claimed, and the oldest, whose client may have
// been told that it has won.
func (q queue) leave(p place) error {
	from, to := q.bounds()
	unlessOldest := &pb.TxnRequest{
		Compare: []*pb.Compare{{Key: from, RangeEnd: to, Target: pb.Compare_CREATE, Result: pb.Compare_GREATER, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: p.created - 1}}},
		Failure: []*pb.RequestOp{p.delete()},
	}
	_, err := q.txn(&pb.TxnRequest{
		Compare: []*pb.Compare{{Key: p.key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: p.claimed}}},
		Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestTxn{RequestTxn: unlessOldest}}},
	})
	return err
}

// nextChange waits for an update of a span after a revision, and returns its revision.
func (c *call) nextChange(ctx context.Context, span kv.Span, after int64) (first int64, _ error) {
	due := watch.NewBell()
	stream, p := c.service.Watch(c.caller, service.Watch{Span: span, Resumes: true, After: kv.Revision(after), Etcd: true}, due.Ring)
	if p != nil {
		return 0, c.explain(p)
	}
	defer stream.Close()
	ctx, end := c.service.Lasting(ctx, c.caller, true)
	defer end()
	for first == 0 && p == nil {
		select {
		case <-due:
			_, p = stream.Step(c.feeds[style{noPuts: true, noDeletes: true}], kv.Present, func(frames [][]byte) error {
				first = int64(frame(frames[0]).revision())
				return nil
			})
		case <-ctx.Done():
			p = service.ProblemOf(context.Cause(ctx))
		}
	}
	return first, c.explain(p)
}
