package etcd

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// spanOf reads etcd's way to name keys: no end for one key, and a zero byte for no bound.
func spanOf(key, end []byte) kv.Span {
	first := kv.Data.Key(string(key))
	switch string(end) {
	case "":
		return first.Only()
	case "\x00":
		return first.Onward()
	}
	return kv.Span{From: first, To: max(first, kv.Data.Key(string(end)))}
}

func txnOf(r *pb.TxnRequest) *command.Txn {
	txn := &command.Txn{Then: opsOf(r.Success), Else: opsOf(r.Failure)}
	for _, c := range r.Compare {
		txn.If = append(txn.If, conditionOf(c))
	}
	return txn
}

func opsOf(branch []*pb.RequestOp) []command.Op {
	ops := make([]command.Op, len(branch))
	for i, op := range branch {
		switch r := op.Request.(type) {
		case *pb.RequestOp_RequestRange:
			ops[i] = selectOf(r.RequestRange)
		case *pb.RequestOp_RequestPut:
			ops[i] = putOf(r.RequestPut)
		case *pb.RequestOp_RequestDeleteRange:
			ops[i] = deleteOf(r.RequestDeleteRange)
		case *pb.RequestOp_RequestTxn:
			ops[i] = command.Op{Kind: command.Nest, Txn: txnOf(r.RequestTxn)}
		}
	}
	return ops
}

var orders = [...]command.Order{
	pb.RangeRequest_KEY: command.ByKey, pb.RangeRequest_VERSION: command.ByVersion, pb.RangeRequest_CREATE: command.ByCreated,
	pb.RangeRequest_MOD: command.ByModified, pb.RangeRequest_VALUE: command.ByValue,
}

func selectOf(r *pb.RangeRequest) command.Op {
	read := &command.Range{
		Span: spanOf(r.Key, r.RangeEnd), At: kv.Revision(max(r.Revision, 0)), Limit: int(max(r.Limit, 0)), Counted: true,
		Modified: command.Bounds{Least: r.MinModRevision, Most: r.MaxModRevision},
		Created:  command.Bounds{Least: r.MinCreateRevision, Most: r.MaxCreateRevision},
		By:       orders[r.SortTarget], Descending: r.SortOrder == pb.RangeRequest_DESCEND,
	}
	// For a target without a direction, etcd sorts only the keys that it has read for the limit.
	if read.Sorted() && r.SortOrder == pb.RangeRequest_NONE && read.Limit > 0 && !read.Filtered() {
		read.Among = read.Limit + 1
	}
	switch {
	case r.CountOnly:
		read.Detail = command.Nothing
	case r.KeysOnly && read.By == command.ByValue:
		read.Detail = command.Heads
	case r.KeysOnly: // etcd answers from its index then, which has no lease.
		read.Detail = command.Keys
	}
	return command.Op{Kind: command.Select, Range: read}
}

func previous(wanted bool, key, end []byte) *command.Range {
	if !wanted {
		return nil
	}
	return &command.Range{Span: spanOf(key, end)}
}

func putOf(r *pb.PutRequest) command.Op {
	return command.Op{
		Kind: command.Put, Key: string(r.Key), Value: r.Value, Range: previous(r.PrevKv, r.Key, nil),
		Leasing: command.Leasing{Lease: kv.LeaseID(r.Lease), SameValue: r.IgnoreValue, SameOwner: r.IgnoreLease},
	}
}

func deleteOf(r *pb.DeleteRangeRequest) command.Op {
	op := command.Op{Kind: command.Delete, Range: previous(r.PrevKv, r.Key, r.RangeEnd)}
	op.Key, op.Span = keyOrSpan(r.Key, r.RangeEnd)
	return op
}

func keyOrSpan(key, end []byte) (string, kv.Span) {
	if len(end) == 0 {
		return string(key), kv.Span{}
	}
	return "", spanOf(key, end)
}

var relations = [...]command.Relation{
	pb.Compare_EQUAL: command.Equal, pb.Compare_NOT_EQUAL: command.Unequal, pb.Compare_LESS: command.Less, pb.Compare_GREATER: command.Greater,
}

func conditionOf(c *pb.Compare) command.Condition {
	condition := command.Condition{Is: relations[c.Result]}
	condition.Key, condition.Span = keyOrSpan(c.Key, c.RangeEnd)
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
