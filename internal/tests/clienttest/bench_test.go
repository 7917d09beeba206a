package clienttest

import (
	"context"
	"runtime"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// BenchmarkCalls is for profiling the client. Its figures include a node in the
// same process.
func BenchmarkCalls(b *testing.B) {
	c := testkit.Value(client.New(client.Config{Endpoints: testcluster.Start(b, 1).Endpoints()}))
	defer c.Close()
	ctx, value := context.Background(), make([]byte, 256)
	testkit.Value(c.Put(ctx, "key", value))
	measure(b, "get", func() { testkit.Value(c.Get(ctx, "key")) })
	measure(b, "put", func() { testkit.Value(c.Put(ctx, "key", value)) })
}

// BenchmarkReads shows what a majority's answer costs a read, beside a lease. Its
// figures include three nodes in the same process.
func BenchmarkReads(b *testing.B) {
	c := testkit.Value(client.New(client.Config{Endpoints: testcluster.Start(b, 3).Endpoints()}))
	defer c.Close()
	testkit.Value(c.Put(b.Context(), "key", make([]byte, 256)))
	for _, consistency := range []client.Consistency{client.Quorum, client.Lease} {
		option := client.WithConsistency(consistency)
		measure(b, string(consistency), func() { testkit.Value(c.Get(context.Background(), "key", option)) })
	}
}

func measure(b *testing.B, name string, call func()) {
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
