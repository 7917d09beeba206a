package server_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

func (a api) newToken(query string) string {
	a.t.Helper()
	return decode[struct{ Token string }](a.do("POST /v1/tokens/" + query).is(200)).Token
}

func TestATokenWorksAndEndsOnEveryNodeAtOnce(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	nodes := testcluster.Start(t, 3, withTokens, func(c *server.Config) { config.Cluster, config.Auth = c.Cluster, c.Auth })
	config.Node.ID, config.Node.Role, config.Etcd.Listen = 9, "follower", testcluster.FreeAddr(t)
	s, err := server.Start(config, nil)
	all := []api{connect(t, nodes.URL(0)), connect(t, nodes.URL(1)), connect(t, nodes.URL(2)), adopt(t, s, err)}
	eventually(t, "the follower serves", func() bool { return all[3].do("GET /readyz").status == 200 })
	requests := []string{"GET /v1/kv/t/k", "PUT /v1/kv/t/k", "GET /v1/kv/t/k?consistency=lease", "GET /v1/kv?prefix=t/", "GET /v1/watch?prefix=t/", "GET /v1/quotas", "GET /v1/status", "GET /metrics"}
	for i := range 4 * len(requests) {
		root, user := all[i/3%4].as(rootToken), all[i%4]
		tenant := user.as(root.newToken("t?prefix=t/"))
		tenant.do(fmt.Sprint("PUT /v1/kv/t/", i), "v").is(201)
		tenant.do("PUT /v1/kv/u/k", "v").is(403)
		root.do("DELETE /v1/tokens/t").is(200)
		tenant.do(requests[i/4]).is(401)
	}

	root := all[0].as(rootToken)
	token := root.newToken("t?prefix=t/")
	stream := all[3].as(token).watch("prefix=t/")
	root.do("DELETE /v1/tokens/t").is(200)
	stream.expectFailure("unauthorized")

	token = root.newToken("t?prefix=t/")
	nodes.Stop(0)
	nodes.Restart(0)
	nodes.WaitReady()
	all[0].as(token).do("GET /v1/kv/t/0").is(200)

	// A node that could not hear of a revocation answers only a stale read, or a token of its config.
	nodes.Stop(1)
	nodes.Stop(2)
	all[0].as(token).do("GET /v1/status").is(503, "auth.tokens")
	all[0].as(token).do("GET /metrics").is(503)
	dialEtcd(t, config.Etcd.Listen).gateway.with("Authorization", token).do("POST /v3/maintenance/status", "{}").is(503)
	all[0].as(token).do("GET /v1/kv/t/0?consistency=stale").is(200)
	root.do("GET /v1/status").is(200)
}

func TestAFollowerHonoursAGrantAsSoonAsItIsAnswered(t *testing.T) {
	t.Parallel()
	config, addr := localConfig(t), testcluster.FreeAddr(t)
	nodes := testcluster.Start(t, 1, withTokens, func(c *server.Config) { config.Cluster, config.Auth, c.Etcd.Listen = c.Cluster, c.Auth, addr })
	config.Node.ID, config.Node.Role, config.Etcd.Listen = 9, "follower", testcluster.FreeAddr(t)
	s, err := server.Start(config, nil)
	token := connect(t, nodes.URL(0)).as(rootToken).newToken("t?prefix=t/")
	a := adopt(t, s, err).as(token)
	eventually(t, "the follower serves", func() bool { return a.do("GET /readyz").status == 200 })
	root, etcd := dialEtcd(t, addr).with(rpctypes.TokenFieldNameGRPC, rootToken), dialEtcd(t, config.Etcd.Listen).with(rpctypes.TokenFieldNameGRPC, token)
	users := pb.NewAuthClient(root.conn)
	must(t, errorOf(users.RoleAdd(root.ctx, &pb.AuthRoleAddRequest{Name: "r"})))
	must(t, errorOf(users.UserGrantRole(root.ctx, &pb.AuthUserGrantRoleRequest{User: "t", Role: "r"})))

	// Both streams are older than the grants.
	watches := etcd.watch()
	renewals, err := etcd.LeaseKeepAlive(etcd.ctx)
	must(t, err)
	etcd.grant(1, 60)
	uses := []func(key string){
		func(key string) { must(t, etcd.tryPut(key, "", 1)) },
		func(key string) { must(t, errorOf(etcd.Range(etcd.ctx, between(key, "")))) },
		func(key string) { a.do("GET /v1/kv/" + key).is(404) },
		func(key string) {
			equal(t, "a watch's end", watches.create(&pb.WatchCreateRequest{Key: []byte(key)}).CancelReason, "")
		},
	}
	for i := range 10 * len(uses) {
		key := fmt.Sprint("k", i)
		perm := &authpb.Permission{PermType: authpb.Permission_READWRITE, Key: []byte(key)}
		must(t, errorOf(users.RoleGrantPermission(root.ctx, &pb.AuthRoleGrantPermissionRequest{Name: "r", Perm: perm})))
		uses[i%len(uses)](key)
		must(t, renewals.Send(&pb.LeaseKeepAliveRequest{ID: 1}))
		must(t, errorOf(renewals.Recv()))
	}
}

