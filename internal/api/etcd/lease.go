package etcd

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// maxRenewals is how many keep-alives of one stream are under way together. A client sends those
// of all its leases on one stream, and they share their way to the disk.
const maxRenewals = 512

type leaseService struct{ pb.UnimplementedLeaseServer }

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

func (leaseService) LeaseGrant(ctx context.Context, r *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	return callOf(ctx).grant(r.ID, r.TTL)
}

func (c *call) grant(id, ttl int64) (*pb.LeaseGrantResponse, error) {
	if ttl > seconds(command.MaxLeaseTTL) {
		return nil, rpctypes.ErrGRPCLeaseTTLTooLarge
	}
	for id == 0 {
		id = rand.Int64()
	}
	answer, err := c.write(&command.GrantLease{ID: kv.LeaseID(id), TTL: time.Duration(max(ttl, 1)) * time.Second})
	if err != nil {
		return nil, err
	}
	return &pb.LeaseGrantResponse{Header: c.header(answer.Revision), ID: id, TTL: seconds(answer.TTL)}, nil
}

func (leaseService) LeaseRevoke(ctx context.Context, r *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	if r.ID == 0 {
		return nil, rpctypes.ErrGRPCLeaseNotFound
	}
	c := callOf(ctx)
	answer, err := c.write(&command.RevokeLease{ID: kv.LeaseID(r.ID)})
	if err != nil {
		return nil, err
	}
	return &pb.LeaseRevokeResponse{Header: c.header(answer.Revision)}, nil
}

func (leaseService) LeaseKeepAlive(stream pb.Lease_LeaseKeepAliveServer) error {
	c := callOf(stream.Context())
	ctx, end := c.service.Lasting(stream.Context(), c.caller, c.needsLeader)
	defer end()
	requests := receive(ctx, func() (*int64, error) {
		r, err := stream.Recv()
		return new(r.GetID()), err
	}, maxRenewals)
	for {
		select {
		case <-ctx.Done():
			return c.explainEnd(ctx, stream.Context())
		case first, open := <-requests:
			if !open {
				return nil
			}
			ids := []int64{*first}
			for len(requests) > 0 && len(ids) < maxRenewals {
				ids = append(ids, *<-requests)
			}
			if err := c.keepAlive(stream, ids); err != nil {
				return err
			}
		}
	}
}

// keepAlive answers in the order of the requests, once all are durable. Each answer has its
// renewal's own revision, since by a later one the lease may have been revoked.
func (c *call) keepAlive(stream pb.Lease_LeaseKeepAliveServer, ids []int64) error {
	outcomes, p := c.renew(ids)
	for i := 0; i < len(ids) && p == nil; i++ {
		o := &outcomes[i]
		answer := &pb.LeaseKeepAliveResponse{Header: c.header(o.Revision), ID: ids[i], TTL: seconds(o.Answer.TTL)}
		p = o.Problem
		if p != nil && (p.Code == service.NotFound || ids[i] == 0) { // A TTL of zero says so.
			p = c.service.Sync()
			answer.Header = c.presentHeader()
		}
		if p == nil {
			if err := stream.Send(answer); err != nil {
				return err
			}
		}
	}
	return c.explain(p)
}

func (c *call) renew(ids []int64) ([]service.Outcome, *service.Problem) {
	run, p := c.service.StartRenewals(c.caller, len(ids), func(i int) kv.LeaseID { return kv.LeaseID(ids[i]) })
	if p != nil {
		return nil, p
	}
	defer run.Close()
	c.config.Trail.Count(c.caller, len(ids))
	outcomes := make([]service.Outcome, len(ids))
	for range ids {
		i, o := run.Next(context.Background())
		outcomes[i] = *o
	}
	return outcomes, nil
}

// A nameList is a sink that keeps only names.
type nameList struct {
	names [][]byte
	bytes int
}

// nameBytes is what a name takes in the list and in its answer, beside its text.
const nameBytes = 160

func (*nameList) Begin(kv.Revision) {}

func (l *nameList) Add(item service.Item) int {
	l.names, l.bytes = append(l.names, []byte(item.Name)), l.bytes+nameBytes+len(item.Name)
	return l.bytes
}

func (leaseService) LeaseTimeToLive(ctx context.Context, r *pb.LeaseTimeToLiveRequest) (*pb.LeaseTimeToLiveResponse, error) {
	c, keys := callOf(ctx), new(nameList)
	response := &pb.LeaseTimeToLiveResponse{Header: c.presentHeader(), ID: r.ID, TTL: -1}
	if r.ID == 0 {
		return response, nil
	}
	read := service.Read{Lease: kv.LeaseID(r.ID)}
	if r.Keys {
		read.Into = keys
	}
	o := c.service.Perform(ctx, c.caller, &service.Operation{Read: read})
	response.Header = c.header(o.Revision)
	switch {
	case o.Problem == nil:
		response.TTL, response.GrantedTTL, response.Keys = seconds(o.Left), seconds(o.Record.TTL), keys.names
	case o.Problem.Code != service.NotFound:
		return nil, c.explain(o.Problem)
	}
	return response, nil
}

func (leaseService) LeaseLeases(ctx context.Context, _ *pb.LeaseLeasesRequest) (*pb.LeaseLeasesResponse, error) {
	c, leases := callOf(ctx), new(nameList)
	o := c.service.Perform(ctx, c.caller, &service.Operation{Read: service.Read{Page: &service.Page{Leases: true, Limit: math.MaxInt, MaxBytes: math.MaxInt}, Into: leases}})
	if o.Problem != nil {
		return nil, c.explain(o.Problem)
	}
	response := &pb.LeaseLeasesResponse{Header: c.header(o.Revision)}
	for _, name := range leases.names {
		response.Leases = append(response.Leases, &pb.LeaseStatus{ID: int64(kv.Leases.Key(string(name)).Lease())})
	}
	return response, nil
}
