package server_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

// The module in conformance holds the answers against etcd's own. These tests are for what only
// Latchkey has: its tokens, its limits and its failures.

// An etcdClient calls one node's listener for etcd's API.
type etcdClient struct {
	t    *testing.T
	ctx  context.Context
	conn *grpc.ClientConn
	pb.KVClient
	pb.LeaseClient
	// gateway calls the same port over HTTP.
	gateway api
}

func dialEtcd(t *testing.T, addr string, options ...grpc.DialOption) etcdClient {
	t.Helper()
	usual := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1 << 30))}
	conn, err := grpc.NewClient(addr, append(usual, options...)...)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(func() {
		cancel()
		conn.Close()
	})
	gateway := connect(t, "http://"+addr)
	gateway.foreign = true
	return etcdClient{t, ctx, conn, pb.NewKVClient(conn), pb.NewLeaseClient(conn), gateway}
}

func etcdNode(t *testing.T, change ...func(*server.Config)) (etcdClient, api) {
	t.Helper()
	addr := testcluster.FreeAddr(t)
	a := oneNode(t, append(change, func(c *server.Config) { c.Etcd.Listen = addr })...)
	return dialEtcd(t, addr), a
}

func (c etcdClient) with(key, value string) etcdClient {
	c.ctx = metadata.AppendToOutgoingContext(c.ctx, key, value)
	return c
}

func (c etcdClient) tryPut(key, value string, lease int64) error {
	_, err := c.Put(c.ctx, &pb.PutRequest{Key: []byte(key), Value: []byte(value), Lease: lease})
	return err
}

func (c etcdClient) put(key, value string) int64 {
	c.t.Helper()
	answer, err := c.Put(c.ctx, &pb.PutRequest{Key: []byte(key), Value: []byte(value)})
	must(c.t, err)
	return answer.Header.Revision
}

func (c etcdClient) grant(id, ttl int64) {
	c.t.Helper()
	_, err := c.LeaseGrant(c.ctx, &pb.LeaseGrantRequest{ID: id, TTL: ttl})
	must(c.t, err)
}

func between(from, to string) *pb.RangeRequest {
	return &pb.RangeRequest{Key: []byte(from), RangeEnd: []byte(to)}
}

func opGet(from, to string) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: between(from, to)}}
}

func opPut(key, value string) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: []byte(value)}}}
}

func opDelete(from, to string) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte(from), RangeEnd: []byte(to)}}}
}

func opElse(op *pb.RequestOp) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: &pb.TxnRequest{Failure: []*pb.RequestOp{op}}}}
}

func (c etcdClient) txn(ops ...*pb.RequestOp) (*pb.TxnResponse, error) {
	return c.Txn(c.ctx, &pb.TxnRequest{Success: ops})
}

func errorOf[T any](_ T, err error) error { return err }

func failsAs(t *testing.T, what string, got, want error) {
	t.Helper()
	equal(t, what, fmt.Sprint(got), fmt.Sprint(want))
}

func TestBothAPIsHaveTheSameKeys(t *testing.T) {
	c, a := etcdNode(t)
	a.do("GET /v1/kv/greeting?revision=" + fmt.Sprint(c.put("greeting", "hello"))).holds("hello")
	a.do("PUT /v1/kv/greeting", "hi").is(200)
	c.gateway.do("POST /v3/kv/range", `{"key":"Z3JlZXRpbmc="}`).is(200, `"aGk="`, `"version":`)

	c.grant(7, 1)
	must(t, c.tryPut("leased", "", 7))
	eventually(t, "the lease takes its key along", func() bool { return a.do("GET /v1/kv/leased").status == 404 })
}

func TestARangeInATransactionSeesItsChangesSoFar(t *testing.T) {
	c, _ := etcdNode(t)
	c.put("a", "1")
	c.put("b", "1")
	answer, err := c.txn(opGet("a", "z"), opPut("b", "2"), opGet("a", "z"), opDelete("b", "\x00"), opGet("a", "z"), opPut("c", "3"), opGet("a", "z"))
	must(t, err)
	var seen []string
	for _, r := range answer.Responses {
		for _, item := range r.GetResponseRange().GetKvs() {
			seen = append(seen, fmt.Sprintf("%s%s/%d", item.Key, item.Value, item.Version))
		}
		seen = append(seen, "|")
	}
	equal(t, "the ranges", strings.Join(seen, ""), "a1/1b1/1||a1/1b2/2||a1/1||a1/1c3/1|")
}

