package server_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

// filesWith lists the files under a directory that hold some text.
func filesWith(t *testing.T, dir, text string) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) { // It may be gone by now.
				paths = append(paths, path)
			}
		}
		return err
	}))
	return paths
}

func TestForgetErasesASecretFromEveryFileOfEveryNode(t *testing.T) {
	t.Parallel()
	var dirs []string
	follower := localConfig(t)
	nodes := testcluster.Start(t, 3, func(c *server.Config) { dirs, follower.Cluster = append(dirs, c.Node.DataDir), c.Cluster })
	follower.Node.ID, follower.Node.Role = 9, "follower"
	s, err := server.Start(follower, nil)
	a := adopt(t, s, err)
	dirs = append(dirs, follower.Node.DataDir)
	c := testkit.Value(client.New(client.Config{Endpoints: []string{a.url}}))
	defer c.Close()
	put := func(key, value string) client.Revision { return testkit.Value(c.Put(t.Context(), key, []byte(value))) }

	const secret = "hunter2-hunter2"
	kept := strings.Repeat("kept", 1000)
	put("kept", kept)
	first := put("small", secret)
	put("large", strings.Repeat(secret, 1000))
	put("swept/a", strings.Repeat(secret, 100))
	fetch := func() answer {
		return a.with("Idempotency-Key", "fetch").do("POST /v1/txn", `{"then":[{"op":"get","key":"small"},{"op":"put","key":"fetched","value":""}]}`)
	}
	fetch().is(200, secret)
	a.with("Idempotency-Key", "plain").do("PUT /v1/kv/plain", "1").is(201)
	put("small", "harmless")
	a.do("DELETE /v1/kv/large").is(200)
	a.do("DELETE /v1/kv?prefix=swept/").is(200)
	end := put("later", "first")
	put("later", "second")
	for _, dir := range dirs {
		eventually(t, "the secret is on each disk", func() bool { return len(filesWith(t, dir, secret)) > 0 })
	}

	nodes.Stop(2)
	a.do("DELETE /v1/history?key=small").is(400)
	a.do(fmt.Sprint("DELETE /v1/history?before=", end<<20)).is(400, "not been reached")
	f := testkit.Value(c.ForgetBefore(t.Context(), end))
	equal(t, "the outcome", fmt.Sprint(f), fmt.Sprint(client.Forgotten{Oldest: end, Confirmed: []client.NodeID{1, 2, 9}, Unconfirmed: []client.NodeID{3}}))
	for i, dir := range dirs {
		equal(t, fmt.Sprint("the secret being in ", dir), len(filesWith(t, dir, secret)) > 0, i == 2)
	}
	nodes.Restart(2)
	nodes.WaitReady()
	a.do(fmt.Sprint("DELETE /v1/history?before=", end)).is(200, `"confirmed":[1,2,3,9]`)
	equal(t, "the files with the secret", fmt.Sprint(filesWith(t, dirs[2], secret)), "[]")

	nodes.Stop(0)
	nodes.Restart(0)
	nodes.WaitReady()
	for _, a := range []api{a, connect(t, nodes.URL(0)), connect(t, nodes.URL(2))} {
		a.do("GET /v1/kv/kept").holds(kept)
		a.do(fmt.Sprint("GET /v1/kv/later?revision=", end)).holds("first")
		a.do(fmt.Sprint("GET /v1/kv/small?revision=", first)).is(410)
	}
	fetch().is(410, "erased")
	a.with("Idempotency-Key", "plain").do("PUT /v1/kv/plain", "1").is(201)
}

