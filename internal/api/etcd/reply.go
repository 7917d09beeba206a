package etcd

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A reply goes through the operations that a transaction ran, and answers each.
type reply struct {
	*transaction
	// before is the revision that the transaction found, and after the one that it left.
	before, after kv.Revision
	// done has its changes so far.
	done []change
}

// A change is a put of the span's one key, or else the deletion of the span.
type change struct {
	span kv.Span
	put  *pb.PutRequest
}

// txn takes the node's result, which has one entry for each operation that was sent.
func (r *reply) txn(request *pb.TxnRequest, result *command.Result) (*pb.TxnResponse, error) {
	response, results := &pb.TxnResponse{Header: new(pb.ResponseHeader), Succeeded: result.Succeeded}, result.Results
	for _, op := range branchOf(request, result.Succeeded) {
		var own *command.Result
		if read := op.GetRequestRange(); read == nil || r.sends(read) {
			own, results = &results[0], results[1:]
		}
		answer, err := r.op(op, own)
		if err != nil {
			return nil, err
		}
		response.Responses = append(response.Responses, answer)
	}
	return response, nil
}

func (r *reply) op(op *pb.RequestOp, result *command.Result) (*pb.ResponseOp, error) {
	switch request := op.Request.(type) {
	case *pb.RequestOp_RequestRange:
		answer, err := r.get(request.RequestRange, result)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: answer}}, err
	case *pb.RequestOp_RequestPut:
		answer, err := r.put(request.RequestPut, result)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponsePut{ResponsePut: answer}}, err
	case *pb.RequestOp_RequestDeleteRange:
		answer, err := r.delete(request.RequestDeleteRange, result)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: answer}}, err
	default:
		answer, err := r.txn(op.GetRequestTxn(), result)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseTxn{ResponseTxn: answer}}, err
	}
}

// opHeader has the revision of what the transaction has made of the store so far.
func (r *reply) opHeader() *pb.ResponseHeader {
	switch {
	case len(r.done) > 0:
		return &pb.ResponseHeader{Revision: shown(r.after)}
	case r.writes:
		return &pb.ResponseHeader{Revision: shown(r.before)}
	default:
		return &pb.ResponseHeader{Revision: shown(r.view.Revision())}
	}
}

// get takes its records from the result, if there is one.
func (r *reply) get(request *pb.RangeRequest, result *command.Result) (answer *pb.RangeResponse, err error) {
	switch span := spanOf(request.Key, request.RangeEnd); {
	case result != nil:
		found, p := r.selectFrom(reported(result), request)
		answer, err = found, r.explain(p)
	case request.Revision <= 0:
		answer, err = r.view.answer(request, span, r.before, func(all records) records { return r.changed(all, span) })
	default:
		var at kv.Revision
		at, err = r.view.revisionOf(request)
		if err == nil {
			answer, err = r.view.answer(request, span, at, unaltered)
		}
	}
	if err != nil {
		return nil, err
	}
	answer.Header = r.opHeader()
	return answer, nil
}

func reported(result *command.Result) records {
	return func(yield func(kv.Key, kv.Record) bool) {
		for i := 0; i < len(result.Items) && yield(result.Items[i].Key, result.Items[i].Record); i++ {
		}
	}
}

func (r *reply) put(request *pb.PutRequest, result *command.Result) (*pb.PutResponse, error) {
	r.done = append(r.done, change{spanOf(request.Key, nil), request})
	answer, err := r.answerPut(result)
	answer.Header = r.opHeader()
	return answer, err
}

func (r *reply) delete(request *pb.DeleteRangeRequest, result *command.Result) (*pb.DeleteRangeResponse, error) {
	answer := new(pb.DeleteRangeResponse)
	if result.Existed && request.PrevKv {
		source := result
		if len(request.RangeEnd) > 0 {
			source = nil
		}
		previous, err := r.get(&pb.RangeRequest{Key: request.Key, RangeEnd: request.RangeEnd}, source)
		if err != nil {
			return nil, err
		}
		answer.PrevKvs = previous.Kvs
	}
	if result.Existed {
		answer.Deleted, r.done = int64(max(result.Count, 1)), append(r.done, change{span: spanOf(request.Key, request.RangeEnd)})
	}
	answer.Header = r.opHeader()
	return answer, nil
}

// changed returns the records of a span from before the transaction, as its changes so far have left them.
func (r *reply) changed(before records, span kv.Span) records {
	var put []kv.Key
	for _, c := range r.done {
		if c.put != nil && span.Has(c.span.From) {
			put = append(put, c.span.From)
		}
	}
	slices.Sort(put)
	put = slices.Compact(put)
	return func(yield func(kv.Key, kv.Record) bool) {
		offer := func(k kv.Key, record kv.Record) bool {
			record = r.redo(k, record)
			return !record.Exists() || yield(k, record)
		}
		offerPutsUpTo := func(end kv.Key) bool {
			for ; len(put) > 0 && put[0] <= end; put = put[1:] {
				if put[0] != end && !offer(put[0], kv.Record{}) {
					return false
				}
			}
			return true
		}
		for k, record := range before {
			if !offerPutsUpTo(k) || !offer(k, record) {
				return
			}
		}
		offerPutsUpTo(span.To)
	}
}

// redo makes the changes so far to one record.
func (r *reply) redo(k kv.Key, record kv.Record) kv.Record {
	for _, c := range r.done {
		switch {
		case !c.span.Has(k):
		case c.put == nil:
			record = kv.Record{}
		default:
			if !record.Exists() {
				record.Created = r.after
			}
			if !c.put.IgnoreValue {
				record.Value = c.put.Value
			}
			if !c.put.IgnoreLease {
				record.Lease = kv.LeaseID(c.put.Lease)
			}
			record.Revision, record.Version = r.after, record.Version+1
		}
	}
	return record
}
