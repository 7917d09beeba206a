package limittest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/latchkey-kv/latchkey/internal/command"
)

const maxDepth = 64

var etcdScenes = []scene{
	{name: "etcd's longest key and value", play: func(u *user) {
		key, lease := []byte(longest(u.own(), u.bytes(1))), u.lease()
		u.put(&pb.PutRequest{Key: key, Value: []byte(u.bytes(command.MaxValueBytes)), Lease: pick(u, 0, lease)})
		u.put(&pb.PutRequest{Key: key, IgnoreValue: true, IgnoreLease: u.coin(), PrevKv: u.coin()})
		u.put(&pb.PutRequest{Key: key, Value: []byte(u.bytes(command.MaxValueBytes)), IgnoreLease: true, PrevKv: true})
		_, err := pb.NewKVClient(u.conn).DeleteRange(u.ctx, &pb.DeleteRangeRequest{Key: key, RangeEnd: pick(u, nil, slices.Concat(key, []byte{0})), PrevKv: u.coin()})
		u.called("DeleteRange", err)
	}},
	{name: "etcd's ranges", play: func(u *user) {
		for _, prefix := range []string{"", "big/", "many/", "many/"} {
			_, err := pb.NewKVClient(u.conn).Range(u.ctx, u.rangeOf(prefix, pick(u, 0, u.revision())))
			u.called("Range", err)
		}
		key, end := span(pick(u, "big/", "many/"))
		stream, err := pb.NewKVClient(u.conn).RangeStream(u.ctx, &pb.RangeRequest{Key: key, RangeEnd: end, KeysOnly: u.coin()})
		for err == nil {
			_, err = stream.Recv()
		}
		if !errors.Is(err, io.EOF) {
			u.called("RangeStream", err)
		}
	}},
	{name: "puts that keep large values", heavy: true, play: func(u *user) {
		for _, n := range []int{3, bigKeys} {
			u.etcdTxn(&pb.TxnRequest{Compare: pick(u, nil, []*pb.Compare{u.comparison("absent/")}), Success: times(n, func(i int) *pb.RequestOp {
				return putOp(&pb.PutRequest{Key: []byte(bigKey(i)), IgnoreValue: true, IgnoreLease: u.coin(), PrevKv: i < 2 && u.coin()})
			})})
		}
	}},
	{name: "comparisons of ranges", heavy: true, play: func(u *user) {
		for _, prefix := range []string{"many/", "big/"} {
			for _, n := range []int{6, command.MaxTxnItems} {
				u.etcdTxn(&pb.TxnRequest{
					Compare: times(n, func(int) *pb.Compare { return u.comparison(prefix) }),
					Success: []*pb.RequestOp{putOp(&pb.PutRequest{Key: []byte(u.own())})},
				})
			}
		}
	}},
	{name: "ranges in a transaction that writes", play: func(u *user) {
		for _, prefix := range []string{"big/", "many/", "many/007/"} {
			n := 2 // The answer must stay within its own limit.
			if prefix == "many/007/" {
				n = command.MaxTxnItems - 1
			}
			ranges := times(n, func(int) *pb.RequestOp { return rangeOp(u.rangeOf(prefix, 0)) })
			u.etcdTxn(&pb.TxnRequest{Success: slices.Insert(ranges, u.IntN(n), putOp(&pb.PutRequest{Key: []byte(u.own())}))})
		}
	}},
	{name: "counts in a transaction that only reads", heavy: true, play: func(u *user) {
		key, end := span("many/")
		u.etcdTxn(&pb.TxnRequest{Success: times(u.upTo(300), func(int) *pb.RequestOp {
			return rangeOp(&pb.RangeRequest{Key: key, RangeEnd: end, CountOnly: true})
		})})
	}},
	{name: "etcd's transaction of the most entries", play: func(u *user) {
		own, lease := u.own(), u.lease()
		op := func(i int) *pb.RequestOp {
			key, end := span(fmt.Sprint(own, i, "/"))
			return pick(u, putOp(&pb.PutRequest{Key: key, Value: []byte(u.bytes(1000)), Lease: pick(u, 0, lease), PrevKv: u.coin()}),
				rangeOp(u.rangeOf(string(key), 0)), deleteOp(&pb.DeleteRangeRequest{Key: key, RangeEnd: pick(u, nil, end), PrevKv: u.coin()}))
		}
		inner := &pb.TxnRequest{Compare: times(command.MaxTxnItems, func(i int) *pb.Compare { return u.comparison(fmt.Sprint(own, i, "/")) })}
		txn := &pb.TxnRequest{Compare: inner.Compare, Success: append(times(command.MaxTxnItems-1, op), txnOp(inner)), Failure: times(command.MaxTxnItems, op)}
		u.etcdTxn(txn)
		u.etcdTxn(txn)
	}},
	{name: "the deepest transaction", play: func(u *user) {
		own, txn := u.own(), new(pb.TxnRequest)
		for i := range maxDepth - 1 {
			ops := []*pb.RequestOp{putOp(&pb.PutRequest{Key: fmt.Append(nil, own, i), PrevKv: u.coin()}), txnOp(txn), rangeOp(u.rangeOf(own, 0))}
			txn = &pb.TxnRequest{Compare: []*pb.Compare{u.comparison(own)}, Success: ops}
		}
		u.etcdTxn(txn)
	}},
	{name: "a delete that returns what it deletes", play: func(u *user) {
		own, before := u.own(), u.revision()
		key, end := span(own)
		for i := range 4 {
			u.put(&pb.PutRequest{Key: fmt.Append(nil, own, i), Value: []byte(u.bytes(command.MaxValueBytes))})
		}
		deleted := u.etcdTxn(&pb.TxnRequest{Success: times(u.upTo(command.MaxTxnItems), func(int) *pb.RequestOp {
			return deleteOp(&pb.DeleteRangeRequest{Key: key, RangeEnd: end, PrevKv: true})
		})})
		u.etcdWatch(deleted.GetHeader().GetRevision(), &pb.WatchCreateRequest{
			Key: key, RangeEnd: end, StartRevision: before, PrevKv: u.coin(), Fragment: u.coin(), ProgressNotify: u.coin(), WatchId: pick[int64](u, 0, math.MaxInt64),
			Filters: pick(u, nil, []pb.WatchCreateRequest_FilterType{pb.WatchCreateRequest_NOPUT}),
		})
	}},
	{name: "a lease with many keys", play: func(u *user) {
		own, lease, leases := u.own(), u.lease(), pb.NewLeaseClient(u.conn)
		for from := range 4 {
			u.etcdTxn(&pb.TxnRequest{Success: times(command.MaxTxnItems, func(i int) *pb.RequestOp {
				return putOp(&pb.PutRequest{Key: []byte(long(fmt.Sprint(own, from, "/", i), "e")), Lease: lease})
			})})
		}
		renewals, err := leases.LeaseKeepAlive(u.ctx)
		if err == nil && renewals.Send(&pb.LeaseKeepAliveRequest{ID: lease}) == nil {
			_, err = renewals.Recv()
		}
		u.called("LeaseKeepAlive", err)
		_, err = leases.LeaseTimeToLive(u.ctx, &pb.LeaseTimeToLiveRequest{ID: lease, Keys: true})
		u.called("LeaseTimeToLive", err)
		_, err = leases.LeaseLeases(u.ctx, new(pb.LeaseLeasesRequest))
		u.called("LeaseLeases", err)
		_, err = leases.LeaseRevoke(u.ctx, &pb.LeaseRevokeRequest{ID: lease})
		u.called("LeaseRevoke", err)
	}},
	{name: "etcd's locks and elections", play: func(u *user) {
		// A slash and the lease follow the name in its key.
		name, value := []byte(longest(u.own(), "n"))[:command.MaxKeyBytes-len("/-7fffffffffffffff")], []byte(u.bytes(command.MaxValueBytes))
		locks, elections, lease := v3lockpb.NewLockClient(u.conn), v3electionpb.NewElectionClient(u.conn), u.lease()
		if held, err := locks.Lock(u.ctx, &v3lockpb.LockRequest{Name: name, Lease: pick(u, 0, lease)}); u.called("Lock", err) {
			_, err = locks.Unlock(u.ctx, &v3lockpb.UnlockRequest{Key: held.Key})
			u.called("Unlock", err)
		}
		if won, err := elections.Campaign(u.ctx, &v3electionpb.CampaignRequest{Name: name, Lease: lease, Value: value}); u.called("Campaign", err) {
			_, err = elections.Proclaim(u.ctx, &v3electionpb.ProclaimRequest{Leader: won.Leader, Value: value})
			u.called("Proclaim", err)
			_, err = elections.Leader(u.ctx, &v3electionpb.LeaderRequest{Name: name})
			u.called("Leader", err)
			_, err = elections.Resign(u.ctx, &v3electionpb.ResignRequest{Leader: won.Leader})
			u.called("Resign", err)
		}
	}},
	{name: "a compaction, and the gateway", play: func(u *user) {
		_, err := pb.NewKVClient(u.conn).Compact(u.ctx, &pb.CompactionRequest{Revision: u.revision(), Physical: u.coin()})
		u.called("Compact", err)
		put := putOp(&pb.PutRequest{Key: []byte(u.own()), Value: []byte(u.bytes(command.MaxValueBytes))})
		body := protojson.Format(&pb.TxnRequest{Success: []*pb.RequestOp{put, rangeOp(u.rangeOf("many/00", 0))}})
		if status, answer, err := send(u.ctx, http.MethodPost, "http://"+u.conn.Target()+"/v3/kv/txn", body, nil); status != http.StatusOK {
			u.refused("the gateway's transaction", fmt.Sprint(status), fmt.Sprint(string(answer), err))
		}
	}},
}

