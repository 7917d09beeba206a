package clienttest

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func TestEndpointWithAPath(t *testing.T) {
	t.Parallel()
	proxy := http.StripPrefix("/my store", httputil.NewSingleHostReverseProxy(testkit.Value(url.Parse(testcluster.Start(t, 1).URL(0)))))
	var batches atomic.Int32
	front := mock(t, func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawPath = strings.Replace(r.URL.RawPath, "%20", " ", 1)
		if strings.HasSuffix(r.URL.Path, "/v1/batch") {
			batches.Add(1)
		}
		proxy.ServeHTTP(w, r)
	})
	ctx, c := bounded(t), connect(t, front+"/my%20store/")
	next := pull(t, c.WatchPrefix(ctx, "a", client.Initial()))
	testkit.Value(next())
	lock := testkit.Value(c.Lock(ctx, "l"))
	testkit.Value(lock.Put(ctx, "a b/c", []byte("1")))
	check(t, lock.Unlock(ctx))
	equal(t, testkit.Value(next()).Changes[0].Key, "a b/c")
	equal(t, string(testkit.Value(c.Get(ctx, "a b/c")).Value), "1")
	wantError(t, errorOf(c.Get(ctx, "absent")), client.ErrNotFound)
	addConcurrently(t, c, "count", 16, func(int64) bool { return batches.Load() < 3 && ctx.Err() == nil })
	equal(t, batches.Load() >= 3, true)
	backup := testkit.Value(c.Backup(ctx))
	defer backup.Close()
	equal(t, testkit.Value(io.Copy(io.Discard, backup)), backup.Size)
}

func TestAWrongPathIsNoAbsentKey(t *testing.T) {
	t.Parallel()
	for _, endpoint := range []string{testcluster.Start(t, 1).URL(0), mock(t, http.NotFound)} {
		err := errorOf(connect(t, endpoint+"/wrong").Get(bounded(t), "a"))
		if err == nil || errors.Is(err, client.ErrNotFound) || !strings.Contains(err.Error(), "path") {
			t.Errorf("got %v, want a complaint about the path", err)
		}
	}
}

func TestACancelledCallFinishesItsHandshake(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	var logged strings.Builder
	var closed atomic.Int32
	node := httptest.NewUnstartedServer(http.HandlerFunc(hang))
	node.Config.ErrorLog = log.New(&logged, "", 0)
	node.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed.Add(1)
		}
	}
	node.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		cancel()
		<-returned
		return nil, nil //nolint:nilnil // It keeps the server's config.
	}}
	node.StartTLS()
	defer node.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: node.Certificate().Raw}), 0o600))

	c := connectWith(t, client.Config{Endpoints: []string{node.URL}, CAFile: caFile})
	err := errorOf(c.Lock(ctx, "l"))
	close(returned)
	wantError(t, err, client.ErrNotApplied)
	c.Close()
	eventually(t, "the node has seen the connection end", func() bool { return closed.Load() > 0 })
	equal(t, logged.String(), "")
}
