//go:build linux

package faulttest

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// startUnder starts a cluster whose nodes run under a command.
func startUnder(t testing.TB, size int, prefix ...string) *cluster {
	t.Helper()
	c := layOut(t, size, nil)
	for _, n := range c.Nodes {
		n.Prefix = prefix
	}
	c.start(c.Nodes...)
	c.waitView(c.Nodes...)
	return c
}

// checkResidentPeak reports a node's peak memory, and fails if that passes a limit.
func checkResidentPeak(b *testing.B, n *node, limitMiB float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
	must(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kibibytes, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	must(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(kibibytes/1024, "peak-RSS-MiB")
	if kibibytes/1024 > limitMiB {
		b.Errorf("the node took %.0f MiB; want at most %.0f", kibibytes/1024, limitMiB)
	}
}

func openWatch(t testing.TB, n *node, query string) *http.Response {
	t.Helper()
	out, err := http.NewRequestWithContext(t.Context(), http.MethodGet, n.URL()+"/v1/watch?"+query, nil)
	must(t, err)
	in, err := web.Do(out)
	must(t, err)
	return in
}

func TestWatchersLeaveFilesForTheNode(t *testing.T) {
	needProgram(t, "prlimit")
	t.Parallel()
	c := startUnder(t, 1, "prlimit", "--nofile=256:256")
	n, statuses := c.Nodes[0], map[int]int{}
	c.put(n, "a", "1")
	for range 300 {
		in := openWatch(t, n, "key=a")
		defer in.Body.Close()
		statuses[in.StatusCode]++
	}
	if statuses[200] < 100 || statuses[200]+statuses[429] != 300 {
		t.Errorf("the watchers got %v", statuses)
	}
	probe, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}).Get(n.URL() + "/healthz")
	must(t, err)
	defer probe.Body.Close()
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.PID()))
	must(t, err)
	if probe.StatusCode != 200 || len(open) > 256-64 || !strings.Contains(n.Log(), "limit of open files") {
		t.Errorf("/healthz gives %d with %d files open, or the warning is missing", probe.StatusCode, len(open))
	}
}

// BenchmarkWatchedSweep deletes a large prefix under the eyes of many watchers.
func BenchmarkWatchedSweep(b *testing.B) {
	const watchers, keys, batch = 1000, 50_000, 1000
	c := startUnder(b, 3, "env", "GOMEMLIMIT=1GiB")
	n, epoch := c.Nodes[0], c.waitView(c.Nodes...).Epoch
	for b.Loop() {
		for first := 0; first < keys; first += batch {
			var frames strings.Builder
			for i := range batch {
				fmt.Fprintf(&frames, "PUT /v1/kv/swept/%06d 1\nv\n", first+i)
			}
			request{method: "POST", path: "/v1/batch", body: frames.String(), timeout: patience}.send(n)
		}
		var readers sync.WaitGroup
		for range watchers {
			in := openWatch(b, n, "prefix=swept/")
			readers.Go(func() {
				defer in.Body.Close()
				// An event has an object for each key, and one around them.
				for lines, objects := bufio.NewReaderSize(in.Body, 64<<10), 0; objects != keys+1; {
					part, err := lines.ReadSlice('\n')
					objects += bytes.Count(part, []byte("{"))
					if len(part) == 0 || err == nil && objects > 0 && objects != keys+1 {
						b.Errorf("a watcher got %d objects, and %v", objects, err)
						return
					}
				}
			})
		}
		began := time.Now()
		if a := (request{method: "DELETE", path: "/v1/kv?prefix=swept/"}).settle(n); !a.ok() {
			b.Fatal(a)
		}
		readers.Wait()
		b.ReportMetric(time.Since(began).Seconds(), "delivery-s")
	}
	b.ReportMetric(float64(len(c.waitView(c.Nodes...).ElectionsAfter(epoch))), "view-changes")
	checkResidentPeak(b, n, 400)
}

// selfSigned returns the settings that turn HTTPS on.
func selfSigned(t testing.TB) settings {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
	return settings{"http.tls.cert_file": file, "http.tls.key_file": file}
}

// stalledStreams opens HTTP/2 with a shut window, and sends as many requests as it may.
func stalledStreams() []byte {
	out := bytes.NewBufferString(http2.ClientPreface)
	var head bytes.Buffer
	framer, encoder := http2.NewFramer(out, nil), hpack.NewEncoder(&head)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}) // A buffer takes everything.
	for id := uint32(1); id < 500; id += 2 {
		head.Reset()
		for _, field := range [][2]string{{":method", "GET"}, {":scheme", "https"}, {":path", "/healthz"}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		for i := range 100 {
			_ = encoder.WriteField(hpack.HeaderField{Name: fmt.Sprintf("%x", i)})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: head.Bytes(), EndStream: true, EndHeaders: true})
	}
	return out.Bytes()
}

// BenchmarkStalledClients opens connections that send part of a request, or take no
// answer, and then asks for the node's health.
func BenchmarkStalledClients(b *testing.B) {
	head := func(fields int) []byte {
		text := []byte("GET /v1/status HTTP/1.1\r\n")
		for i := range fields {
			text = fmt.Appendf(text, "%x:\r\n", i)
		}
		return text
	}
	for _, load := range []struct {
		name, protocol string
		connections    int
		sent           []byte
	}{
		{"LargeHeads", "", 19_000, head(4900)},
		{"SmallHeads", "", 19_000, head(55)},
		{"TLS", "http/1.1", 12_000, head(55)},
		{"HTTP2", "h2", 1000, stalledStreams()},
	} {
		b.Run(load.name, func(b *testing.B) {
			scheme, config := "http://", settings(nil)
			secure := &tls.Config{InsecureSkipVerify: true, NextProtos: []string{load.protocol}, CurvePreferences: []tls.CurveID{tls.X25519}}
			if load.protocol != "" {
				scheme, config = "https://", selfSigned(b)
			}
			c := layOut(b, 1, config)
			n := c.Nodes[0]
			n.Prefix = []string{"env", "GOMEMLIMIT=1GiB"}
			c.start(n)
			probe := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}, Timeout: patience}
			healthy := func() error {
				in, err := probe.Get(scheme + n.HTTP + "/healthz")
				if err != nil {
					return err
				}
				return in.Body.Close()
			}
			eventually(b, healthy, n)
			for b.Loop() {
				for range load.connections {
					conn, err := net.DialTimeout("tcp", n.HTTP, patience)
					must(b, err)
					b.Cleanup(func() { conn.Close() })
					must(b, conn.SetDeadline(time.Now().Add(patience)))
					if load.protocol == "" {
						_, _ = conn.Write(load.sent) // The node may hang up.
					} else {
						_, _ = tls.Client(conn, secure).Write(load.sent)
					}
				}
				must(b, healthy())
			}
			checkResidentPeak(b, n, 1024)
		})
	}
}
