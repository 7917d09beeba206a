package etcd

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A transaction's comparisons and writes go to the node, and with them its reads of single keys.
// Its other reads are answered afterwards, from the history. So a range in a transaction costs
// only the node that answers it, and may be as large as any other. A transaction that cannot
// write never goes to the node at all.

func (kvService) Txn(ctx context.Context, r *pb.TxnRequest) (*pb.TxnResponse, error) {
	return callOf(ctx).txn(r)
}

func (c *call) txn(r *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := checkTxn(r); err != nil {
		return nil, err
	}
	t := transaction{call: c, request: r}
	t.survey(r)
	if len(t.reads) > 0 || !t.writes {
		// A write makes sure of the present by itself.
		v, err := c.openView(t.writes || !t.fresh && len(r.Success)+len(r.Failure) > 0, t.latest, t.reads...)
		if err != nil {
			return nil, err
		}
		defer v.Close()
		t.view = v
	}
	if t.writes {
		return t.write()
	}
	return t.read()
}

// A transaction is a request on its way to the node.
type transaction struct {
	*call
	request *pb.TxnRequest
	// writes is set if any branch may, and fresh unless all its operations are serializable ranges.
	writes, fresh bool
	// latest is the highest revision that a range names.
	latest int64
	// reads has the spans that view answers for.
	reads []kv.Span
	view  *view
	// aborts has the errors of ranges at revisions that cannot be read.
	aborts map[*command.Op]error
}

func (t *transaction) survey(r *pb.TxnRequest) {
	eachOp(r, func(op *pb.RequestOp) {
		t.writes = t.writes || op.GetRequestPut() != nil || op.GetRequestDeleteRange() != nil
		t.fresh = t.fresh || !op.GetRequestRange().GetSerializable()
	})
	eachOp(r, func(op *pb.RequestOp) {
		if r := op.GetRequestRange(); r != nil && !t.sends(r) {
			t.reads = append(t.reads, spanOf(r.Key, r.RangeEnd))
			t.latest = max(t.latest, r.Revision)
		}
		if r := op.GetRequestDeleteRange(); r.GetPrevKv() && len(r.RangeEnd) > 0 {
			t.reads = append(t.reads, spanOf(r.Key, r.RangeEnd))
		}
		t.surveyComparisons(op.GetRequestTxn())
	})
	t.surveyComparisons(r)
}

func (t *transaction) surveyComparisons(r *pb.TxnRequest) {
	for i := 0; !t.writes && i < len(r.GetCompare()); i++ {
		t.reads = append(t.reads, spanOf(r.Compare[i].Key, r.Compare[i].RangeEnd))
	}
}

// eachOp visits the operations of both branches, and those nested in them.
func eachOp(r *pb.TxnRequest, visit func(*pb.RequestOp)) {
	for _, branch := range [...][]*pb.RequestOp{r.GetSuccess(), r.GetFailure()} {
		for _, op := range branch {
			visit(op)
			eachOp(op.GetRequestTxn(), visit)
		}
	}
}

func branchOf(r *pb.TxnRequest, succeeded bool) []*pb.RequestOp {
	if succeeded {
		return r.Success
	}
	return r.Failure
}

// sends reports whether a range goes to the node with the writes.
func (t *transaction) sends(r *pb.RangeRequest) bool {
	return t.writes && len(r.RangeEnd) == 0 && r.Revision <= 0
}

// read answers a transaction that cannot write, all from the view.
func (t *transaction) read() (*pb.TxnResponse, error) {
	result, err := t.choose(t.request)
	if err != nil {
		return nil, err
	}
	response, err := (&reply{transaction: t, before: kv.Present}).txn(t.request, &result)
	if err != nil {
		return nil, err
	}
	response.Header = t.header(t.view.Revision())
	return response, nil
}

// choose makes the comparisons, and returns what the node would: the branches that run.
func (t *transaction) choose(r *pb.TxnRequest) (result command.Result, err error) {
	result.Succeeded = true
	for i := 0; result.Succeeded && i < len(r.Compare); i++ {
		c := r.Compare[i]
		condition := conditionOf(c)
		if err := t.view.read(spanOf(c.Key, c.RangeEnd), kv.Present, func(all records) { result.Succeeded = condition.HoldsFor(all) }); err != nil {
			return result, err
		}
	}
	for _, op := range branchOf(r, result.Succeeded) {
		if nested := op.GetRequestTxn(); nested != nil {
			inner, err := t.choose(nested)
			if err != nil {
				return result, err
			}
			result.Results = append(result.Results, inner)
		}
	}
	return result, nil
}

