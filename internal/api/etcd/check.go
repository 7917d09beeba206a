package etcd

import (
	"cmp"
	"maps"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"

	"github.com/latchkey-kv/latchkey/internal/command"
)

// This file refuses what etcd refuses and Latchkey would take, or would refuse in other words.

func checkKey(key []byte) error {
	if len(key) == 0 {
		return rpctypes.ErrGRPCEmptyKey
	}
	return nil
}

func checkRange(r *pb.RangeRequest) error {
	if pb.RangeRequest_SortOrder_name[int32(r.SortOrder)] == "" || pb.RangeRequest_SortTarget_name[int32(r.SortTarget)] == "" {
		return cmp.Or(checkKey(r.Key), rpctypes.ErrGRPCInvalidSortOption)
	}
	return checkKey(r.Key)
}

func checkPut(r *pb.PutRequest) error {
	switch {
	case len(r.Key) == 0:
		return rpctypes.ErrGRPCEmptyKey
	case r.IgnoreValue && len(r.Value) > 0:
		return rpctypes.ErrGRPCValueProvided
	case r.IgnoreLease && r.Lease != 0:
		return rpctypes.ErrGRPCLeaseProvided
	}
	return nil
}

func checkTxn(r *pb.TxnRequest) error {
	if err := checkEntries(r, new(command.MaxTxnTotal)); err != nil {
		return err
	}
	for _, branch := range [...][]*pb.RequestOp{r.Success, r.Failure} {
		if len(branch) == 1 && branch[0].GetRequestTxn() == nil {
			continue
		}
		if _, sound := footprintOf(branch); !sound {
			return rpctypes.ErrGRPCDuplicateKey
		}
	}
	return nil
}

// checkEntries takes those of a transaction, and of the ones in it, from the room that is left.
func checkEntries(r *pb.TxnRequest, room *int) error {
	*room -= len(r.Compare) + len(r.Success) + len(r.Failure)
	if *room < 0 || max(len(r.Compare), len(r.Success), len(r.Failure)) > command.MaxTxnItems {
		return rpctypes.ErrGRPCTooManyOps
	}
	for _, c := range r.Compare {
		if pb.Compare_CompareResult_name[int32(c.Result)] == "" || pb.Compare_CompareTarget_name[int32(c.Target)] == "" {
			return detailed(codes.InvalidArgument, "a comparison has an unknown target or result; use those of etcd 3.7")
		}
		if err := checkKey(c.Key); err != nil {
			return err
		}
	}
	for _, op := range slices.Concat(r.Success, r.Failure) {
		if err := checkOp(op, room); err != nil {
			return err
		}
	}
	return nil
}

func checkOp(op *pb.RequestOp, room *int) error {
	switch r := op.Request.(type) {
	case *pb.RequestOp_RequestRange:
		return checkRange(r.RequestRange)
	case *pb.RequestOp_RequestPut:
		return checkPut(r.RequestPut)
	case *pb.RequestOp_RequestDeleteRange:
		return checkKey(r.RequestDeleteRange.Key)
	case *pb.RequestOp_RequestTxn:
		return checkEntries(r.RequestTxn, room)
	default:
		return rpctypes.ErrGRPCKeyNotFound
	}
}

// A footprint is what a branch may put and delete.
type footprint struct {
	puts    map[string]bool
	deletes []*pb.DeleteRangeRequest
}

// footprintOf also reports whether the branch is sound: it puts no key twice, and none that it
// deletes. It overlooks the two cases that etcd does, since clients may have come to rely on them:
// a delete without an upper bound, and one in a nested transaction after another's put.
func footprintOf(branch []*pb.RequestOp) (f footprint, sound bool) {
	f.puts, sound = make(map[string]bool), true
	for _, op := range branch {
		if r := op.GetRequestDeleteRange(); r != nil {
			f.deletes = append(f.deletes, r)
		}
	}
	for _, op := range branch {
		if r := op.GetRequestTxn(); r != nil {
			sound = sound && f.addNested(r)
		}
	}
	for _, op := range branch {
		if r := op.GetRequestPut(); r != nil {
			sound = sound && f.addPut(string(r.Key))
		}
	}
	return f, sound
}

// addNested lets the two branches put the same key, since only one runs.
func (f *footprint) addNested(r *pb.TxnRequest) bool {
	then, thenSound := footprintOf(r.Success)
	otherwise, otherwiseSound := footprintOf(r.Failure)
	maps.Copy(then.puts, otherwise.puts)
	sound := thenSound && otherwiseSound
	for key := range then.puts {
		sound = sound && f.addPut(key)
	}
	f.deletes = slices.Concat(f.deletes, then.deletes, otherwise.deletes)
	return sound
}

func (f *footprint) addPut(key string) bool {
	clashes := f.puts[key] || slices.ContainsFunc(f.deletes, func(d *pb.DeleteRangeRequest) bool {
		return len(d.RangeEnd) == 0 && key == string(d.Key) || string(d.Key) <= key && key < string(d.RangeEnd)
	})
	f.puts[key] = true
	return !clashes
}
