//go:build linux

package conformance

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

func errorOf[T any](_ T, err error) error { return err }

func signIn(t *testing.T, config clientv3.Config) *clientv3.Client {
	t.Helper()
	config.Logger = zap.NewNop()
	c, err := clientv3.New(config)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func manage(t *testing.T, config client.Config) *client.Client {
	t.Helper()
	config.Token = appToken
	c, err := client.New(config)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// Each tenant is added as Kamaji adds one: a user without a password, and a role with its prefix.
func TestTwoAPIServersShareAClusterAndOneFillsItsQuota(t *testing.T) {
	needPrograms(t, "kube-apiserver", "kubectl")
	dir := t.TempDir()
	authority, err := pki.NewAuthority(pki.Years(1))
	must(t, err)
	ca := save(t, dir, "ca.pem", string(authority.Cert))
	issue := func(name string, subject pki.Subject) (cert, key string) {
		pair, err := authority.Issue(subject, pki.Years(1))
		must(t, err)
		return save(t, dir, name+".pem", string(pair.Cert)), save(t, dir, name+".key", string(pair.Key))
	}
	var endpoints []string
	cert, key := issue("node", pki.Server("127.0.0.1"))
	nodes := testcluster.Start(t, 3, func(c *server.Config) {
		c.HTTP.TLS.CertFile, c.HTTP.TLS.KeyFile, c.HTTP.TLS.ClientCAFile, c.Etcd.Listen = cert, key, ca, testcluster.FreeAddr(t)
		c.Auth.Credentials = []server.Credential{{Name: "app", Token: appToken, Grants: []server.Grant{{}}}}
		endpoints = append(endpoints, "https://"+c.Etcd.Listen)
	})
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(authority.Cert)
	root := signIn(t, clientv3.Config{Endpoints: endpoints, TLS: trust, Username: "app", Password: appToken})
	admin := manage(t, client.Config{Endpoints: nodes.Endpoints(), CAFile: ca})

	tenant := func(name string) func(...string) []string {
		ctx, prefix := bounded(t), "/"+name+"/"
		must(t, errorOf(root.UserAddWithOptions(ctx, name, "", &clientv3.UserAddOptions{NoPassword: true})))
		must(t, errorOf(root.RoleAdd(ctx, name)))
		must(t, errorOf(root.RoleGrantPermission(ctx, name, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite))))
		must(t, errorOf(root.UserGrantRole(ctx, name, name)))
		must(t, errorOf(admin.SetQuota(ctx, prefix, 1<<20, 0)))
		cert, key := issue(name, pki.Client(name))
		k := newKubernetes(t)
		k.serve(endpoints, "--etcd-prefix=/"+name, "--etcd-compaction-interval=0",
			"--etcd-cafile="+ca, "--etcd-certfile="+cert, "--etcd-keyfile="+key)
		return k.kubectl
	}
	greedy, modest := tenant("greedy"), tenant("modest")
	watcher := start(t, modest("get", "configmaps", "--watch", "--output=name")...)

	large := "--from-file=" + save(t, dir, "large", strings.Repeat("x", 200<<10))
	for i := 0; err == nil && i < 6; i++ {
		_, err = output(t, greedy("create", "configmap", fmt.Sprint("large-", i), large)...)
	}
	if err == nil || !strings.Contains(err.Error(), "database space exceeded") {
		t.Fatalf("beyond its quota, a tenant gets %v", err)
	}
	prints(t, "created", modest("create", "configmap", "unaffected", large)...)
	watcher.await("configmap/unaffected")
	prints(t, "ok", modest("get", "--raw=/readyz")...)
	if seen, err := output(t, modest("get", "configmaps", "--output=name")...); err != nil || strings.Contains(seen, "large") {
		t.Fatalf("the other tenant lists %q, %v", seen, err)
	}
	prints(t, "configmap/large-0", greedy("get", "configmaps", "--output=name")...)
	prints(t, "deleted", greedy("delete", "configmap", "large-0")...)
	prints(t, "created", greedy("create", "configmap", "again", large)...)
}

func TestTenThousandTokensRolesAndQuotas(t *testing.T) {
	const tenants = 10_000
	c, secrets := startGuardedCluster(t), make([]string, tenants)
	root := signIn(t, clientv3.Config{Endpoints: c.addrs("")[:1], Username: "app", Password: appToken})
	admin := manage(t, client.Config{Endpoints: []string{c.Nodes[0].HTTP}})
	work, ctx := errgroup.WithContext(t.Context())
	work.SetLimit(64)
	for i := range tenants {
		work.Go(func() (err error) {
			name := fmt.Sprint("t", i)
			secrets[i], err = admin.CreateToken(ctx, name, client.TokenTerms{Grants: []client.Grant{{Prefix: name + "/"}}})
			return cmp.Or(err, errorOf(root.RoleAdd(ctx, name)), errorOf(admin.SetQuota(ctx, name+"/", 0, 1)))
		})
	}
	must(t, work.Wait())
	c.killEach(func(*localcluster.Node) {})

	last := signIn(t, clientv3.Config{Endpoints: c.addrs(""), Username: "t9999", Password: secrets[9999]})
	must(t, errorOf(last.Put(bounded(t), "t9999/a", "")))
	if _, err := last.Put(bounded(t), "t9999/b", ""); !errors.Is(err, rpctypes.ErrNoSpace) {
		t.Errorf("a second key gets %v", err)
	}
	tokens, err := admin.Tokens(bounded(t))
	must(t, err)
	quotas, err := admin.Quotas(bounded(t))
	must(t, err)
	roles, err := root.RoleList(bounded(t))
	if must(t, err); len(tokens) != tenants+1 || len(quotas) != tenants || len(roles.Roles) != tenants {
		t.Errorf("%d tokens, %d quotas and %d roles are listed", len(tokens), len(quotas), len(roles.Roles))
	}
}

// Such a node could not hear of a revocation, so even a stream that needs no leader ends.
func TestAUsersStreamEndsOnANodeThatIsCutOff(t *testing.T) {
	t.Parallel()
	c := startGuardedCluster(t)
	secret, err := manage(t, client.Config{Endpoints: []string{c.Nodes[0].HTTP}}).CreateToken(bounded(t), "t", client.TokenTerms{Unlimited: true})
	must(t, err)
	ctx := metadata.AppendToOutgoingContext(bounded(t), rpctypes.TokenFieldNameGRPC, secret)
	stream, err := pb.NewLeaseClient(connect(t, c.Nodes[0].Etcd).ActiveConnection()).LeaseKeepAlive(ctx)
	must(t, err)
	must(t, stream.Send(&pb.LeaseKeepAliveRequest{ID: 1}))
	must(t, errorOf(stream.Recv()))
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Fatalf("the stream ends with %v", err)
	}
}