func TestATenantNeitherSeesNorEndsAnothersLeaseThatHasNoKeys(t *testing.T) {
	etcd, a := etcdNode(t, withTokens)
	tenant := func(query string) etcdClient {
		return etcd.with(rpctypes.TokenFieldNameGRPC, a.as(rootToken).newToken(query))
	}
	listed := func(c etcdClient) int {
		list, err := c.LeaseLeases(c.ctx, new(pb.LeaseLeasesRequest))
		must(t, err)
		return len(list.Leases)
	}
	one, two := tenant("one?prefix=one/"), tenant("two?prefix=two/&prefix=one/")
	one.grant(1, 60)
	equal(t, "the leases that each lists", fmt.Sprint(listed(one), listed(two)), "1 0")
	failsAs(t, "a revoke", errorOf(two.LeaseRevoke(two.ctx, &pb.LeaseRevokeRequest{ID: 1})), rpctypes.ErrGRPCPermissionDenied)

	must(t, one.tryPut("one/a", "", 1))
	equal(t, "the leases in reach of its grants", listed(two), 1)
	must(t, errorOf(two.LeaseRevoke(two.ctx, &pb.LeaseRevokeRequest{ID: 1})))
	one.grant(2, 60)
	must(t, errorOf(one.LeaseRevoke(one.ctx, &pb.LeaseRevokeRequest{ID: 2})))
}

func TestMetricsNameNoOtherTenantAndNoRevokedOne(t *testing.T) {
	a := oneNode(t, withTokens)
	root := a.as(rootToken)
	one, two := a.as(root.newToken("one?prefix=one/")), a.as(root.newToken("two?prefix=two/"))
	two.do("GET /v1/kv/two/a").is(404)
	const others, ofTwo = `latchkey_token_requests_total{token=""}`, `token="two"`
	equal(t, "a tenant sees the other", strings.Contains(one.do("GET /metrics").is(200, `token="one"`).body, ofTwo), false)
	reader := a.as(root.newToken("reader?read_prefix="))
	reader.do("GET /v1/kv?prefix=").is(200)
	equal(t, "a reader of all keys sees it", strings.Contains(reader.do("GET /metrics").is(200).body, ofTwo), false)
	root.do("GET /metrics").is(200, ofTwo)
	before := one.metric(others)
	root.do("DELETE /v1/tokens/two").is(200)
	equal(t, "the others' sum", one.metric(others), before+1)
	equal(t, "a revoked name stays", strings.Contains(root.do("GET /metrics").body, ofTwo), false)
}

func TestABackupsDownloadEndsWithItsToken(t *testing.T) {
	a := oneNode(t, withTokens)
	root, value := a.as(rootToken), make([]byte, 1<<20)
	for i := range 24 { // More than the sockets hold.
		rand.Read(value)
		root.do(fmt.Sprint("PUT /v1/kv/", i), string(value)).is(201)
	}
	download, err := a.as(root.newToken("admin?unlimited=true")).open(t.Context(), "GET /v1/backup", nil)
	must(t, err)
	defer download.Body.Close()
	root.do("DELETE /v1/tokens/admin").is(200)
	failsAs(t, "the rest", errorOf(io.Copy(io.Discard, download.Body)), io.ErrUnexpectedEOF)
}

