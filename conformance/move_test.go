//go:build linux

package conformance

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// A release starts one member of etcd at some addresses, from a snapshot if one is named, with etcd's own tools.
type release func(t *testing.T, addr, peer, snapshot string) (stop func())

// installedEtcd is that on the PATH, which must be 3.4 or 3.5 for its etcdctl to restore.
func installedEtcd(t *testing.T, addr, peer, file string) func() {
	needPrograms(t, "etcd", "etcdctl")
	member := []string{"--name=default", "--data-dir=" + filepath.Join(t.TempDir(), "data"), "--initial-cluster=default=http://" + peer, "--initial-advertise-peer-urls=http://" + peer}
	if file != "" {
		testkit.Value(output(t, append([]string{"etcdctl", "snapshot", "restore", file}, member...)...))
	}
	return start(t, append([]string{"etcd", "--listen-peer-urls=http://" + peer, "--listen-client-urls=http://" + addr, "--advertise-client-urls=http://" + addr}, member...)...).kill
}

// embeddedEtcd is that of this module.
func embeddedEtcd(t *testing.T, addr, peer, file string) func() {
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync, config.ZapLoggerBuilder = t.TempDir(), true, embed.NewZapLoggerBuilder(zap.NewNop())
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: addr}}, []url.URL{{Scheme: "http", Host: peer}}
	config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.BcryptCost = uint(bcrypt.MinCost)
	if file != "" {
		must(t, snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
			SnapshotPath: file, Name: config.Name, OutputDataDir: config.Dir, PeerURLs: []string{"http://" + peer},
			InitialCluster: config.InitialCluster, InitialClusterToken: config.InitialClusterToken,
		}))
	}
	member, err := embed.StartEtcd(config)
	must(t, err)
	stop := sync.OnceFunc(member.Close)
	t.Cleanup(stop)
	<-member.Server.ReadyNotify()
	return stop
}

func signedIn(t *testing.T, addr, user string) (c *clientv3.Client) {
	t.Helper()
	eventually(t, func() (err error) {
		c, err = clientv3.New(clientv3.Config{Endpoints: []string{addr}, Username: user, Password: "password of " + user, DialTimeout: patience, Logger: zap.NewNop()})
		return err
	})
	t.Cleanup(func() { c.Close() })
	return c
}

func saveSnapshot(t *testing.T, c *clientv3.Client) string {
	t.Helper()
	stream := testkit.Value(c.Snapshot(bounded(t)))
	defer stream.Close()
	return save(t, t.TempDir(), "snapshot.db", string(testkit.Value(io.ReadAll(stream))))
}

func restoredCluster(t *testing.T, file string) cluster {
	t.Helper()
	c := layOut(t, nil)
	prints(t, "etcd's snapshot", latchkey("restore", file, "--data-dir", c.Node(1).DataDir)...)
	must(t, c.Start(bounded(t)))
	return c
}

// everything describes the keys with a prefix, the leases that they are on, and the user app with its role.
func everything(t *testing.T, c *clientv3.Client, prefix string) (text string, revision int64) {
	t.Helper()
	ctx := bounded(t)
	all := testkit.Value(c.Get(ctx, prefix, clientv3.WithPrefix()))
	for _, item := range all.Kvs {
		text += fmt.Sprintf("%q=%q %d %d %d\n", item.Key, item.Value, item.CreateRevision, item.ModRevision, item.Version)
		if item.Lease != 0 {
			lease := testkit.Value(c.TimeToLive(ctx, clientv3.LeaseID(item.Lease), clientv3.WithAttachedKeys()))
			text += fmt.Sprintln("on", lease.ID, lease.GrantedTTL, len(lease.Keys))
		}
	}
	for _, p := range testkit.Value(c.RoleGet(ctx, "apps")).Perm {
		text += fmt.Sprintf("%v %q %q\n", p.PermType, p.Key, p.RangeEnd)
	}
	return text + fmt.Sprint(testkit.Value(c.UserList(ctx)).Users, testkit.Value(c.UserGet(ctx, "app")).Roles), all.Header.Revision
}

