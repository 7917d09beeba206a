package client_test

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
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

func TestAnAttemptThatTheTimeoutCutsShortHidesNoEarlierCause(t *testing.T) {
	var asked atomic.Bool
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Swap(true) {
			<-r.Context().Done()
			return
		}
		http.Error(w, `{"code": "overloaded", "detail": "too many watchers"}`, http.StatusTooManyRequests)
	}))
	defer node.Close()
	c := testkit.Value(client.New(client.Config{Endpoints: []string{node.URL}, Timeout: 3 * time.Second}))
	defer c.Close()
	if _, err := c.Get(t.Context(), "k"); !errors.Is(err, client.ErrOverloaded) || !strings.Contains(err.Error(), "too many watchers") {
		t.Fatalf("the call ends with %v", err)
	}
}

func TestARefusedHandshakeDoesNotLastTheWholeTimeout(t *testing.T) {
	node := httptest.NewUnstartedServer(http.NotFoundHandler())
	node.TLS, node.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	node.StartTLS()
	defer node.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: node.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	c := testkit.Value(client.New(client.Config{Endpoints: []string{node.URL}, CAFile: authority, Timeout: time.Minute}))
	defer c.Close()
	if _, err := c.Get(t.Context(), "k"); !strings.Contains(fmt.Sprint(err), "cannot connect") || !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Fatalf("the call ends with %v", err)
	}
}