func (t *transaction) write() (*pb.TxnResponse, error) {
	txn := t.translate(t.request)
	answer, changed, err := t.submit(txn)
	// A write that changed nothing has waited only for its own keys, so its revision may be below
	// that of a write which was answered before it began. After a sync it cannot be.
	if err == nil && !changed {
		err = t.explain(t.service.Sync())
		if err == nil && t.service.Revision() > answer.Revision {
			answer, changed, err = t.submit(txn)
		}
	}
	if err != nil {
		return nil, err
	}
	r := reply{transaction: t, before: answer.Revision, after: answer.Revision}
	if changed {
		r.before--
	}
	response, err := r.txn(t.request, &command.Result{Succeeded: answer.Succeeded, Results: answer.Results})
	switch {
	case err != nil && changed:
		return nil, errUnanswered
	case err != nil:
		return nil, err
	}
	response.Header = t.header(answer.Revision)
	return response, nil
}

func (t *transaction) submit(txn *command.Txn) (answer command.Answer, changed bool, err error) {
	answer, err = t.call.write(txn)
	switch {
	case answer.Refusal == command.Aborted:
		return answer, false, t.aborts[txn.Culprit(answer.Succeeded, answer.Results)]
	case err != nil:
		return answer, false, err
	}
	return answer, changes(txn.Branch(answer.Succeeded), answer.Results), nil
}

func changes(ops []command.Op, results []command.Result) bool {
	for i, op := range ops {
		r := &results[i]
		if op.Kind == command.Put || op.Kind == command.Delete && r.Existed || op.Kind == command.Nest && changes(op.Txn.Branch(r.Succeeded), r.Results) {
			return true
		}
	}
	return false
}

func (t *transaction) translate(r *pb.TxnRequest) *command.Txn {
	txn := &command.Txn{Then: t.translateBranch(r.Success), Else: t.translateBranch(r.Failure)}
	for _, c := range r.Compare {
		txn.If = append(txn.If, conditionOf(c))
	}
	return txn
}

func (t *transaction) translateBranch(branch []*pb.RequestOp) []command.Op {
	ops := slices.Grow([]command.Op(nil), len(branch)) // So the keys of aborts stay where they are.
	for _, op := range branch {
		switch r := op.Request.(type) {
		case *pb.RequestOp_RequestPut:
			ops = append(ops, putOf(r.RequestPut))
		case *pb.RequestOp_RequestDeleteRange:
			ops = append(ops, deleteOf(r.RequestDeleteRange))
		case *pb.RequestOp_RequestTxn:
			ops = append(ops, command.Op{Kind: command.Nest, Txn: t.translate(r.RequestTxn)})
		case *pb.RequestOp_RequestRange:
			ops = t.appendRange(ops, r.RequestRange)
		}
	}
	return ops
}

func (t *transaction) appendRange(ops []command.Op, r *pb.RangeRequest) []command.Op {
	if t.sends(r) {
		return append(ops, command.Op{Kind: command.Get, Key: string(r.Key), Report: command.Report{Items: true, KeysOnly: r.KeysOnly || r.CountOnly}})
	}
	if _, err := t.view.revisionOf(r); err != nil {
		if t.aborts == nil {
			t.aborts = make(map[*command.Op]error)
		}
		ops = append(ops, command.Op{Kind: command.Abort})
		t.aborts[&ops[len(ops)-1]] = err
	}
	return ops
}

func deleteOf(r *pb.DeleteRangeRequest) command.Op {
	if len(r.RangeEnd) > 0 {
		return command.Op{Kind: command.Delete, Span: spanOf(r.Key, r.RangeEnd)}
	}
	return command.Op{Kind: command.Delete, Key: string(r.Key), Report: command.Report{Items: r.PrevKv}}
}

var relations = [...]command.Relation{
	pb.Compare_EQUAL: command.Equal, pb.Compare_NOT_EQUAL: command.Unequal, pb.Compare_LESS: command.Less, pb.Compare_GREATER: command.Greater,
}

func conditionOf(c *pb.Compare) command.Condition {
	condition := command.Condition{Is: relations[c.Result]}
	if len(c.RangeEnd) > 0 {
		condition.Span = spanOf(c.Key, c.RangeEnd)
	} else {
		condition.Key = string(c.Key)
	}
	revision := func(field command.Field, r int64) {
		if r < 0 { // Every version is above it, as every revision is.
			condition.Field, condition.Number = command.Version, r
		} else {
			condition.Field, condition.Revision = field, kv.Revision(r)
		}
	}
	switch c.Target {
	case pb.Compare_VERSION:
		condition.Field, condition.Number = command.Version, c.GetVersion()
	case pb.Compare_CREATE:
		revision(command.Created, c.GetCreateRevision())
	case pb.Compare_MOD:
		revision(command.Modified, c.GetModRevision())
	case pb.Compare_VALUE:
		condition.ByValue, condition.Value = true, c.GetValue()
	case pb.Compare_LEASE:
		condition.Field, condition.Number = command.Lease, c.GetLease()
	}
	return condition
}
