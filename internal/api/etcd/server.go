// Package etcd speaks etcd's v3 API, over gRPC and as JSON, on top of package service.
//
// It only translates. Keys, leases and history are the node's own, and every request is
// validated, authorized and charged by the service, as one that came over HTTP is.
package etcd

import (
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
)

const (
	// maxRequestBytes leaves room for the largest transaction's framing.
	maxRequestBytes = command.MaxTxnBytes + 512<<10
	// The windows are fixed, since gRPC would otherwise raise them to 16 MiB.
	streamWindow, connectionWindow = door.GRPCWindowBytes, 1 << 20
	// workers are goroutines that keep their grown stacks from call to call. Calls beyond
	// them get their own.
	workers = 128
	// minPingInterval allows for the jitter of a client that pings every 5 s.
	minPingInterval = 2 * time.Second
	// A silent client is pinged after idleTime, and dropped if it does not answer in as long again.
	idleTime = time.Minute
)

// Config is what a Server needs of its node.
type Config struct {
	Service *service.Service
	Limits  *budget.Budget
	Tokens  *auth.Keyring
	Trail   *audit.Trail
	Metrics prometheus.Registerer
	// Count notes a refusal where those of the other API are counted.
	Count func(*service.Problem)
	// NoteBackup does the same for a backup that has been sent in full.
	NoteBackup func()

	ID         cluster.NodeID
	NeverVotes bool
	QuotaBytes int64
	// Secure says that the cluster's listeners speak TLS.
	Secure bool
	// HeaderTimeout is how long a client may take to begin HTTP/2, and TransferTimeout how long
	// it may leave a large answer unread.
	HeaderTimeout, TransferTimeout time.Duration
	// Screen refuses an HTTP request whoever sends it, as one from another site's page.
	Screen func(*http.Request) *service.Problem
	// ReadBody reads that of an HTTP request, and borrows its memory as it arrives.
	ReadBody func(r *http.Request, maxBytes int, memory *budget.Loan) ([]byte, *service.Problem)
}

// A Server is the front end of one node. It is safe for concurrent use.
type Server struct {
	config Config
	grpc   *grpc.Server
	feeds  map[style]*watch.Feed
	metrics
}

// New returns a server that has no listener yet.
func New(config Config) *Server {
	s := &Server{
		config: config, feeds: newFeeds(config.Service),
		metrics: newMetrics(config.Metrics),
	}
	s.grpc = grpc.NewServer(
		grpc.Creds(doorCredentials{}), grpc.ForceServerCodecV2(codec{}),
		grpc.UnaryInterceptor(s.serveCall), grpc.StreamInterceptor(s.serveStream),
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(budget.SmallBytes),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(door.GRPCBufferBytes), grpc.NumStreamWorkers(workers), grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(config.HeaderTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: idleTime, Timeout: idleTime}),
	)
	register(s.grpc)
	return s
}

// register needs no Server, since each handler finds its call in its context.
func register(r grpc.ServiceRegistrar) {
	r.RegisterService(&kvMethods, kvService{})
	pb.RegisterWatchServer(r, watchService{})
	pb.RegisterLeaseServer(r, leaseService{})
	pb.RegisterClusterServer(r, clusterService{})
	pb.RegisterMaintenanceServer(r, maintenanceService{})
	pb.RegisterAuthServer(r, authService{})
	v3lockpb.RegisterLockServer(r, lockService{})
	v3electionpb.RegisterElectionServer(r, electionService{})
	grpc_health_v1.RegisterHealthServer(r, healthService{})
}

// Serve serves gRPC on the listener that a door has for it, until the server stops.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Drain sends the gRPC clients to other nodes, and returns once their calls have ended.
func (s *Server) Drain() { s.grpc.GracefulStop() }

// Close ends all gRPC connections at once.
func (s *Server) Close() { s.grpc.Stop() }

// term stands for Raft's. Clients distrust a node whose term is below another's, as an
// epoch may be on a node that is up to date, so it never changes.
const term = 1

// shown gives a store without updates the revision 1, as etcd does. Kubernetes takes zero for an
// error, and no update has a revision this low.
func shown(r kv.Revision) int64 { return max(int64(r), 1) }

func (s *Server) header(r kv.Revision) *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: uint64(s.config.Service.Cluster()), MemberId: uint64(s.config.ID), Revision: shown(r), RaftTerm: term}
}

func (s *Server) presentHeader() *pb.ResponseHeader { return s.header(s.config.Service.Revision()) }
