//go:build linux

package shaper

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestProxyHoldsBytesBackBothWaysAndChangesNone(t *testing.T) {
	const least = 50 * time.Millisecond
	sent := bytes.Repeat([]byte("0123456789"), chunkBytes)
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	defer echo.Close()
	for name, shapeAt := range map[string]func(elapsed time.Duration) Shape{
		"delay": func(time.Duration) Shape { return Shape{Delay: least / 2} },
		"rate":  func(time.Duration) Shape { return Shape{BitsPerSecond: 2 * 8 * len(sent) * int(time.Second/least)} },
		"cut":   func(elapsed time.Duration) Shape { return Shape{Cut: elapsed < least} },
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Now()
			shape := func() Shape { return shapeAt(time.Since(start)) }
			p, err := startProxy(t.Context(), "127.0.0.1:0", echo.Listener.Addr().String(),
				func(net.Conn) (there, back func() Shape) { return shape, shape })
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(p.work.Wait)
			response, err := http.Post("http://"+p.listener.Addr().String(), "", bytes.NewReader(sent))
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			got, err := io.ReadAll(response.Body)
			if took := time.Since(start); err != nil || !bytes.Equal(got, sent) || took < least {
				t.Errorf("%d bytes of %d came back after %v (%v), want the same ones after %v at least", len(got), len(sent), took, err, least)
			}
		})
	}
}
