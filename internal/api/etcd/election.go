package etcd

import (
	"bytes"
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	epb "go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// etcd has no names for these errors in its API, but clients know their texts.
var (
	errSessionExpired = status.Error(codes.Unknown, "mutex: session is expired")
	errNotLeader      = status.Error(codes.Unknown, "election: not leader")
	errNoLeader       = status.Error(codes.Unknown, "election: no leader")
	errNoLeaderKey    = status.Error(codes.Unknown, `"leader" field must be provided`)
)

type lockService struct {
	v3lockpb.UnimplementedLockServer
}

func (lockService) Lock(ctx context.Context, r *v3lockpb.LockRequest) (*v3lockpb.LockResponse, error) {
	q := queue{callOf(ctx), r.Name}
	p, _, err := q.enter(r.Lease, nil)
	if err != nil {
		return nil, err
	}
	header, err := q.await(ctx, p)
	if errors.Is(err, errPlaceLost) {
		err = errSessionExpired
	}
	return &v3lockpb.LockResponse{Header: header, Key: p.key}, err
}

func (lockService) Unlock(ctx context.Context, r *v3lockpb.UnlockRequest) (*v3lockpb.UnlockResponse, error) {
	c, answer := callOf(ctx), new(pb.DeleteRangeResponse)
	err := c.unpack(answer)(c.delete(&pb.DeleteRangeRequest{Key: r.Key}))
	return &v3lockpb.UnlockResponse{Header: answer.GetHeader()}, err
}

type electionService struct {
	epb.UnimplementedElectionServer
}

func placeOf(leader *epb.LeaderKey) place {
	return place{key: leader.Key, lease: leader.Lease, created: leader.Rev}
}

func (electionService) Campaign(ctx context.Context, r *epb.CampaignRequest) (*epb.CampaignResponse, error) {
	q := queue{callOf(ctx), r.Name}
	p, value, err := q.enter(r.Lease, r.Value)
	if err == nil && !bytes.Equal(value, r.Value) {
		var header *pb.ResponseHeader
		header, err = q.proclaim(p, r.Value)
		p.claimed = header.GetRevision()
	}
	if err != nil {
		return nil, err
	}
	header, err := q.await(ctx, p)
	if errors.Is(err, errPlaceLost) {
		err = errNotLeader
	}
	return &epb.CampaignResponse{Header: header, Leader: &epb.LeaderKey{Name: r.Name, Key: p.key, Rev: p.created, Lease: p.lease}}, err
}

func (electionService) Proclaim(ctx context.Context, r *epb.ProclaimRequest) (*epb.ProclaimResponse, error) {
	if r.Leader == nil {
		return nil, errNoLeaderKey
	}
	header, err := callOf(ctx).proclaim(placeOf(r.Leader), r.Value)
	return &epb.ProclaimResponse{Header: header}, err
}

func (c *call) proclaim(p place, value []byte) (*pb.ResponseHeader, error) {
	answer, err := c.ifCreated(p, p.put(value))
	if err == nil && !answer.Succeeded {
		err = errNotLeader
	}
	return answer.GetHeader(), err
}

func (electionService) Resign(ctx context.Context, r *epb.ResignRequest) (*epb.ResignResponse, error) {
	if r.Leader == nil {
		return nil, errNoLeaderKey
	}
	p := placeOf(r.Leader)
	answer, err := callOf(ctx).ifCreated(p, p.delete())
	return &epb.ResignResponse{Header: answer.GetHeader()}, err
}

func (electionService) Leader(ctx context.Context, r *epb.LeaderRequest) (*epb.LeaderResponse, error) {
	leader, header, err := queue{callOf(ctx), r.Name}.read(pb.RangeRequest_ASCEND, new(pb.RangeRequest))
	if err == nil && leader == nil {
		err = errNoLeader
	}
	return &epb.LeaderResponse{Header: header, Kv: leader}, err
}

// Observe reads the queue at each revision that changes it, so it misses no leader and no value.
func (electionService) Observe(r *epb.LeaderRequest, stream epb.Election_ObserveServer) error {
	q := queue{callOf(stream.Context()), r.Name}
	for at, told := int64(0), int64(0); ; {
		leader, header, err := q.read(pb.RangeRequest_ASCEND, &pb.RangeRequest{Revision: at, Serializable: at != 0})
		if at == 0 {
			at = header.GetRevision()
		}
		if leader != nil && leader.ModRevision != told {
			told, header.Revision = leader.ModRevision, at
			err = stream.Send(&epb.LeaderResponse{Header: header, Kv: leader})
		}
		q.forget()
		if err == nil {
			at, err = q.nextChange(stream.Context(), spanOf(q.bounds()), at)
		}
		if errors.Is(err, rpctypes.ErrGRPCCompacted) {
			at = 0
		} else if err != nil {
			return err
		}
	}
}
