package etcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// perform runs one operation to its end, whether or not the client still waits.
func (c *call) perform(op *service.Operation) service.Outcome {
	run, p := c.service.Start(c.caller, op)
	if p != nil {
		return service.Outcome{Problem: p}
	}
	defer run.Close()
	_, outcome := run.Next(context.Background())
	return *outcome
}

func (c *call) write(cmd command.Command) (command.Answer, error) {
	outcome := c.perform(&service.Operation{Command: cmd})
	if err := refusalErrors[outcome.Answer.Refusal]; err != nil {
		return outcome.Answer, err
	}
	return outcome.Answer, c.explain(outcome.Problem)
}

func putOf(r *pb.PutRequest) command.Op {
	return command.Op{
		Kind: command.Put, Key: string(r.Key), Value: r.Value, Report: command.Report{Items: r.PrevKv},
		Leasing: command.Leasing{Lease: kv.LeaseID(r.Lease), SameValue: r.IgnoreValue, SameOwner: r.IgnoreLease},
	}
}

func (kvService) Put(ctx context.Context, r *pb.PutRequest) (*pb.PutResponse, error) {
	if err := checkPut(r); err != nil {
		return nil, err
	}
	c := callOf(ctx)
	answer, err := c.write(&command.Single{Op: putOf(r)})
	if err != nil {
		return nil, err
	}
	response, err := c.answerPut(&answer.Results[0])
	if err != nil {
		return nil, errUnanswered
	}
	response.Header = c.header(answer.Revision)
	return response, nil
}

// errUnanswered is for a write that has been applied, and whose answer cannot be made. Any other
// error would tell the client that nothing has changed.
var errUnanswered = rpctypes.ErrGRPCTimeout

func (c *call) answerPut(result *command.Result) (*pb.PutResponse, error) {
	if len(result.Items) == 0 {
		return new(pb.PutResponse), nil
	}
	previous := itemOf(result.Items[0].Key.Name(), &result.Items[0].Record)
	return &pb.PutResponse{PrevKv: previous}, c.explain(c.grow(sizeOf(previous)))
}

func (kvService) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	return callOf(ctx).deleteRange(r)
}

func (c *call) deleteRange(r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	answer, err := c.txn(&pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: r}}}})
	if err != nil {
		return nil, err
	}
	response := answer.Responses[0].GetResponseDeleteRange()
	response.Header = answer.Header
	return response, nil
}

func (kvService) Compact(ctx context.Context, r *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	c := callOf(ctx)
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
	if err != nil {
		return nil, err
	}
	return &pb.CompactionResponse{Header: c.header(answer.Revision)}, nil
}
