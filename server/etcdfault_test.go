package server_test

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/latchkey-kv/latchkey/internal/base/codec/allocs"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

func startForEtcd(t *testing.T) (*server.Server, api) {
	t.Helper()
	config := localConfig(t)
	config.Etcd.Listen = "127.0.0.1:0"
	s, err := server.Start(config, nil)
	return s, adopt(t, s, err)
}

func TestANodeThatHasYetToJoinGivesEtcdClientsNothingStale(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	config.Etcd.Listen, config.Cluster.Size, config.Cluster.Join = "127.0.0.1:0", 3, []string{testcluster.FreeAddr(t)}
	s, err := server.Start(config, nil)
	must(t, err)
	defer s.Close()
	c := dialEtcd(t, s.EtcdAddr())
	c.gateway.do("GET /readyz").is(503)
	c.gateway.do("GET /health").is(503)
	c.gateway.do("POST /v3/cluster/member/list", "{}").is(503, "ask another")

	stale := opGet("k", "")
	stale.GetRequestRange().Serializable = true
	must(t, errorOf(c.txn(stale)))
	nested := &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{Compare: []*pb.Compare{{Key: []byte("k")}}}}}
	equal(t, "a nested comparison", status.Code(errorOf(c.txn(nested))), codes.Unavailable)
}

func TestAGRPCClientThatStallsInItsGreetingDelaysNoShutdown(t *testing.T) {
	t.Parallel()
	s, _ := startForEtcd(t)
	conn, err := net.Dial("tcp", s.EtcdAddr())
	must(t, err)
	defer conn.Close()
	must(t, errorOf(io.WriteString(conn, http2.ClientPreface)))
	must(t, errorOf(http2.NewFramer(nil, conn).ReadFrame()))
	go s.Close()
	select {
	case <-s.Done():
	case <-time.After(8 * time.Second): // Less than a greeting may take.
		t.Error("the node waits for the client")
	}
}

func TestATransactionOfTooManyEntriesIsRefusedBeforeItIsDecoded(t *testing.T) {
	s, _ := startForEtcd(t) // No test runs beside this one, which counts all allocations.
	c := dialEtcd(t, s.EtcdAddr())
	const entries = 1 << 20
	encoded, err := proto.Marshal(&pb.TxnRequest{Failure: []*pb.RequestOp{{Request: &pb.RequestOp_RequestTxn{
		RequestTxn: &pb.TxnRequest{Compare: slices.Repeat([]*pb.Compare{{}}, entries)},
	}}}})
	must(t, err)
	request, body := new(emptypb.Empty), `{"compare":[{}`+strings.Repeat(",{}", entries)+"]}"
	request.ProtoReflect().SetUnknown(encoded)
	for name, send := range map[string]func(){
		"gRPC": func() {
			failsAs(t, "the call", c.conn.Invoke(c.ctx, pb.KV_Txn_FullMethodName, request, new(pb.TxnResponse)), rpctypes.ErrGRPCTooManyOps)
		},
		"JSON": func() { c.gateway.do("POST /v3/kv/txn", body).is(400, "too many operations") },
	} {
		if took := allocs.Bytes(send); took > 40*entries {
			t.Errorf("as %s it took %d MiB", name, took>>20)
		}
	}
}

func TestALongTransactionEndsWithItsClientOrItsNode(t *testing.T) {
	t.Parallel()
	s, a := startForEtcd(t)
	c := dialEtcd(t, s.EtcdAddr())
	for batch := range 100 {
		var puts []*pb.RequestOp
		for i := range 1000 {
			puts = append(puts, opPut(string([]rune{'k', rune(batch), rune(i)}), ""))
		}
		must(t, errorOf(c.txn(puts...)))
	}
	count := opGet("k", "l")
	count.GetRequestRange().MaxModRevision = 1
	nested := &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{Success: slices.Repeat([]*pb.RequestOp{count}, 1000)}}}
	long, ended := &pb.TxnRequest{Success: slices.Repeat([]*pb.RequestOp{nested}, 4)}, make(chan error, 2)
	begin := func(ctx context.Context) {
		go func() { ended <- errorOf(c.Txn(ctx, long)) }()
		eventually(t, "the transaction has begun", func() bool { return a.inUse("requests") == 1 })
	}
	ctx, leave := context.WithCancel(c.ctx)
	begin(ctx)
	leave()
	eventually(t, "the transaction has ended", func() bool { return a.inUse("requests") == 0 })
	equal(t, "its end", status.Code(<-ended), codes.Canceled)
	begin(c.ctx)
	must(t, s.Close())
	failsAs(t, "the second", <-ended, rpctypes.ErrGRPCStopped)
}

func TestAnObserverHoldsNoMemoryWhileItWaits(t *testing.T) {
	c, a := etcdNode(t)
	c.put("election/1", strings.Repeat("v", 1<<20))
	stream, err := v3electionpb.NewElectionClient(c.conn).Observe(t.Context(), &v3electionpb.LeaderRequest{Name: []byte("election")})
	must(t, err)
	must(t, errorOf(stream.Recv()))
	eventually(t, "it waits", func() bool { return a.inUse("watchers") == 1 })
	equal(t, "the answers' memory", a.inUse("answer_bytes"), 0)
}

func TestAKeepAliveHasTheRevisionOfItsRenewal(t *testing.T) {
	c, _ := etcdNode(t)
	c.grant(1, 60)
	before := c.put("k", "")
	stream, err := c.LeaseKeepAlive(c.ctx)
	must(t, err)
	must(t, stream.Send(&pb.LeaseKeepAliveRequest{ID: 1}))
	answer, err := stream.Recv()
	must(t, err)
	after := c.put("k", "")
	equal(t, "the revision lies between the puts'", before < answer.Header.Revision && answer.Header.Revision < after, true)
}
