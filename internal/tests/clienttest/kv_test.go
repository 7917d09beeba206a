package clienttest

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"go/build"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

func TestImportsOnlyTheStandardLibrary(t *testing.T) {
	for _, path := range testkit.Value(build.ImportDir("../../../client", 0)).Imports {
		if strings.Contains(path, ".") {
			t.Errorf("the client imports %s", path)
		}
	}
}

func TestKeys(t *testing.T) {
	t.Parallel()
	ctx, c := bounded(t), connect(t, testcluster.Start(t, 1).URL(0))

	first := testkit.Value(c.Put(ctx, "a", []byte("1"), client.IfAbsent()))
	item := testkit.Value(c.Get(ctx, "a", client.WithConsistency(client.Quorum)))
	if string(item.Value) != "1" || item.Revision != first || item.AsOf < first {
		t.Fatalf("got %+v after a put at %d", item, first)
	}
	_, err := c.Put(ctx, "a", nil, client.IfAbsent())
	wantError(t, err, client.ErrConditionFailed)
	refusal, _ := errors.AsType[*client.Error](err)
	equal(t, refusal.Revision, first)

	equal(t, testkit.Value(c.Add(ctx, "a", -3, client.IfRevision(first))), -2)
	wantError(t, errorOf(c.Add(ctx, "a", math.MinInt64)), client.ErrOverflow)
	testkit.Value(c.Put(ctx, "a", []byte("text")))
	wantError(t, errorOf(c.Add(ctx, "a", 1)), client.ErrNotANumber)

	deletion := testkit.Value(c.Delete(ctx, "a"))
	equal(t, deletion.Count, 1)
	equal(t, testkit.Value(c.Delete(ctx, "a")).Count, 0)
	item, err = c.Get(ctx, "a")
	wantError(t, err, client.ErrNotFound)
	if item.AsOf < deletion.Revision {
		t.Fatalf("absent as of %d, but deleted at %d", item.AsOf, deletion.Revision)
	}

	large := bytes.Repeat([]byte{0xff}, 3<<19)
	testkit.Value(c.Put(ctx, "large", large))
	equal(t, bytes.Equal(testkit.Value(c.Get(ctx, "large")).Value, large), true)
	wantError(t, errorOf(c.Put(ctx, "large", append(large, 0))), client.ErrTooLarge)
	wantError(t, errorOf(c.Put(ctx, "", nil)), client.ErrBadRequest)
	wantError(t, errorOf(c.Delete(ctx, "")), client.ErrBadRequest)
	wantError(t, errorOf(c.DeletePrefix(ctx, "")), client.ErrBadRequest)
	wantError(t, errorOf(c.Put(ctx, "a", nil, client.TTL(0))), client.ErrBadRequest)

	testkit.Value(c.Put(ctx, "brief", nil, client.TTL(100*time.Millisecond)))
	eventually(t, "the key expires", func() bool { return errors.Is(errorOf(c.Get(ctx, "brief")), client.ErrNotFound) })

	c.Close()
	wantError(t, errorOf(c.Get(ctx, "a")), client.ErrClosed)
}

// Concurrent callers send most of these in batches, and a lone one does not.
func TestAwkwardKeysAndPaging(t *testing.T) {
	t.Parallel()
	ctx, c := bounded(t), connect(t, testcluster.Start(t, 1).URL(0))
	keys := []string{".", "..", "/", "//a", "a/../b", "a b", "a+b", "a%2Fb", "a?b=c&d", "a#b", "line\nbreak", "ключ", "@", "`", "[", "{"}
	roundTrip := func(key string) {
		_, err := c.Put(ctx, key, []byte(key+"\n\xff"))
		if item, _ := c.Get(ctx, key); err != nil || string(item.Value) != key+"\n\xff" {
			t.Errorf("%q: read %q after a put that returned %v", key, item.Value, err)
		}
	}
	for _, key := range keys {
		roundTrip(key)
	}
	for i := range 1100 {
		keys = append(keys, fmt.Sprintf("many & more/%04d", i))
	}
	var callers sync.WaitGroup
	for _, key := range slices.Backward(keys) {
		callers.Go(func() { roundTrip(key) })
	}
	callers.Wait()

	var listed []string
	for item, err := range c.List(ctx, "") {
		check(t, err)
		equal(t, string(item.Value), item.Key+"\n\xff")
		listed = append(listed, item.Key)
	}
	equal(t, slices.Equal(listed, slices.Sorted(slices.Values(keys))), true)
	item := testkit.Value(pull(t, c.List(ctx, "a+", client.KeysOnly()))())
	equal(t, fmt.Sprint(item.Key, len(item.Value), item.Size), "a+b0 5")
	equal(t, testkit.Value(c.DeletePrefix(ctx, "many & ")).Count, 1100)
}

