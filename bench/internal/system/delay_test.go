package system

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestProxyDelaysBothWaysAndChangesNothing(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	defer echo.Close()
	const delay = 25 * time.Millisecond
	proxy, err := startDelayProxy("127.0.0.1:0", echo.Listener.Addr().String(), delay)
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.close()

	sent := strings.Repeat("0123456789", chunkBytes)
	start := time.Now()
	got, err := newHTTP("http://"+proxy.addr, "", nil).Call(t.Context(), http.MethodPut, "/", []byte(sent))
	if err != nil || string(got) != sent {
		t.Fatalf("got %d bytes of %d back, or not the same ones: %v", len(got), len(sent), err)
	}
	if took := time.Since(start); took < 2*delay {
		t.Errorf("a round trip took %s, which is less than twice %s", took, delay)
	}
}