func TestALongRangeComesWholeOrInChunks(t *testing.T) {
	c, a := etcdNode(t)
	const keys = 3000
	for first := 0; first < keys; first += 1000 {
		var puts []*pb.RequestOp
		for i := range 1000 {
			puts = append(puts, opPut(fmt.Sprint("k/", 1000+first+i), strings.Repeat("v", 2000)))
		}
		must(t, errorOf(c.txn(puts...)))
	}
	whole, err := c.txn(opPut("other", ""), opGet("k/", "k0"))
	must(t, err)
	equal(t, "keys in a transaction", len(whole.Responses[1].GetResponseRange().Kvs), keys)

	limited := between("k/", "k0")
	limited.Limit = keys - 10
	stream, err := c.RangeStream(c.ctx, limited)
	must(t, err)
	last, streamed, chunks := new(pb.RangeResponse), 0, 0
	for ; last.Header == nil; chunks++ {
		chunk, err := stream.Recv()
		must(t, err)
		last, streamed = chunk.RangeResponse, streamed+len(chunk.RangeResponse.Kvs)
		a.do("DELETE /v1/kv?prefix=k/").is(200)
	}
	equal(t, "the stream", fmt.Sprint(streamed, last.Count, last.More, chunks > 4), fmt.Sprint(keys-10, keys, true, true))
	eventually(t, "the memory is given back", func() bool { return a.inUse("answer_bytes") == 0 })
}

func withGrants(c *server.Config) {
	c.Auth.Credentials = []server.Credential{
		{Name: "root", Token: rootToken, Grants: []server.Grant{{}}},
		{Name: "app", Token: appToken, Grants: []server.Grant{{Prefix: "app/"}, {Prefix: "shared/", ReadOnly: true}}},
	}
}

func TestEtcdClientsSignInWithATokensNameAndTheToken(t *testing.T) {
	c, a := etcdNode(t, withGrants)
	signIn := func(name, password string) (*pb.AuthenticateResponse, error) {
		return pb.NewAuthClient(c.conn).Authenticate(c.ctx, &pb.AuthenticateRequest{Name: name, Password: password})
	}
	failsAs(t, "another's name", errorOf(signIn("root", appToken)), rpctypes.ErrGRPCAuthFailed)
	failsAs(t, "no password", errorOf(signIn("app", "")), rpctypes.ErrGRPCAuthFailed)
	failsAs(t, "no token", c.tryPut("app/a", "", 0), rpctypes.ErrGRPCUserEmpty)
	failsAs(t, "an unknown token", c.with("token", webToken).tryPut("app/a", "", 0), rpctypes.ErrGRPCInvalidAuthToken)
	failsAs(t, "the status", errorOf(pb.NewMaintenanceClient(c.conn).Status(c.ctx, new(pb.StatusRequest))), rpctypes.ErrGRPCUserEmpty)
	session, err := signIn("app", appToken)
	must(t, err)
	c.with("token", session.Token).put("app/a", "")
	a.as(rootToken).do("GET /v1/history?key=app/a").is(200, `"by":"app"`)

	c.gateway.do("POST /v3/kv/range", `{"key":"YXBwL2E="}`).is(400, `"error":"etcdserver: user name is empty"`)
	c.gateway.with("Authorization", session.Token).do("POST /v3/kv/range", `{"key":"YXBwL2E="}`).is(200, `"count":`)
	c.gateway.do("POST /v3/watch", `{"create_request":{"key":"YQ=="}}`).is(400, `"grpc_code":3`)
}