func TestSnapshotsGoBothWays(t *testing.T) {
	for name, startRelease := range map[string]release{"installed": installedEtcd, "embedded": embeddedEtcd} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*patience) // The first cluster waits for the build.
			defer cancel()
			addrs := freeAddrs(t)
			stop := startRelease(t, addrs.Etcd, addrs.Peer, "")
			c := connect(t, addrs.Etcd)
			lease := testkit.Value(c.Grant(ctx, 600)).ID
			for i := range 60 {
				key := fmt.Sprint("app/\xff", i%23)
				testkit.Value(c.Txn(ctx).Then(clientv3.OpPut(key, strings.Repeat("v", 20*i)), clientv3.OpPut(fmt.Sprint("app/leased", i%3), "", clientv3.WithLease(lease))).Commit())
				if gone := testkit.Value(c.Delete(ctx, fmt.Sprint("app/\xff", i%7))); i == 30 {
					testkit.Value(c.Compact(ctx, gone.Header.Revision))
				}
			}
			for user, role := range map[string]string{"root": "root", "app": "apps"} {
				testkit.Value(c.UserAdd(ctx, user, "password of "+user))
				testkit.Value(c.RoleAdd(ctx, role))
				testkit.Value(c.UserGrantRole(ctx, user, role))
			}
			testkit.Value(c.RoleGrantPermission(ctx, "apps", "app/", "app0", clientv3.PermissionType(clientv3.PermReadWrite)))
			testkit.Value(c.RoleGrantPermission(ctx, "apps", "motd", "", clientv3.PermissionType(clientv3.PermRead)))
			testkit.Value(c.AuthEnable(ctx))

			// arrive holds a store against what the last one had, and returns how far its revision has moved.
			var had string
			var at int64
			arrive := func(addr string) (moved int64) {
				t.Helper()
				c = signedIn(t, addr, "root")
				has, now := everything(t, c, "app/")
				if has != had {
					t.Fatalf("%s has\n%s\nwant\n%s", addr, has, had)
				}
				if got := <-c.Watch(ctx, "app/", clientv3.WithPrefix(), clientv3.WithRev(at-1)); got.CompactRevision < at {
					t.Errorf("an earlier watch got %+v", got)
				}
				app := signedIn(t, addr, "app")
				testkit.Value(app.Put(ctx, "app/visited", addr, clientv3.WithLease(lease)))
				if _, err := app.Put(ctx, "motd", ""); rpctypes.Error(err) != rpctypes.ErrPermissionDenied { //nolint:errorlint // It is a value.
					t.Errorf("a write beyond the role gave %v", err)
				}
				if _, err := connect(t, addr).Get(ctx, "app/visited"); err == nil {
					t.Error("a stranger can read")
				}
				return now - at
			}
			c = signedIn(t, addrs.Etcd, "root")
			had, at = everything(t, c, "app/")
			file := saveSnapshot(t, c)
			stop()

			ours := restoredCluster(t, file)
			if moved := arrive(ours.Node(2).Etcd); moved < 1e9 {
				t.Errorf("the revision has moved by %d", moved)
			}
			if stream, err := signedIn(t, ours.Node(2).Etcd, "app").SnapshotWithVersion(ctx); err == nil {
				t.Errorf("a limited user got the snapshot %v", stream)
			}
			token := testkit.Value(c.Authenticate(ctx, "root", "password of root")).Token
			native := testkit.Value(client.New(client.Config{Endpoints: ours.Endpoints(), Token: token}))
			defer native.Close()
			testkit.Value(native.Put(ctx, "timed", nil, client.TTL(time.Hour)))
			testkit.Value(c.Delete(ctx, "app/leased0")) // So no key has the last revision.
			had, at = everything(t, c, "app/")
			file = saveSnapshot(t, c)
			ours.Close()
			if status := testkit.Value(snapshot.NewV3(zap.NewNop()).Status(file)); status.Revision != at {
				t.Errorf("the file has %+v, want revision %d", status, at)
			}

			startRelease(t, addrs.Etcd, addrs.Peer, file)
			if moved := arrive(addrs.Etcd); moved != 0 {
				t.Errorf("the revision has moved by %d", moved)
			}
			timed := clientv3.LeaseID(testkit.Value(c.Get(ctx, "timed")).Kvs[0].Lease)
			if left := testkit.Value(c.TimeToLive(ctx, timed)).GrantedTTL; left < 3000 || left > 3600 {
				t.Errorf("a key with an hour's TTL has a lease of %d s", left)
			}
			testkit.Value(c.Compact(ctx, at+1, clientv3.WithCompactPhysical()))
			testkit.Value(c.Revoke(ctx, lease))
			if left := testkit.Value(c.Get(ctx, "app/", clientv3.WithPrefix())).Count; left != int64(strings.Count(had, `\xff`)) {
				t.Errorf("%d keys have outlived a compaction and their lease, of\n%s", left, had)
			}
			if moved := arrive(restoredCluster(t, file).Node(3).Etcd); moved < 1e9 {
				t.Errorf("the revision has moved by %d", moved)
			}
		})
	}
}

// A mirror is a watcher's copy of the config maps. It counts how often it has listed them.
type mirror struct {
	cache.Store
	lists atomic.Int32
}

func (m *mirror) Replace(items []any, version string) error {
	defer m.lists.Add(1)
	return m.Store.Replace(items, version)
}

