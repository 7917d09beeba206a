//go:build linux

package conformance

import (
	"math/rand/v2"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// dice draw requests, valid and not, with etcd's numbers for revisions.
type dice struct {
	*rand.Rand
	// present is etcd's revision.
	present int64
}

// There are at most 12 keys, since etcd sorts more than that in no fixed order where they tie.
var keys = []string{"\x00", "a", "a/", "a/1", "a/2", "a0", "b", "b\x00", "b\xff", "c/x", "\xff", "\xff\xff"}

const farFuture, maxDepth = 1 << 40, 2

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// sometimes returns a value one time in n, and else zero.
func sometimes[T any](d *dice, n int, value T) (zero T) {
	if d.oneIn(n) {
		return value
	}
	return zero
}

func (d *dice) key() []byte {
	if d.oneIn(300) {
		return nil
	}
	return []byte(keys[d.IntN(len(keys))])
}

func (d *dice) end(oneIn int) []byte { return sometimes(d, oneIn, d.key()) }

func (d *dice) value() []byte { return []byte([]string{"", "1", "2", "22", "\xff"}[d.IntN(5)]) }

func (d *dice) lease() int64 { return []int64{1, 2, 3, -4}[d.IntN(4)] }

func (d *dice) revision() int64 {
	switch d.IntN(20) {
	case 0:
		return farFuture
	case 1:
		return -1
	default:
		return max(d.present-d.Int64N(12), 1)
	}
}

func (d *dice) get() *pb.RangeRequest {
	return &pb.RangeRequest{
		Key: d.key(), RangeEnd: d.end(1 + d.IntN(2)), Limit: sometimes(d, 2, d.Int64N(5)-1), Revision: sometimes(d, 4, d.revision()),
		SortOrder: sometimes(d, 2, pb.RangeRequest_SortOrder(d.IntN(3))), SortTarget: sometimes(d, 2, pb.RangeRequest_SortTarget(d.IntN(5))),
		KeysOnly: d.oneIn(6), CountOnly: d.oneIn(10),
		MinModRevision: sometimes(d, 10, d.revision()), MaxModRevision: sometimes(d, 10, d.revision()),
		MinCreateRevision: sometimes(d, 10, d.revision()), MaxCreateRevision: sometimes(d, 10, d.revision()),
	}
}

func (d *dice) put() *pb.PutRequest {
	r := &pb.PutRequest{Key: d.key(), PrevKv: d.oneIn(2), IgnoreValue: d.oneIn(15), IgnoreLease: d.oneIn(15)}
	if !r.IgnoreValue || d.oneIn(10) {
		r.Value = d.value()
	}
	if !r.IgnoreLease || d.oneIn(10) {
		r.Lease = sometimes(d, 5, d.lease())
	}
	return r
}

func (d *dice) delete() *pb.DeleteRangeRequest {
	return &pb.DeleteRangeRequest{Key: d.key(), RangeEnd: d.end(3), PrevKv: d.oneIn(2)}
}

func (d *dice) compare() *pb.Compare {
	c := &pb.Compare{Key: d.key(), RangeEnd: d.end(4), Result: pb.Compare_CompareResult(d.IntN(4)), Target: pb.Compare_CompareTarget(d.IntN(5))}
	switch c.Target {
	case pb.Compare_VERSION:
		c.TargetUnion = &pb.Compare_Version{Version: d.Int64N(4) - 1}
	case pb.Compare_CREATE:
		c.TargetUnion = &pb.Compare_CreateRevision{CreateRevision: sometimes(d, 2, d.revision())}
	case pb.Compare_MOD:
		c.TargetUnion = &pb.Compare_ModRevision{ModRevision: sometimes(d, 2, d.revision())}
	case pb.Compare_VALUE:
		c.TargetUnion = &pb.Compare_Value{Value: d.value()}
	case pb.Compare_LEASE:
		c.TargetUnion = &pb.Compare_Lease{Lease: sometimes(d, 2, d.lease())}
	}
	return c
}

func (d *dice) txn(depth int, readOnly bool) *pb.TxnRequest {
	r := new(pb.TxnRequest)
	for range d.IntN(3) {
		r.Compare = append(r.Compare, d.compare())
	}
	for _, branch := range []*[]*pb.RequestOp{&r.Success, &r.Failure} {
		for range d.IntN(5) {
			*branch = append(*branch, d.op(depth, readOnly))
		}
	}
	return r
}

func (d *dice) op(depth int, readOnly bool) *pb.RequestOp {
	switch n := d.IntN(10); {
	case n == 0 && depth > 0:
		return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: d.txn(depth-1, readOnly)}}
	case n < 5 || readOnly:
		r := d.get()
		r.Revision = max(r.Revision, 0) // Only in a transaction does etcd take a negative one for compacted.
		return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}}
	case n < 9:
		return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: d.put()}}
	}
	// etcd lets these deletes remove what the transaction puts, and then reports both changes.
	// Latchkey reports their sum.
	r := d.delete()
	if depth < maxDepth || string(r.RangeEnd) == "\x00" {
		r.Key, r.RangeEnd = []byte("never put"), nil
	}
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: r}}
}

func (d *dice) watch() *pb.WatchRequest {
	if d.oneIn(3) {
		return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: 1 + d.Int64N(12)}}}
	}
	r := &pb.WatchCreateRequest{Key: d.key(), RangeEnd: d.end(2), PrevKv: d.oneIn(2), WatchId: sometimes(d, 3, d.Int64N(12)), Fragment: d.oneIn(2)}
	if start := d.revision(); start != farFuture {
		r.StartRevision = sometimes(d, 2, start+d.Int64N(2))
	}
	if d.oneIn(3) {
		r.Filters = []pb.WatchCreateRequest_FilterType{pb.WatchCreateRequest_FilterType(d.IntN(2))}
	}
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: r}}
}
