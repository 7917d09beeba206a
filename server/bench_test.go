package server_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

// BenchmarkBatch measures one operation of 256 bytes, in batches of 256, on one node.
func BenchmarkBatch(b *testing.B) {
	const size = 256
	url := testcluster.Start(b, 1).URL(0) + "/v1/batch"
	for _, c := range [][2]string{{"PUT", strings.Repeat("v", 256)}, {"GET", ""}} {
		var frames strings.Builder
		for i := range size {
			frames.WriteString(frame(c[0]+" /v1/kv/key"+strconv.Itoa(i), c[1]))
		}
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for done := 0; done < b.N; done += size {
				response, err := http.Post(url, "", strings.NewReader(frames.String()))
				must(b, err)
				_, err = io.Copy(io.Discard, response.Body)
				must(b, err)
				equal(b, "status", response.StatusCode, http.StatusOK)
				response.Body.Close()
			}
		})
	}
}

// BenchmarkSingle measures a request of its own, with a value of 256 bytes, on one
// node. The client's allocations are counted too.
func BenchmarkSingle(b *testing.B) {
	url := testcluster.Start(b, 1).URL(0) + "/v1/kv/key"
	for _, c := range [][2]string{{"PUT", strings.Repeat("v", 256)}, {"GET", ""}} {
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				request, err := http.NewRequestWithContext(b.Context(), c[0], url, strings.NewReader(c[1]))
				must(b, err)
				response, err := http.DefaultClient.Do(request)
				must(b, err)
				_, err = io.Copy(io.Discard, response.Body)
				must(b, err)
				equal(b, "class of status", response.StatusCode/100, 2)
				response.Body.Close()
			}
		})
	}
}