func TestTxn(t *testing.T) {
	t.Parallel()
	ctx, c := bounded(t), connect(t, testcluster.Start(t, 1).URL(0))
	revision := testkit.Value(c.Put(ctx, "a", []byte{0xff}))
	txn := client.Txn{
		If:   []client.Condition{client.RevisionIs("a", revision), client.ValueIs("a", []byte{0xff}), client.Absent("b")},
		Then: []client.Op{client.OpDelete("a"), client.OpPutTTL("b", nil, time.Hour), client.OpAdd("n", 0)},
		Else: []client.Op{client.OpGet("a"), client.OpGet("n")},
	}
	got := testkit.Value(c.Txn(ctx, txn))
	at := got.Revision
	want := []client.OpResult{{Key: "a", Deleted: true}, {Key: "b", Revision: at}, {Key: "n", Value: []byte("0"), Revision: at}}
	if !got.Succeeded || !reflect.DeepEqual(got.Results, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	got = testkit.Value(c.Txn(ctx, txn))
	want = []client.OpResult{{Key: "a"}, want[2]}
	if got.Succeeded || !reflect.DeepEqual(got.Results, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	equal(t, testkit.Value(pull(t, c.List(ctx, "b"))()).TTL, time.Hour)
	wantError(t, errorOf(c.Txn(ctx, client.Txn{Then: []client.Op{client.OpDeletePrefix("")}})), client.ErrBadRequest)
}

func TestClusterCalls(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3)
	ctx, c := bounded(t), connect(t, cluster.Endpoints()...)
	revision := testkit.Value(c.Put(ctx, "a", []byte("1")))

	status := testkit.Value(c.Status(ctx))
	equal(t, fmt.Sprint(status.Node, status.Ready, status.Members, len(status.Nodes)), "1 true [1 2 3] 3")
	equal(t, testkit.Value(c.Digest(ctx, revision)), testkit.Value(connect(t, cluster.URL(2)).Digest(ctx, revision)))

	backup := testkit.Value(c.Backup(ctx))
	defer backup.Close()
	content := testkit.Value(io.ReadAll(backup))
	equal(t, int64(len(content)), backup.Size)
	equal(t, client.Revision(testkit.Value(store.Source{Name: "backup", Reader: bytes.NewReader(content)}.Verify())), backup.Revision)

	wantError(t, errorOf(c.AddMember(ctx, 9)), client.ErrMembershipRefused)
	wantError(t, errorOf(c.RemoveMember(ctx, 9)), client.ErrNotFound)
	equal(t, fmt.Sprint(testkit.Value(c.RemoveMember(ctx, 3))), "[1 2]")
}

func TestTokenAndCAFile(t *testing.T) {
	t.Parallel()
	node := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" {
			refuse(401, "unauthorized")(w, r)
			return
		}
		w.Header().Set("ETag", `"7"`)
	}))
	defer node.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: node.Certificate().Raw}), 0o600))
	put := func(cfg client.Config) error { return errorOf(connectWith(t, cfg).Put(t.Context(), "a", nil)) }

	bare := []string{node.Listener.Addr().String()}
	check(t, put(client.Config{Endpoints: bare, CAFile: caFile, Token: "sesame\r\n"}))
	wantError(t, put(client.Config{Endpoints: bare, CAFile: caFile}), client.ErrUnauthorized)
	err := put(client.Config{Endpoints: []string{node.URL}, Timeout: time.Second})
	wantError(t, err, client.ErrNotApplied)
	equal(t, strings.Contains(err.Error(), "certificate"), true)
}

func TestBadConfig(t *testing.T) {
	for want, cfg := range map[string]client.Config{
		`"" is not an endpoint`:          {Endpoints: []string{""}},
		`"localhost" is not an endpoint`: {Endpoints: []string{"localhost"}},
		`"a:1,b:2" is not an endpoint`:   {Endpoints: []string{"a:1,b:2"}},
		`"ftp://a:1" is not an endpoint`: {Endpoints: []string{"ftp://a:1"}},
		`/v1" is not an endpoint`:        {Endpoints: []string{"http://a:1/v1"}},
		`?a=b" is not an endpoint`:       {Endpoints: []string{"http://a:1/p?a=b"}},
		`99999" is not an endpoint`:      {Endpoints: []string{"a:99999"}},
		"contains credentials":           {Endpoints: []string{"http://me:secret@a:1"}},
		"control character":              {Token: "secret\nX: y"},
		"cannot read the CA file":        {CAFile: "absent.pem"},
		"holds no certificate":           {CAFile: "doc.go"},
		"is negative":                    {Timeout: -1},
	} {
		if _, err := client.New(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