func TestTokensAreManagedByTheUnlimitedAndLeaveNoSecret(t *testing.T) {
	t.Parallel()
	w := startWatched(t, tokenList(rootEntry))
	root := w.as(rootToken)
	for query, cause := range map[string]string{
		"t": "one or the other", "t?prefix=a&unlimited=true": "one or the other", "t?prefix=": "empty prefix", "?prefix=a": "name",
		"a%0Ab?prefix=a": "printable", "t?prefix=a&expires=0s": "expires", "t?prefix=" + strings.Repeat("a", command.MaxKeyBytes+1): "longer than any key",
		"t?" + strings.Repeat("prefix=a&", 1001): "at most 1000 grants",
	} {
		root.do("POST /v1/tokens/"+query).is(400, cause)
	}
	secret := root.with("Idempotency-Key", "k").newToken("t?prefix=t/&read_prefix=shared/")
	root.with("Idempotency-Key", "k").do("POST /v1/tokens/t?prefix=t/&read_prefix=shared/").is(409, "already_exists")
	root.do("POST /v1/tokens/root?unlimited=true").is(409, "auth.tokens")
	root.do("DELETE /v1/tokens/root").is(404, "auth.tokens")
	tenant, admin := w.as(secret), w.as(root.newToken("admin?unlimited=true"))
	tenant.do("GET /v1/kv/shared/a").is(404)
	for _, line := range []string{"PUT /v1/kv/shared/a", "GET /v1/tokens", "POST /v1/tokens/u?prefix=t/", "DELETE /v1/tokens/t", "PUT /v1/quotas/t/?keys=1", "DELETE /v1/quotas/t/"} {
		tenant.do(line).is(403)
	}
	list := admin.do("GET /v1/tokens").is(200, `"name":"root","source":"config"`, `{"prefix":"shared/","read_only":true}`).body
	w.logs("subject=admin")
	backup := root.do("GET /v1/backup").is(200).body
	equal(t, "the secret is kept", strings.Contains(list+backup, secret) || w.log.count(secret) > 0, false)

	dir, out := t.TempDir(), new(bytes.Buffer)
	must(t, os.WriteFile(filepath.Join(dir, "backup"), []byte(backup), 0o600))
	cli.Run(t.Context(), []string{"restore", filepath.Join(dir, "backup"), "--data-dir", filepath.Join(dir, "data")}, nil, out, out)
	mentions(t, errors.New(out.String()), "valid again: admin, t.")
	t.Run("restored", func(t *testing.T) {
		restored := oneNode(t, withTokens, func(c *server.Config) { c.Node.DataDir = filepath.Join(dir, "data") })
		restored.as(secret).do("PUT /v1/kv/t/a").is(201)
	})

	w.saveTokens(rootEntry, "{name: t, token: "+appToken+", prefix: other/}")
	tenant.do("GET /v1/kv/t/a").is(401)
	root.do("GET /v1/status").is(200, "the config wins")
	w.saveTokens(rootEntry)
	tenant.do("GET /v1/kv/t/a").is(404)

	brief := w.as(root.newToken("brief?prefix=t/&expires=2s"))
	brief.watch("prefix=t/").expectFailure("unauthorized")
	brief.do("GET /v1/kv/t/a").is(401)
}