func TestGrantsBoundEveryCallOfEtcd(t *testing.T) {
	anybody, _ := etcdNode(t, withGrants)
	root, c := anybody.with("token", rootToken), anybody.with("token", appToken)
	const theirs, own = 1, 2
	root.grant(theirs, 60)
	c.grant(own, 60)
	must(t, root.tryPut("shared/secret", "", theirs))
	must(t, root.tryPut("web/secret", "", theirs))
	must(t, c.tryPut("app/a", "", own))
	must(t, errorOf(c.txn(opGet("shared/", "shared0"), opDelete("app/b", "app0"))))

	renew := func(id int64) error {
		stream, err := c.LeaseKeepAlive(c.ctx)
		must(t, err)
		must(t, stream.Send(&pb.LeaseKeepAliveRequest{ID: id}))
		return errorOf(stream.Recv())
	}
	must(t, renew(own))
	for what, err := range map[string]error{
		"a range that reaches out":  errorOf(c.Range(c.ctx, between("app/", "app1"))),
		"a range without an end":    errorOf(c.Range(c.ctx, between("app/", "\x00"))),
		"a put of a read-only key":  c.tryPut("shared/a", "", 0),
		"a delete of them":          errorOf(c.txn(opDelete("shared/", "shared0"))),
		"a range in a write":        errorOf(c.txn(opPut("app/b", ""), opGet("a", "z"))),
		"a put in an idle branch":   errorOf(c.txn(opElse(opPut("web/a", "")))),
		"a range in an idle branch": errorOf(c.txn(opElse(opGet("web/a", "")))),
		"a comparison":              errorOf(c.Txn(c.ctx, &pb.TxnRequest{Compare: []*pb.Compare{{Key: []byte("web/secret")}}})),
		"a compaction":              errorOf(c.Compact(c.ctx, &pb.CompactionRequest{Revision: 1})),
		"a key on another's lease":  c.tryPut("app/b", "", theirs),
		"its renewal":               renew(theirs),
		"its end":                   errorOf(c.LeaseRevoke(c.ctx, &pb.LeaseRevokeRequest{ID: theirs})),
		"its keys":                  errorOf(c.LeaseTimeToLive(c.ctx, &pb.LeaseTimeToLiveRequest{ID: theirs, Keys: true})),
	} {
		failsAs(t, what, err, rpctypes.ErrGRPCPermissionDenied)
	}
	leases, err := c.LeaseLeases(c.ctx, new(pb.LeaseLeasesRequest))
	must(t, err)
	equal(t, "leases in reach", len(leases.Leases), 1)
	equal(t, "a watch that reaches out", c.watch().create(&pb.WatchCreateRequest{Key: []byte("app/"), RangeEnd: []byte("b")}).CancelReason, rpctypes.ErrGRPCPermissionDenied.Error())
	all, err := root.Range(root.ctx, between("app/", "\x00"))
	must(t, err)
	equal(t, "keys", all.Count, 3)
}

func TestACertificateAloneAdmitsAnEtcdClient(t *testing.T) {
	t.Parallel()
	config, dir := localConfig(t), t.TempDir()
	files := &config.HTTP.TLS
	files.CertFile, files.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	plain := issue(t, files.CertFile, files.KeyFile)
	certFile, keyFile := selfSigned(t, "app")
	files.ClientCAFile, config.Etcd.Listen = certFile, "127.0.0.1:0"
	withGrants(&config)
	s, err := server.Start(config, nil)
	adopt(t, s, err)
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	must(t, err)
	trust := plain.Transport.(*http.Transport).TLSClientConfig
	proof := &tls.Config{RootCAs: trust.RootCAs, Certificates: []tls.Certificate{pair}}

	stranger := dialEtcd(t, s.EtcdAddr(), grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: trust.RootCAs})))
	failsAs(t, "no certificate", stranger.tryPut("app/a", "", 0), rpctypes.ErrGRPCUserEmpty)
	c := dialEtcd(t, s.EtcdAddr(), grpc.WithTransportCredentials(credentials.NewTLS(proof)))
	c.put("app/a", "")
	failsAs(t, "beyond its grant", c.tryPut("web/a", "", 0), rpctypes.ErrGRPCPermissionDenied)

	gateway := c.gateway
	gateway.url, gateway.client = "https://"+s.EtcdAddr(), plain
	gateway.do("POST /v3/kv/range", `{"key":"YXBwL2E="}`).is(400, "user name is empty")
	gateway.do("POST /v3/cluster/member/list", "{}").is(200, `"https://`+s.EtcdAddr())
	gateway.client = &http.Client{Transport: &http.Transport{TLSClientConfig: proof, ForceAttemptHTTP2: true, DisableKeepAlives: true}}
	gateway.do("POST /v3/kv/range", `{"key":"YXBwL2E="}`).is(200, `"count":`)
	gateway.do("POST /v3/kv/range", `{"key":"d2ViL2E="}`).is(403, "permission denied")
}

func TestTheGatewayKeepsOtherSitesAndBadBodiesOut(t *testing.T) {
	c, _ := etcdNode(t)
	put := func(a api, body string) answer { return a.do("POST /v3/kv/put", body) }
	put(c.gateway.with("Origin", "http://evil.example"), `{"key":"YQ=="}`).is(403, "another site")
	put(c.gateway.with("Host", "evil.example"), `{"key":"YQ=="}`).is(403, "http.hosts")
	put(c.gateway, `{"key":"not base64"}`).is(400, `"code":3`)
	put(c.gateway, `{"key":"YQ==","value":"`+strings.Repeat("A", 3<<20)+`"}`).is(400, "request is too large")
	c.gateway.do("POST /v3/lease/keepalive", `{"ID":1} {"ID":"one"}`).is(400, `"code":3`)
	c.gateway.do("POST /v3/watch", `{"create_request":{"key":"not base64"}}`).is(400, `"code":3`)
	equal(t, "the count of keys", c.gateway.do("POST /v3beta/kv/range", `{"key":"YQ==","count_only":true}`).is(200, `"revision"`).field("count"), "")
}