func TestKubernetesMovesFromEtcdAndBack(t *testing.T) {
	needPrograms(t, "kube-controller-manager")
	k, addrs := newKubernetes(t), freeAddrs(t)
	stopEtcd := installedEtcd(t, addrs.Etcd, addrs.Peer, "")
	server := k.serve([]string{"http://" + addrs.Etcd})
	kubeconfig := save(t, k.dir, "kubeconfig", fmt.Sprintf(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://%s", "insecure-skip-tls-verify": true}}], "users": [{"name": "u", "user": {"token": "secret"}}]}`, k.addr))
	start(t, "kube-controller-manager", "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0", "--controllers=deployment,replicaset,serviceaccount")

	maps := testkit.Value(dynamic.NewForConfig(&rest.Config{Host: "https://" + k.addr, BearerToken: "secret", TLSClientConfig: rest.TLSClientConfig{Insecure: true}})).
		Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace("default")
	seen := &mirror{Store: cache.NewStore(cache.MetaNamespaceKeyFunc)}
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return maps.List(ctx, options)
	}
	go cache.NewReflector(&cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: maps.Watch}, new(unstructured.Unstructured), seen, 0).RunWithContext(t.Context())

	prints(t, "created", k.kubectl("create", "deployment", "web", "--image=image.invalid/web")...)
	prints(t, "created", k.kubectl("create", "configmap", "stop-0")...)
	// work has the controllers and the watcher follow some changes.
	work := func(stop int) {
		t.Helper()
		prints(t, "scaled", k.kubectl("scale", "deployment", "web", fmt.Sprint("--replicas=", stop+1))...)
		prints(t, "created", k.kubectl("create", "configmap", fmt.Sprint("stop-", stop))...)
		prints(t, "deleted", k.kubectl("delete", "configmap", fmt.Sprint("stop-", stop-1))...)
		// After an outage a reflector backs off for up to a minute before it watches again, and once more before it lists.
		resumed, cancel := context.WithTimeout(t.Context(), 2*time.Minute+patience)
		defer cancel()
		must(t, localcluster.Poll(resumed, nil, func() error {
			pods, err := output(t, k.kubectl("get", "deployment", "web", "--output=jsonpath={.status.replicas}")...)
			if err == nil && pods != fmt.Sprint(stop+1) {
				return fmt.Errorf("the deployment has %q pods, want %d", pods, stop+1)
			}
			return err
		}))
		prints(t, fmt.Sprint("to ", stop+1), k.kubectl("get", "events")...)
		must(t, localcluster.Poll(resumed, nil, func() error {
			var lines []string
			for _, item := range seen.List() {
				lines = append(lines, item.(*unstructured.Unstructured).GetName()+"="+item.(*unstructured.Unstructured).GetResourceVersion())
			}
			stored, err := output(t, k.kubectl("get", "configmaps", `--output=jsonpath={range .items[*]}{.metadata.name}={.metadata.resourceVersion} {end}`)...)
			if slices.Sort(lines); err == nil && strings.Join(lines, " ") != stored {
				return fmt.Errorf("the watcher has %v, and the store %s", lines, stored)
			}
			return err
		}))
	}
	events := func(addr string) (text string) {
		for _, item := range testkit.Value(connect(t, addr).Get(bounded(t), "/registry/events/", clientv3.WithPrefix())).Kvs {
			if text += fmt.Sprintln(string(item.Key), item.ModRevision, item.Lease); item.Lease == 0 {
				t.Errorf("%s has no lease", item.Key)
			}
		}
		return text
	}
	// leave stops the API server, and then saves a snapshot. It returns that, and the store's Events.
	leave := func(addr string) (file, had string) {
		server.kill()
		file = filepath.Join(t.TempDir(), "snapshot.db")
		prints(t, "Snapshot saved", "etcdctl", "--endpoints", addr, "snapshot", "save", file)
		return file, events(addr)
	}
	arrive := func(had string, addrs ...string) {
		if has := events(addrs[0]); has != had || had == "" {
			t.Fatalf("the Events are\n%s\nwant\n%s", has, had)
		}
		server = k.serve(addrs)
	}
	work(1)

	file, had := leave(addrs.Etcd)
	stopEtcd()
	ours, lists := restoredCluster(t, file), seen.lists.Load()
	arrive(had, ours.addrs("http://")...)
	if work(2); seen.lists.Load() == lists {
		t.Error("the watcher has not listed again")
	}

	file, had = leave(ours.Node(2).Etcd)
	ours.Close()
	installedEtcd(t, addrs.Etcd, addrs.Peer, file)
	arrive(had, "http://"+addrs.Etcd)
	work(3)
}
