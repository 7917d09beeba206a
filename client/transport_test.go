package client_test

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
)

func TestCallsShareAConnectionUntilTheNodeClosesIt(t *testing.T) {
	var dials atomic.Int32
	node := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Latchkey-Revision", "1")
		w.Header().Set("ETag", `"1"`)
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = w.Write([]byte("{}"))
	}))
	node.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dials.Add(1)
		}
	}
	node.Start()
	defer node.Close()
	c, err := client.New(client.Config{Endpoints: []string{node.URL}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for range 10 {
		if _, err := c.Get(t.Context(), "k"); err != nil {
			t.Fatal(err)
		}
	}
	if n := dials.Load(); n != 1 {
		t.Fatalf("ten calls in turn took %d connections", n)
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux delivers a hang-up on loopback at once")
	}
	node.CloseClientConnections()
	if _, err := c.Put(t.Context(), "k", nil); err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
		t.Fatalf("a refused write after a hang-up gives %v; want the refusal alone", err)
	}
}
