package etcd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/api/v3/version"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// Clients choose their features by etcd's version, so a node gives that of the API which it speaks.
var clusterVersion = version.Cluster(version.Version) + ".0"

type clusterService struct{ pb.UnimplementedClusterServer }

// MemberList has the voters, and the followers as learners. Only a node that is up has URLs.
func (clusterService) MemberList(ctx context.Context, _ *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	c := callOf(ctx)
	known, _ := c.service.Status(c.caller)
	members, scheme := make(map[cluster.NodeID]*pb.Member), map[bool]string{false: "http://", true: "https://"}[c.config.Secure]
	add := func(id cluster.NodeID, learner bool) {
		members[id] = cmp.Or(members[id], &pb.Member{ID: uint64(id), Name: fmt.Sprint("node", id), IsLearner: learner})
	}
	for _, id := range known.View.Roster.IDs() {
		add(id, false)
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
	known, _ := c.service.Status(c.caller)
	index := uint64(shown(known.Usage.Revision))
	response := &pb.StatusResponse{
		Header: c.header(known.Usage.Revision), Version: version.Version, StorageVersion: clusterVersion, DowngradeInfo: new(pb.DowngradeInfo),
		DbSize: known.StoreBytes, DbSizeInUse: min(known.Usage.Bytes, known.StoreBytes), DbSizeQuota: c.config.QuotaBytes,
		Leader: uint64(known.View.Coordinator), RaftTerm: uint64(known.View.Epoch), RaftIndex: index, RaftAppliedIndex: index, IsLearner: c.config.NeverVotes,
	}
	if !c.healthy() {
		response.Leader, response.Errors = 0, []string{rpctypes.ErrNoLeader.Error(), known.Reason}
	}
	return response, nil
}

// Alarm has none to list or to end. A full store refuses only the writes that would grow it.
func (maintenanceService) Alarm(ctx context.Context, r *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	if r.Action == pb.AlarmRequest_ACTIVATE {
		return nil, detailed(codes.Unimplemented, "alarms are not offered; `latchkey status` tells of problems")
	}
	return &pb.AlarmResponse{Header: callOf(ctx).presentHeader()}, nil
}

// Defragment has nothing to do, since the files reuse their space.
func (maintenanceService) Defragment(ctx context.Context, _ *pb.DefragmentRequest) (*pb.DefragmentResponse, error) {
	return &pb.DefragmentResponse{Header: callOf(ctx).presentHeader()}, nil
}

// healthy holds through an election, which requests wait out.
func (s *Server) healthy() bool { return !s.config.Service.CutOff() && !s.config.Service.Closing() }

// healthPoll is how soon a watcher of the health hears of a change.
const healthPoll = 250 * time.Millisecond

type healthService struct {
	grpc_health_v1.UnimplementedHealthServer
}

func (c *call) health(r *grpc_health_v1.HealthCheckRequest) grpc_health_v1.HealthCheckResponse_ServingStatus {
	switch {
	case r.Service != "":
		return grpc_health_v1.HealthCheckResponse_SERVICE_UNKNOWN
	case c.healthy():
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
	for told, poll := grpc_health_v1.HealthCheckResponse_UNKNOWN, time.Tick(healthPoll); ; {
		if now := c.health(r); now != told {
			told = now
			if err := stream.Send(&grpc_health_v1.HealthCheckResponse{Status: now}); err != nil {
				return err
			}
		}
		select {
		case <-poll:
		case <-ctx.Done():
			return c.explainEnd(ctx, stream.Context())
		}
	}
}
