package clienttest

import (
	"context"
	"runtime"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

// BenchmarkCalls is for profiling the client. Its figures include a node in the
// same process.
func BenchmarkCalls(b *testing.B) {
	c := must(client.New(client.Config{Endpoints: testcluster.Start(b, 1).Endpoints()}))
	defer c.Close()
	ctx, value := context.Background(), make([]byte, 256)
	must(c.Put(ctx, "key", value))
	for name, call := range map[string]func(){
		"get": func() { must(c.Get(ctx, "key")) },
		"put": func() { must(c.Put(ctx, "key", value)) },
	} {
		b.Run(name+"/lone", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
		b.Run(name+"/64", func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					call()
				}
			})
		})
	}
}
