package server_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

func etcdNodes(t *testing.T, size int) (nodes *testcluster.Cluster, addrs []string) {
	t.Helper()
	t.Parallel()
	return testcluster.Start(t, size, func(c *server.Config) {
		c.Etcd.Listen = testcluster.FreeAddr(t)
		addrs = append(addrs, c.Etcd.Listen)
	}), addrs
}

func TestANodeThatIsAloneSendsEtcdClientsOnAndStaysAlive(t *testing.T) {
	nodes, addrs := etcdNodes(t, 3)
	for i := range addrs {
		nodes.Stop(i)
	}
	nodes.Restart(0)
	c := dialEtcd(t, addrs[0])
	c.gateway.do("POST /v3/cluster/member/list", "{}").is(200, addrs...)
	c.gateway.do("POST /v3/cluster/member/list", `{"linearizable":true}`).is(503)

	for _, path := range []string{"/health?serializable=true", "/livez", "/livez/serializable_read", "/readyz/data_corruption", "/readyz?exclude=linearizable_read"} {
		c.gateway.do("GET " + path).is(200)
	}
	c.gateway.do("GET /livez?verbose").holds("[+]serializable_read ok\nok\n")
	c.gateway.do("GET /readyz").is(503, "[-]linearizable_read failed", "[+]non_learner ok")
	c.gateway.do("GET /readyz/linearizable_read").is(503)
	health, err := grpc_health_v1.NewHealthClient(c.conn).Check(c.ctx, new(grpc_health_v1.HealthCheckRequest))
	must(t, err)
	equal(t, "gRPC's health", health.Status, grpc_health_v1.HealthCheckResponse_SERVING)
}

func TestARemovedNodeEndsItsEtcdWatches(t *testing.T) {
	nodes, addrs := etcdNodes(t, 3)
	stream := dialEtcd(t, addrs[0]).watch()
	stream.create(&pb.WatchCreateRequest{Key: []byte("k")})
	connect(t, nodes.URL(1)).do("DELETE /v1/members/1").is(200)
	equal(t, "the stream's end", status.Code(errorOf(stream.Recv())), codes.Unavailable)
}

// A node that wakes from a freeze sees the end of a call that its client has long repeated elsewhere.
func TestTheLateEndOfALockCallLeavesItsRepeatAlone(t *testing.T) {
	c, a := etcdNode(t)
	waiting := func(n float64) { eventually(t, "the calls wait", func() bool { return a.inUse("watchers") == n }) }
	lock := func(lease int64) (giveUp func(), ended <-chan error) {
		ctx, cancel := context.WithCancel(c.ctx)
		done := make(chan error, 1)
		go func() {
			done <- errorOf(v3lockpb.NewLockClient(c.conn).Lock(ctx, &v3lockpb.LockRequest{Name: []byte("l"), Lease: lease}))
		}()
		return cancel, done
	}
	queued := func() int64 {
		answer, err := c.Range(c.ctx, between("l/", "l0"))
		must(t, err)
		return answer.Count
	}
	c.grant(1, 60)
	c.grant(2, 60)
	c.put("l/holder", "")
	endFirst, _ := lock(1)
	waiting(1)
	_, repeat := lock(1)
	waiting(2)
	endOther, _ := lock(2)
	waiting(3)
	const ends = `latchkey_etcd_request_errors_total{code="Canceled"} `
	endFirst()
	endOther()
	eventually(t, "both have ended", func() bool { return strings.Contains(a.do("GET /metrics").body, ends+"2") })
	equal(t, "the holder and the repeat", queued(), 2)
	must(t, errorOf(c.txn(opDelete("l/holder", ""))))
	must(t, <-repeat)
	equal(t, "the new holder", queued(), 1)
}

func TestEtcdsPortServesGRPCAndHTTPOverOneHTTP2Connection(t *testing.T) {
	t.Parallel()
	config, dir := localConfig(t), t.TempDir()
	files := &config.HTTP.TLS
	files.CertFile, files.KeyFile, config.Etcd.Listen = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), "127.0.0.1:0"
	roots := issue(t, files.CertFile, files.KeyFile).Transport.(*http.Transport).TLSClientConfig.RootCAs
	s, err := server.Start(config, nil)
	adopt(t, s, err)
	// A proxy offers both protocols, and speaks gRPC if it gets HTTP/2.
	proxy := dialEtcd(t, s.EtcdAddr(), grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, NextProtos: []string{"h2", "http/1.1"}})))
	stream := proxy.watch()
	stream.create(&pb.WatchCreateRequest{Key: []byte("k")})
	proxy.put("k", strings.Repeat("v", 1<<20))
	equal(t, "the event's size", len(stream.next().Events[0].Kv.Value), 1<<20)
	for range 20 {
		failsAs(t, "an error", proxy.tryPut("k", "", 7), rpctypes.ErrGRPCLeaseNotFound)
	}

	call, err := proto.Marshal(between("k", ""))
	must(t, err)
	call = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(call))), call...)
	var onlyHTTP2 http.Protocols
	onlyHTTP2.SetHTTP2(true)
	for _, transport := range []http.RoundTripper{
		&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true},
		&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: &onlyHTTP2},
	} {
		a := proxy.gateway
		a.url, a.client = "https://"+s.EtcdAddr(), &http.Client{Transport: transport}
		a.do("GET /health").is(200, `"health":"true"`)
		a.do("POST /v3/kv/range", `{"key":"aw=="}`).is(200, `"count":"1"`)
		answer, err := a.with("Content-Type", "application/grpc").open(proxy.ctx, "POST "+pb.KV_Range_FullMethodName, bytes.NewReader(call))
		must(t, err)
		must(t, errorOf(io.Copy(io.Discard, answer.Body)))
		equal(t, "the call's protocol and status", answer.Proto+" "+answer.Trailer.Get("Grpc-Status"), "HTTP/2.0 0")
		answer.Body.Close()
		a.client.CloseIdleConnections()
	}
}

func TestRefusalsOnEtcdsPortAreCounted(t *testing.T) {
	c, a := etcdNode(t, func(c *server.Config) { c.Storage.Quota = 1 << 20 })
	failsAs(t, "a put", c.tryPut("k", strings.Repeat("v", 5<<18), 0), rpctypes.ErrGRPCNoSpace)
	equal(t, "the count", a.metric(`latchkey_request_errors_total{code="no_space"}`), 1)
}
