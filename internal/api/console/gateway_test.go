package console_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

// A gateway stands between a browser and a node, and can meddle with the node's answers.
type gateway struct {
	url string
	// meddlers has, for a path, the meddler of its answers.
	meddlers sync.Map
}

// A meddler gets the node's answer, and sends the browser what it likes.
type meddler func(w http.ResponseWriter, r *http.Request, answer []byte)

// writes is the path of all that the console writes.
const writes = "/v1/batch"

func startGateway(t *testing.T, node api) *gateway {
	target, err := url.Parse(string(node))
	must(t, err)
	g, proxy := new(gateway), httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // Browsers hang up all the time.
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		meddle, found := g.meddlers.Load(r.URL.Path)
		if !found {
			proxy.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		meddle.(meddler)(w, r, answer.Body.Bytes())
	}))
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	g.url = front.URL
	return g
}

// openThroughGateway starts a node, and opens a place of its console.
func openThroughGateway(t *testing.T, place string) (*chromeTab, api, *gateway) {
	t.Helper()
	node := api(testcluster.Start(t, 1).URL(0))
	g := startGateway(t, node)
	return open(t, g.url+"/#"+place), node, g
}

// meddle lasts until stop is called.
func (g *gateway) meddle(path string, m meddler) (stop func()) {
	g.meddlers.Store(path, m)
	return func() { g.meddlers.Delete(path) }
}

// hold keeps answers back until release is called, or the browser gives up.
func (g *gateway) hold(path string) (release func()) {
	released := make(chan struct{})
	stop := g.meddle(path, func(w http.ResponseWriter, r *http.Request, answer []byte) {
		select {
		case <-released:
			_, _ = w.Write(answer) // It fails if the browser has gone.
		case <-r.Context().Done():
		}
	})
	return func() { stop(); close(released) }
}

// lose gives a gateway's own error in place of each answer.
func (g *gateway) lose(path string) (stop func()) {
	return g.meddle(path, func(w http.ResponseWriter, _ *http.Request, _ []byte) {
		http.Error(w, `{"message":"Endpoint request timed out"}`, http.StatusGatewayTimeout)
	})
}
