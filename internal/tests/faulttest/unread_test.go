//go:build linux

package faulttest

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// BenchmarkUnreadAnswers reports a node's peak memory while clients ask for answers
// that JSON makes six times as large, and do not read them.
func BenchmarkUnreadAnswers(b *testing.B) {
	const clients = 100
	fetch := `{"then":[{"op":"get","key":"z/0"},{"op":"get","key":"z/1"},{"op":"get","key":"z/2"},{"op":"get","key":"z/3"}]}`
	for name, r := range map[string]request{
		"transactions": {method: "POST", path: "/v1/txn", body: fetch},
		"keyed":        {method: "POST", path: "/v1/txn", body: fetch, idempotencyKey: "key"},
		"lists":        {method: "GET", path: "/v1/kv?prefix=z/"},
	} {
		b.Run(name, func(b *testing.B) {
			n := startUnder(b, 1, "env", "GOMEMLIMIT=1GiB").Nodes[0]
			for i := range 4 {
				if a := (request{method: "PUT", path: fmt.Sprint("/v1/kv/z/", i), body: string(make([]byte, 1<<20))}).settle(n); !a.ok() {
					b.Fatal(a)
				}
			}
			statuses := map[int]float64{}
			for b.Loop() {
				conns := make([]net.Conn, clients)
				for i := range conns {
					conns[i] = r.leaveUnread(b, n, i/2) // Every other keyed one is a repeat.
				}
				for _, conn := range conns {
					var status int
					_, err := fmt.Fscanf(conn, "HTTP/1.1 %d", &status)
					must(b, err)
					statuses[status]++
				}
				for _, conn := range conns {
					conn.Close()
				}
			}
			checkResidentPeak(b, n, 700)
			for status, count := range statuses {
				b.ReportMetric(count/float64(b.N), fmt.Sprint("status-", status))
			}
		})
	}
}

// leaveUnread sends r on a connection of its own, with a number after its idempotency key.
func (r request) leaveUnread(t testing.TB, n *node, number int) net.Conn {
	out, err := http.NewRequestWithContext(t.Context(), r.method, n.URL()+r.path, strings.NewReader(r.body))
	must(t, err)
	if r.idempotencyKey != "" {
		out.Header.Set("Idempotency-Key", fmt.Sprint(r.idempotencyKey, number))
	}
	conn, err := net.Dial("tcp", n.HTTP)
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	must(t, out.Write(conn))
	return conn
}