func TestATenantAtItsQuotaHurtsNobodyElse(t *testing.T) {
	etcd, a := etcdNode(t, withTokens)
	root := a.as(rootToken)
	c, err := client.New(client.Config{Endpoints: []string{a.url}, Token: rootToken})
	must(t, err)
	defer c.Close()
	secret, err := c.CreateToken(t.Context(), "one", client.TokenTerms{Grants: []client.Grant{{Prefix: "t/one/"}}, Expires: time.Hour})
	must(t, err)
	one, two := a.as(secret), a.as(root.newToken("two?prefix=t/two/"))
	for _, query := range []string{"t/", "t/?keys=0", "t/?bytes=lots", "?keys=1", "%ff?keys=1"} {
		root.do("PUT /v1/quotas/" + query).is(400)
	}
	one.do("PUT /v1/kv/t/one/a", "12345").is(201)
	quota, err := c.SetQuota(t.Context(), "t/one/", 0, 2)
	equal(t, "the new quota", fmt.Sprint(quota, err), "{t/one/ 45 1 0 2} <nil>")
	root.do("PUT /v1/quotas/t/two/?bytes=1GiB").is(200)
	root.do("PUT /v1/quotas/t/?bytes=1KiB").is(200)

	one.do("PUT /v1/kv/t/one/b").is(201)
	one.do("PUT /v1/kv/t/one/c").is(507, "t/one/")
	etcd = etcd.with(rpctypes.TokenFieldNameGRPC, secret)
	failsAs(t, "a put", etcd.tryPut("t/one/c", "", 0), rpctypes.ErrGRPCNoSpace)
	failsAs(t, "a txn", errorOf(etcd.txn(opDelete("t/one/x", "t/one/y"), opPut("t/one/c", ""))), rpctypes.ErrGRPCNoSpace)
	must(t, errorOf(etcd.txn(opDelete("t/one/a", "t/one/b"), opPut("t/one/c", ""))))
	etcd.grant(1, 60)
	one.do("PUT /v1/kv/t/one/b", "grown").is(200)
	two.do("PUT /v1/kv/t/two/a", "v").is(201)
	two.do("PUT /v1/kv/t/two/b", strings.Repeat("v", 1000)).is(507, `\"t/\"`)
	equal(t, "the problems", two.do("GET /v1/status").field("problems"), "[]")

	one.do("GET /v1/quotas").holds(`{"items":[{"prefix":"t/one/","bytes":85,"keys":2,"max_bytes":0,"max_keys":2}]}` + "\n")
	equal(t, "the metric", root.metric(`latchkey_prefix_keys{prefix="t/"}`), 3)
	equal(t, "a tenant sees the other", strings.Contains(one.do("GET /metrics").is(200, "t/one/").body, "t/two/"), false)
	must(t, c.DeleteQuota(t.Context(), "t/one/"))
	one.do("PUT /v1/kv/t/one/d").is(201)
	must(t, c.RevokeToken(t.Context(), "one"))
	equal(t, "a second revocation", errors.Is(c.RevokeToken(t.Context(), "one"), client.ErrNotFound), true)
}

func TestAuthEnableClosesAnOpenNodeAndEndsItsStreams(t *testing.T) {
	etcd, a := etcdNode(t)
	a.do("POST /v1/tokens/t?prefix=t/").is(403, "open")
	users := pb.NewAuthClient(etcd.conn)
	must(t, errorOf(users.UserAdd(etcd.ctx, &pb.AuthUserAddRequest{Name: "root", Password: "pw"})))
	must(t, errorOf(users.UserGrantRole(etcd.ctx, &pb.AuthUserGrantRoleRequest{User: "root", Role: "root"})))
	stream := a.watch("prefix=")
	must(t, errorOf(users.AuthEnable(etcd.ctx, new(pb.AuthEnableRequest))))
	stream.expectFailure("unauthorized")
	a.do("GET /v1/kv/a").is(401)
	session, err := users.Authenticate(etcd.ctx, &pb.AuthenticateRequest{Name: "root", Password: "pw"})
	must(t, err)
	a.as(session.Token).newToken("t?prefix=t/")
	must(t, errorOf(users.AuthDisable(etcd.with(rpctypes.TokenFieldNameGRPC, session.Token).ctx, new(pb.AuthDisableRequest))))
	a.do("GET /v1/kv/a").is(404)
}

func TestAuthDisableLeavesANodeWithTokensClosed(t *testing.T) {
	closed, b := etcdNode(t, withTokens)
	must(t, errorOf(pb.NewAuthClient(closed.conn).AuthDisable(closed.with(rpctypes.TokenFieldNameGRPC, rootToken).ctx, new(pb.AuthDisableRequest))))
	b.do("GET /v1/kv/a").is(401)
}
