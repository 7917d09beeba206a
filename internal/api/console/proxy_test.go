package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

func TestConsoleBehindAPath(t *testing.T) {
	t.Parallel()
	node, err := url.Parse(testcluster.Start(t, 1).URL(0))
	if err != nil {
		t.Fatal(err)
	}
	front := httptest.NewServer(http.StripPrefix("/store", httputil.NewSingleHostReverseProxy(node)))
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	b := open(t, front.URL+"/store/#keys")
	b.click("#new-key")
	b.fill("#key", "behind/a/path")
	b.fill("#value", "1")
	b.save()
	b.lists("#keys tr", "behind/")
}
