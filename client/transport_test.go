package client_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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

func TestATokenLeavesInTheClearOnlyForANodeThatServesPlainHTTP(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("0.0.0.0 stands for another machine here, and only Linux is known to take it for loopback")
	}
	for name, want := range map[string]struct {
		speaksTLS, hangsUp bool
		requests           string
	}{
		"plain":                   {requests: "[/healthz ][/v1/kv/k Bearer secret][/v1/kv/k Bearer secret]"},
		"a request to each dial":  {hangsUp: true, requests: "[/healthz ][/v1/kv/k Bearer secret][/healthz ][/v1/kv/k Bearer secret]"},
		"the answer of TLS nodes": {speaksTLS: true},
	} {
		t.Run(name, func(t *testing.T) {
			seen := make(chan string, 100)
			node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				seen <- fmt.Sprint([]string{r.URL.Path, r.Header.Get("Authorization")})
				w.Header().Set("Latchkey-Revision", "1")
				w.Header().Set("ETag", `"1"`)
				if want.hangsUp || want.speaksTLS {
					w.Header().Set("Connection", "close")
				}
				if want.speaksTLS {
					w.WriteHeader(http.StatusBadRequest)
				}
				_, _ = w.Write([]byte("ok"))
			}))
			endpoint := strings.Replace(node.Listener.Addr().String(), "127.0.0.1", "0.0.0.0", 1)
			c, err := client.New(client.Config{Endpoints: []string{endpoint}, Token: "secret", Timeout: time.Second})
			if err != nil {
				t.Fatal(err)
			}
			for range 2 {
				_, err = c.Get(t.Context(), "k")
			}
			c.Close()
			node.Close()
			close(seen)
			var requests strings.Builder
			for request := range seen {
				requests.WriteString(request)
			}
			if got := requests.String(); want.speaksTLS && (strings.Contains(got, "secret") || !strings.Contains(fmt.Sprint(err), "https://")) ||
				!want.speaksTLS && (got != want.requests || err != nil) {
				t.Errorf("the node gets %s, and the call %v", got, err)
			}
		})
	}
}
