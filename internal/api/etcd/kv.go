package etcd

import (
	"cmp"
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// chunkBytes is about the size of one message of a long answer.
const chunkBytes = 1 << 20

type kvService struct{ pb.UnimplementedKVServer }

// kvMethods takes the place of etcd's own description, whose methods cannot return a parcel.
var kvMethods = grpc.ServiceDesc{
	ServiceName: pb.KV_ServiceDesc.ServiceName, HandlerType: pb.KV_ServiceDesc.HandlerType, Streams: pb.KV_ServiceDesc.Streams,
	Methods: []grpc.MethodDesc{
		kvMethod("Range", (*call).get), kvMethod("Put", (*call).put), kvMethod("DeleteRange", (*call).delete),
		kvMethod("Txn", (*call).decodeTxn), kvMethod("Compact", (*call).compact),
	},
}

func kvMethod[Request, Answer any](name string, serve func(*call, *Request) (Answer, error)) grpc.MethodDesc {
	info := &grpc.UnaryServerInfo{FullMethod: "/" + pb.KV_ServiceDesc.ServiceName + "/" + name}
	handler := func(ctx context.Context, r any) (any, error) { return serve(callOf(ctx), r.(*Request)) }
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		r := new(Request)
		if err := decode(r); err != nil {
			return nil, err
		}
		return intercept(ctx, r, info, handler)
	}}
}

// write runs a command to its end, whether or not the client still waits.
func (c *call) write(cmd command.Command) (command.Answer, error) {
	outcome := c.service.Perform(c.client, c.caller, &service.Operation{Command: cmd})
	return outcome.Answer, c.explainAnswer(&outcome.Answer, outcome.Problem)
}

// transact leaves the keys of its answer with the call, in the place of any earlier ones.
func (c *call) transact(txn *command.Txn, stale bool) (*command.Result, *reply, error) {
	c.spool.Close()
	answer, spool, p := c.service.Transact(c.client, c.caller, service.Transaction{Txn: txn, Stale: stale, Encoder: encoderOf})
	if c.spool = spool; p != nil {
		return nil, nil, c.explainAnswer(&answer, p)
	}
	r := &reply{items: spool.Bytes(), now: answer.Revision, after: answer.Revision}
	if txn.Changes(answer.Succeeded, answer.Results) {
		r.now, c.written = r.now-1, true
	}
	return &command.Result{Succeeded: answer.Succeeded, Results: answer.Results}, r, nil
}

// alone runs one operation as a transaction.
func (c *call) alone(op command.Op, stale bool) (*parcel, error) {
	all, r, err := c.transact(&command.Txn{Then: []command.Op{op}}, stale)
	if err != nil {
		return nil, err
	}
	return &parcel{fields: r.op(c.header(r.after), &op, &all.Results[0]).parts}, nil
}

func (c *call) txn(request *pb.TxnRequest) (*parcel, error) {
	if err := checkTxn(request); err != nil {
		return nil, err
	}
	fresh := func(op *pb.RequestOp) bool { return !op.GetRequestRange().GetSerializable() }
	stale := len(request.Success)+len(request.Failure) > 0 && !slices.ContainsFunc(request.Success, fresh) && !slices.ContainsFunc(request.Failure, fresh)
	txn := txnOf(request)
	all, r, err := c.transact(txn, stale)
	if err != nil {
		return nil, err
	}
	return &parcel{fields: r.txn(c.header(r.after), txn, all).parts}, nil
}

func (c *call) get(r *pb.RangeRequest) (*parcel, error) {
	if err := checkRange(r); err != nil {
		return nil, err
	}
	return c.alone(selectOf(r), r.Serializable)
}

func (c *call) delete(r *pb.DeleteRangeRequest) (*parcel, error) {
	if err := checkKey(r.Key); err != nil {
		return nil, err
	}
	return c.alone(deleteOf(r), false)
}

func (c *call) put(r *pb.PutRequest) (*parcel, error) {
	if err := checkPut(r); err != nil {
		return nil, err
	}
	if r.PrevKv {
		return c.alone(putOf(r), false)
	}
	answer, err := c.write(&command.Single{Op: putOf(r)})
	return &parcel{message: &pb.PutResponse{Header: c.header(answer.Revision)}}, err
}

// RangeStream reads each chunk anew at the first one's revision, so a slow client holds no part
// of the store. Only the last message has the header and the count.
func (kvService) RangeStream(request *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	if err := checkRange(request); err != nil {
		return err
	}
	c, op := callOf(stream.Context()), selectOf(request)
	rest := op.Range
	switch {
	case rest.Sorted():
		return status.Error(codes.Unimplemented, "RangeStream does not support custom sort orders")
	case rest.Filtered():
		return status.Error(codes.Unimplemented, "RangeStream does not support revision filters")
	}
	var header *pb.ResponseHeader
	count := 0
	for rest.MaxBytes = chunkBytes; ; rest.Counted = false {
		all, r, err := c.transact(&command.Txn{Then: []command.Op{op}}, request.Serializable || header != nil)
		if err != nil {
			return err
		}
		s := &all.Results[0].Selection
		header, count = cmp.Or(header, c.header(r.after)), count+s.Count
		chunk, last := new(rope).add(r.items), !s.More || s.Taken == rest.Limit
		if last {
			s.Count = count
			chunk = r.op(header, &op, &all.Results[0])
		}
		if err := stream.SendMsg(&parcel{fields: new(rope).embed(chunkField, chunk).parts, spool: c.takeSpool()}); err != nil || last {
			return err
		}
		rest.Span, rest.Limit, rest.At = rest.Span.Above(s.Last), max(rest.Limit-s.Taken, 0), cmp.Or(rest.At, kv.Revision(header.Revision))
	}
}

func (c *call) compact(r *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	if _, p := c.service.Admin(c.caller, "compact"); p != nil {
		return nil, c.explain(p)
	}
	if p := c.service.Sync(); p != nil {
		return nil, c.explain(p)
	}
	if r.Revision > shown(c.service.Revision()) {
		return nil, rpctypes.ErrGRPCFutureRev
	}
	answer, err := c.write(&command.Compact{Floor: kv.Revision(max(r.Revision, 0))})
	return &pb.CompactionResponse{Header: c.header(answer.Revision)}, err
}