// span returns the range of a prefix.
func span(prefix string) (key, end []byte) {
	if prefix == "" {
		return []byte{0}, []byte{0}
	}
	end = []byte(prefix)
	end[len(end)-1]++
	return []byte(prefix), end
}

func (u *user) rangeOf(prefix string, revision int64) *pb.RangeRequest {
	key, end := span(prefix)
	bound := func() int64 { return pick[int64](u, 0, 0, 0, 1, math.MaxInt64) }
	return &pb.RangeRequest{
		Key: key, RangeEnd: end, Revision: revision, Limit: bound(), Serializable: revision == 0 && u.coin(), KeysOnly: u.coin(), CountOnly: u.IntN(4) == 0,
		SortOrder: pb.RangeRequest_SortOrder(u.IntN(3)), SortTarget: pb.RangeRequest_SortTarget(u.IntN(5)),
		MinModRevision: bound(), MaxModRevision: bound(), MinCreateRevision: bound(), MaxCreateRevision: bound(),
	}
}

// comparison holds for every key with the prefix, so that none is skipped. That of a value fails if there is none.
func (u *user) comparison(prefix string) *pb.Compare {
	c := pick(u,
		&pb.Compare{Target: pb.Compare_VERSION, Result: pb.Compare_GREATER, TargetUnion: &pb.Compare_Version{Version: math.MinInt64}},
		&pb.Compare{Target: pb.Compare_CREATE, Result: pb.Compare_LESS, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: math.MaxInt64}},
		&pb.Compare{Target: pb.Compare_MOD, Result: pb.Compare_NOT_EQUAL, TargetUnion: &pb.Compare_ModRevision{ModRevision: -1}},
		&pb.Compare{Target: pb.Compare_LEASE, Result: pb.Compare_NOT_EQUAL, TargetUnion: &pb.Compare_Lease{Lease: 1}})
	if (prefix == "big/" || prefix == "many/") && u.coin() {
		c = &pb.Compare{Target: pb.Compare_VALUE, Result: pb.Compare_NOT_EQUAL, TargetUnion: &pb.Compare_Value{Value: []byte("other")}}
	}
	c.Key, c.RangeEnd = span(prefix)
	return c
}

