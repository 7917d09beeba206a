package etcd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/api/v3/version"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// Clients choose their features by etcd's version, so a node gives that of the API which it speaks.
var clusterVersion = version.Cluster(version.Version) + ".0"

type clusterService struct{ pb.UnimplementedClusterServer }

// MemberList has the voters, and the followers as learners. A voter keeps its last URL while it is
// out of reach, since clients take the list for their endpoints.
func (clusterService) MemberList(ctx context.Context, r *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	c := callOf(ctx)
	if r.Linearizable {
		if p := c.service.Sync(); p != nil {
			return nil, c.explain(p)
		}
	}
	known, _ := c.service.Status(c.caller)
	if len(known.View.Roster.IDs()) == 0 {
		return nil, c.explain(service.NotApplied.Because("this node does not know the members: %s; ask another", known.Reason))
	}
	members, scheme := make(map[cluster.NodeID]*pb.Member), map[bool]string{false: "http://", true: "https://"}[c.config.Secure]
	add := func(id cluster.NodeID, learner bool) {
		members[id] = cmp.Or(members[id], &pb.Member{ID: uint64(id), Name: fmt.Sprint("node", id), IsLearner: learner})
	}
	for _, id := range known.View.Roster.IDs() {
		add(id, false)
		if last := known.LastEtcdAddrs[id]; last != "" {
			members[id].ClientURLs = []string{scheme + last}
		}
	}
	for _, peer := range known.Addresses {
		if peer.NeverVotes {
			add(peer.ID, true)
		}
		if m := members[peer.ID]; m != nil && peer.EtcdAddr != "" {
			m.ClientURLs = []string{scheme + peer.EtcdAddr}
		}
	}
	response := &pb.MemberListResponse{Header: c.presentHeader()}
	for _, id := range slices.Sorted(maps.Keys(members)) {
		response.Members = append(response.Members, members[id])
	}
	return response, nil
}

type maintenanceService struct {
	pb.UnimplementedMaintenanceServer
}

// Status calls the coordinator the leader, the epoch the term and the revision the index.
func (maintenanceService) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	c := callOf(ctx)
	if p := c.service.Confirm(c.caller); p != nil {
		return nil, c.explain(p)
	}
	known, _ := c.service.Status(c.caller)
	index := uint64(shown(known.Usage.Revision))
	response := &pb.StatusResponse{
		Header: c.header(known.Usage.Revision), Version: version.Version, StorageVersion: clusterVersion, DowngradeInfo: new(pb.DowngradeInfo),
		DbSize: known.StoreBytes, DbSizeInUse: min(known.Usage.Bytes, known.StoreBytes), DbSizeQuota: c.config.QuotaBytes,
		Leader: uint64(known.View.Coordinator), RaftTerm: uint64(known.View.Epoch), RaftIndex: index, RaftAppliedIndex: index, IsLearner: c.config.NeverVotes,
	}
	if c.service.CutOff() || c.service.Closing() {
		response.Leader, response.Errors = 0, []string{rpctypes.ErrNoLeader.Error(), known.Reason}
	}
	return response, nil
}

// Alarm has none to list or to end. A full store refuses only the writes that would grow it.
func (maintenanceService) Alarm(ctx context.Context, r *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	if r.Action == pb.AlarmRequest_ACTIVATE {
		return nil, detailed(codes.Unimplemented, "alarms are not offered; `latchkey status` tells of problems")
	}
	c := callOf(ctx)
	return &pb.AlarmResponse{Header: c.presentHeader()}, c.explain(c.service.Confirm(c.caller))
}

// Defragment rebuilds the file of this node alone, as etcd's does.
func (maintenanceService) Defragment(ctx context.Context, _ *pb.DefragmentRequest) (*pb.DefragmentResponse, error) {
	c := callOf(ctx)
	admin, p := c.service.Admin(c.caller, "defragment")
	if p == nil {
		p = admin.Defragment(ctx)
	}
	if p != nil {
		return nil, c.explain(p)
	}
	return &pb.DefragmentResponse{Header: c.presentHeader()}, nil
}

// healthService is a probe of liveness, as etcd's is: it does not ask for a majority.
type healthService struct {
	grpc_health_v1.UnimplementedHealthServer
}

func (c *call) health(r *grpc_health_v1.HealthCheckRequest) grpc_health_v1.HealthCheckResponse_ServingStatus {
	switch {
	case r.Service != "":
		return grpc_health_v1.HealthCheckResponse_SERVICE_UNKNOWN
	case !c.service.Closing():
		return grpc_health_v1.HealthCheckResponse_SERVING
	default:
		return grpc_health_v1.HealthCheckResponse_NOT_SERVING
	}
}

func (healthService) Check(ctx context.Context, r *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	if r.Service != "" {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return &grpc_health_v1.HealthCheckResponse{Status: callOf(ctx).health(r)}, nil
}

func (healthService) Watch(r *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	c := callOf(stream.Context())
	ctx, end := c.service.Lasting(stream.Context(), c.caller, false)
	defer end()
	if err := stream.Send(&grpc_health_v1.HealthCheckResponse{Status: c.health(r)}); err != nil {
		return err
	}
	<-ctx.Done()
	return c.explainEnd(ctx, stream.Context())
}