func TestWhatToolsAskFirst(t *testing.T) {
	c, _ := etcdNode(t)
	c.gateway.do("GET /version").is(200, `"etcdserver":"3.`)
	c.gateway.do("GET /health").is(200, `"health":"true"`)
	health, err := grpc_health_v1.NewHealthClient(c.conn).Check(c.ctx, new(grpc_health_v1.HealthCheckRequest))
	must(t, err)
	equal(t, "the health", health.Status, grpc_health_v1.HealthCheckResponse_SERVING)
	c.gateway.do("POST /v3/maintenance/status", "{}").is(200, `"leader":`)
	for route, advice := range map[string]string{"cluster/member/add": "latchkey member add", "maintenance/hash": "latchkey verify"} {
		c.gateway.do("POST /v3/"+route, "{}").is(501, advice)
	}
}

func TestAnUnreadAnswerOfEtcdStaysCharged(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	config.Etcd.Listen = "127.0.0.1:0"
	s, err := server.StartLimited(config, map[string]int64{"answer_bytes": 3 << 19})
	a, c := adopt(t, s, err), dialEtcd(t, s.EtcdAddr())
	c.put("large", strings.Repeat("v", 1<<20))
	stalled := dialEtcd(t, s.EtcdAddr(), grpc.WithStaticStreamWindowSize(64<<10))
	stream, err := stalled.conn.NewStream(stalled.ctx, &grpc.StreamDesc{ServerStreams: true}, pb.KV_Range_FullMethodName)
	must(t, err)
	must(t, stream.SendMsg(between("large", "")))
	must(t, errorOf(stream.Header()))

	// The node refuses with a tenth of this time to spare.
	brief, stop := context.WithTimeout(c.ctx, 6*time.Second)
	defer stop()
	equal(t, "a write that has no room for its answer", status.Code(errorOf(c.Txn(brief, &pb.TxnRequest{Success: []*pb.RequestOp{opPut("a", ""), opGet("a", "z")}}))), codes.ResourceExhausted)
	absent, err := c.Range(c.ctx, between("a", ""))
	must(t, err)
	equal(t, "the keys that it has written", absent.Count, 0)
	waiting := make(chan error)
	go func() { waiting <- errorOf(c.Range(c.ctx, between("large", ""))) }()
	eventually(t, "a second large answer waits", func() bool { return a.inUse("requests") == 1 })
	must(t, stalled.conn.Close())
	must(t, <-waiting)
	eventually(t, "the memory is given back", func() bool { return a.inUse("answer_bytes") == 0 })
	must(t, c.conn.Close())
	eventually(t, "the connections' memory is given back", func() bool { return a.inUse("connection_bytes") < 64<<10 })
}

func TestTheGatewaysLargeAnswerWaitsForNoScan(t *testing.T) {
	t.Parallel()
	config, limits := localConfig(t), budget.New(budget.Memory())
	config.Etcd.Listen = "127.0.0.1:0"
	s, err := server.StartWithin(config, limits)
	adopt(t, s, err)
	c := dialEtcd(t, s.EtcdAddr())
	c.put("a", strings.Repeat("v", 1<<20))
	for range limits.LongScans.Size {
		defer limits.LongScans.Turn("").Repay()
	}
	c.gateway.do("POST /v3/kv/range", `{"key":"YQ=="}`).is(200, `"count":"1"`)
}

func TestEtcdsPortObeysTheRulesForAddresses(t *testing.T) {
	config := localConfig(t)
	config.Etcd.Listen = "0.0.0.0:0"
	mentions(t, errorOf(server.Start(config, nil)), "etcd.listen", "beyond loopback")
	config.Etcd.Listen, config.Etcd.Advertise = "", "node1.example.com:2379"
	mentions(t, errorOf(server.Start(config, nil)), "set etcd.listen")
}

func TestAListOfRolesBorrowsItsMemory(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	config.Etcd.Listen = "127.0.0.1:0"
	s, err := server.StartLimited(config, map[string]int64{"answer_bytes": 1})
	adopt(t, s, err)
	c := dialEtcd(t, s.EtcdAddr())
	roles := pb.NewAuthClient(c.conn)
	for i := range 40 {
		must(t, errorOf(roles.RoleAdd(c.ctx, &pb.AuthRoleAddRequest{Name: fmt.Sprintf("%0256d", i)})))
	}
	equal(t, "the list's code", status.Code(errorOf(roles.RoleList(c.ctx, new(pb.AuthRoleListRequest)))), codes.ResourceExhausted)
}