func putOp(r *pb.PutRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: r}}
}

func rangeOp(r *pb.RangeRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}}
}

func deleteOp(r *pb.DeleteRangeRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: r}}
}

func txnOp(r *pb.TxnRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: r}}
}

func (u *user) put(r *pb.PutRequest) {
	_, err := pb.NewKVClient(u.conn).Put(u.ctx, r)
	u.called("Put", err)
}

func (u *user) etcdTxn(r *pb.TxnRequest) *pb.TxnResponse {
	answer, err := pb.NewKVClient(u.conn).Txn(u.ctx, r)
	u.called("Txn", err)
	return answer
}

// lease grants one that outlasts the test.
func (u *user) lease() int64 {
	granted, err := pb.NewLeaseClient(u.conn).LeaseGrant(u.ctx, &pb.LeaseGrantRequest{
		TTL: pick(u, 3600, int64(command.MaxLeaseTTL.Seconds())), ID: pick(u, 0, u.Int64(), -u.Int64()),
	})
	u.called("LeaseGrant", err)
	return granted.GetID()
}

// etcdWatch reads events up to a revision, unless the history has been compacted.
func (u *user) etcdWatch(through int64, r *pb.WatchCreateRequest) {
	ctx, cancel := context.WithCancel(u.ctx)
	defer cancel()
	stream, err := pb.NewWatchClient(u.conn).Watch(ctx)
	if err == nil {
		err = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: r}})
	}
	for seen := int64(0); err == nil && seen < through; {
		var answer *pb.WatchResponse
		if answer, err = stream.Recv(); answer.GetCompactRevision() != 0 {
			break
		} else if answer.GetCanceled() {
			err = fmt.Errorf("the watch is cancelled: %s", answer.CancelReason)
		}
		for _, event := range answer.GetEvents() {
			seen = event.Kv.ModRevision
		}
	}
	u.called("Watch", err)
}