func TestTheFileShrinksByItself(t *testing.T) {
	var path string
	a := oneNode(t, func(c *server.Config) {
		path, c.Storage.History, c.Storage.HistoryAge = filepath.Join(c.Node.DataDir, "data.db"), 1<<20, 0
	})
	size := func() int64 { return testkit.Value(os.Stat(path)).Size() }
	value := strings.Repeat("v", 1<<20)
	for i := range 40 {
		a.do(fmt.Sprint("PUT /v1/kv/bulk/", i), value).is(201)
	}
	eventually(t, "the file has the data", func() bool { return size() > 40<<20 })
	// The deleted values stay for as long as the history has any write that was flushed with the
	// delete. So the delete is pushed out of it first, and then the writes that did that.
	last := a.do("DELETE /v1/kv?prefix=bulk/").is(200).revision()
	for range 2 {
		pushed := last
		for range 3 {
			last = a.do("PUT /v1/kv/kept", value).revision()
		}
		eventually(t, "the history is trimmed", func() bool { return a.do("GET /v1/kv/kept?revision="+pushed).status == 410 })
	}
	eventually(t, "the file has shrunk", func() bool { return size() < 32<<20 })
	a.do("GET /v1/kv/kept").holds(value)
}

func TestDefragmentReplacesTheFile(t *testing.T) {
	var path string
	c, a := etcdNode(t, func(c *server.Config) { path = filepath.Join(c.Node.DataDir, "data.db") })
	old := c.put("k", "old")
	c.put("k", "new")
	before := testkit.Value(os.Open(path)) // So that no new file takes its inode.
	defer before.Close()
	must(t, errorOf(pb.NewMaintenanceClient(c.conn).Defragment(c.ctx, new(pb.DefragmentRequest))))
	equal(t, "the file being the same", os.SameFile(testkit.Value(before.Stat()), testkit.Value(os.Stat(path))), false)
	a.do(fmt.Sprint("GET /v1/kv/k?revision=", old)).holds("old")
}

func TestATimeStandsWhereARevisionDoes(t *testing.T) {
	a := oneNode(t)
	c := testkit.Value(client.New(client.Config{Endpoints: []string{a.url}}))
	defer c.Close()
	old := testkit.Value(c.Put(t.Context(), "k", []byte("old")))
	then := time.Now()
	eventually(t, "the clock has moved on", func() bool { return time.Since(then) > 2*time.Millisecond })
	a.do("PUT /v1/kv/k", "new").is(200)

	at := then.In(time.FixedZone("", 3600)).Format(time.RFC3339Nano)
	a.do("GET /v1/kv/k?revision=" + at).holds("old")
	a.do("GET /v1/kv/k?revision=0s").holds("new")
	a.do("GET /v1/kv?revision="+url.QueryEscape(at)).is(200, `"old"`)
	a.do("GET /v1/history?key=k&limit=1&before="+at).is(200, fmt.Sprint(`[{"revision":`, old))
	a.do("GET /v1/digest?revision="+at).is(200, fmt.Sprint(`"revision":`, old))
	a.do("GET /v1/revision?at="+at).is(200, fmt.Sprint(`"revision":`, old))
	a.do("GET /v1/kv/k?revision=1h").is(410, "older than the history")
	a.do("GET /v1/watch?key=k&after=1h").is(410)
	a.do("GET /v1/kv/k?revision=yesterday").is(400, "10m")
	a.do("GET /v1/revision?at=7").is(400)
	equal(t, "the value then", string(testkit.Value(c.Get(t.Context(), "k", client.AtTime(then))).Value), "old")
	oldest := testkit.Value(c.Status(t.Context())).OldestTime
	equal(t, "the oldest time naming a revision", testkit.Value(c.RevisionAt(t.Context(), oldest)) <= old, true)
}

func TestKeysMayHave16KiB(t *testing.T) {
	c, a := etcdNode(t)
	key := strings.Repeat("\x00\xff", 8<<10)
	path := url.PathEscape(key)
	a.do("PUT /v1/kv/"+path, "v").is(201)
	a.do("GET /v1/kv/" + path).holds("v")
	a.do("GET /v1/kv?prefix="+path+"&after="+path[:len(path)-3]).is(200, `"value":"v"`)
	a.do("PUT /v1/kv/"+path+"x", "v").is(400, "16385 bytes")
	a.do("GET /v1/kv/" + path + "x").is(404)
	a.do("POST /v1/locks/"+strings.Repeat("l", 1025)).is(400, "1024")
	c.put(key, "w")
	for name, want := range map[string]int64{key: 1, key + key + key: 0} {
		equal(t, "the count", testkit.Value(c.Range(c.ctx, &pb.RangeRequest{Key: []byte(name)})).Count, want)
	}
}
