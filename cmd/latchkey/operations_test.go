package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

// proxyTo returns an endpoint that passes requests to a node, unless intercept
// reports that it has dealt with them.
func proxyTo(t *testing.T, node string, intercept func(http.ResponseWriter, *http.Request) bool) string {
	proxy := httputil.NewSingleHostReverseProxy(testkit.Value(url.Parse(node)))
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s.URL
}

func TestStatusVerifyAndMembers(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3)
	sh := newShell(t, cluster.URL(0))
	sh.says(`latchkey verify`, 0, "identical (3 compared)")
	sh.says(`latchkey put a 1 && latchkey status`, 0, "\n2  ", "coordinator", "3 of 3 nodes", "healthy")
	sh.says(`latchkey status --json`, 0, `"healthy":true`, `"members":[1,2,3]`)

	corrupt := proxyTo(t, cluster.URL(1), func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/v1/digest" {
			fmt.Fprintf(w, `{"revision":%s,"digest":"bad"}`, r.URL.Query().Get("revision"))
		}
		return r.URL.Path == "/v1/digest"
	})
	sh.says(`latchkey verify --endpoints $LATCHKEY_ENDPOINTS,`+corrupt, 1, "replicas differ")
	sh.says(`latchkey status --endpoints $LATCHKEY_ENDPOINTS,`+testcluster.Start(t, 1).URL(0), 1, "another cluster")

	cluster.Stop(2)
	cluster.WaitReady()
	sh.says(`latchkey status --timeout 1s`, 1, "Node 3 is down", "member remove 3")
	sh.says(`latchkey verify --timeout 1s`, 1, "only 2 of 3")
	all := " --timeout 1s --endpoints " + strings.Join(cluster.Endpoints(), ",")
	sh.prints(`latchkey status`+all+` | grep -o '^[0-9?] '`, "1 \n2 \n3 \n")
	sh.says(`latchkey status`+all, 1, "Node 3 is down", strings.TrimPrefix(cluster.URL(2), "http://"))
	sh.says(`latchkey verify`+all, 1, "only 2 of 3")
	sh.prints(`latchkey member remove 3`, "The roster is now [1 2].\n")
	sh.says(`latchkey status`, 0, "2 of 2 nodes")
	sh.says(`latchkey status`+all, 1, "\n?  ", "correct --endpoints")

	cluster.Add()
	eventually(t, "the newcomer is admitted", func() bool { return sh.command(`latchkey member add 4`).Run() == nil })
	sh.says(`latchkey verify --json`, 0, `"identical":true`, `"node":4`)
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	sh := newShell(t, node)
	before := testkit.Value(sh.client.Put(t.Context(), "a", []byte("kept")))
	sh.says(`latchkey backup good`, 0, "Saved revision")
	good := testkit.Value(os.ReadFile(filepath.Join(sh.dir, "good")))
	damaged := bytes.Replace(good, []byte("kept"), []byte("lost"), 1)

	for _, download := range [][]byte{damaged, good[:len(good)/2]} {
		faulty := proxyTo(t, node, func(w http.ResponseWriter, _ *http.Request) bool {
			testkit.Value(io.Copy(w, bytes.NewReader(download)))
			return true
		})
		sh.says(`cp good old; latchkey backup old --endpoints `+faulty, 1, "No backup was saved")
		sh.prints(`cmp good old && ls -A`, "good\nold\n")
	}
	sh.says(`latchkey backup .`, 2, "not a regular file")

	sh.write("damaged", string(damaged))
	sh.write("node.yaml", "node:\n  data_dir: "+filepath.Join(sh.dir, "data")+"\n")
	sh.says(`latchkey restore good`, 2, "--data-dir")
	sh.says(`latchkey restore good --data-dir data --skip-ticks 5`, 2, "2^40")
	sh.says(`latchkey restore damaged --data-dir data`, 1, "damaged")
	sh.says(`latchkey restore good --config node.yaml`, 0, "new cluster")
	sh.says(`latchkey restore good --data-dir data`, 1, "already holds")

	// Restored on one founder only, it still reaches all.
	restored := newShell(t, testcluster.Start(t, 3, func(c *server.Config) {
		if c.Node.ID == 1 {
			c.Node.DataDir = filepath.Join(sh.dir, "data")
		}
	}).URL(2))
	restored.prints(`latchkey get a`, "kept")
	if after := testkit.Value(restored.client.Put(t.Context(), "a", nil, client.IfRevision(before))); after < before+1<<43 {
		t.Errorf("revisions went from %d to only %d", before, after)
	}
	restored.says(fmt.Sprintf(`latchkey watch --after %d a`, before), 1, "history")
}

func TestVerifyCountsNoNodeTwice(t *testing.T) {
	t.Parallel()
	var first string
	sh := newShell(t, testcluster.Start(t, 3, func(c *server.Config) {
		first = cmp.Or(first, c.HTTP.Listen)
		c.HTTP.Advertise = first
	}).URL(0))
	sh.says(`latchkey verify`, 1, "only 1 of 3", "node 1 answers at its address")
	sh.says(`latchkey status`, 1, "Node 2", "Node 3", "http.advertise")
}

func TestAFollowersNewerBackupOutranksAStaleVoters(t *testing.T) {
	t.Parallel()
	dirs := t.TempDir()
	cluster := testcluster.Start(t, 3, func(c *server.Config) {
		c.Node.DataDir = filepath.Join(dirs, fmt.Sprint(c.Node.ID))
		if c.Node.ID == 4 {
			c.Node.Role = "follower"
		}
	})
	follower := cluster.Add()
	sh := newShell(t, cluster.URL(follower))
	testkit.Value(sh.client.Put(t.Context(), "a", nil))
	cluster.Stop(0)
	testkit.Value(sh.client.Put(t.Context(), "b", nil))
	cluster.Stop(follower)
	epoch := `$(latchkey backup --json --data-dir ` + dirs + `/%d saved | sed 's/.*"epoch":\([0-9]*\).*/\1/')`
	sh.says(fmt.Sprintf(`set -x; [ `+epoch+` -gt `+epoch+` ]`, 4, 1), 0)
}
