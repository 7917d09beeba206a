//go:build linux

package faulttest

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// A greed is the clients of one node's etcd port, whose requests are small and ask for much.
type greed struct {
	*testing.B
	n       *node
	ctx     context.Context
	refused atomic.Int64
}

var greedyInputs = []struct {
	name string
	run  func(*greed)
}{
	{"GatewayWatchers", (*greed).gatewayWatchers},
	{"Transactions", (*greed).transactions},
	{"NestedTransactions", (*greed).nestedTransactions},
	{"GatewayTransactions", (*greed).gatewayTransactions},
	{"HTTPTransactions", (*greed).httpTransactions},
	{"OverlappingRanges", func(g *greed) { g.overlappingRanges(10_000) }},
	{"Streams", func(g *greed) { g.streams(10_000) }},
	{"Together", (*greed).together},
}

// BenchmarkGreedyInputs fails if a node takes over 1.2 GiB under a limit of 1 GiB, or leaves the view.
// One more client makes small writes meanwhile.
func BenchmarkGreedyInputs(b *testing.B) {
	for _, input := range greedyInputs {
		b.Run(input.name, func(b *testing.B) {
			local, err := localcluster.New(localcluster.Config{Binary: program(b), Dir: b.TempDir(), Size: 3, Etcd: true})
			must(b, err)
			b.Cleanup(local.Close)
			c := &cluster{Cluster: local, t: b}
			for _, n := range c.Nodes {
				n.Prefix = []string{"env", "GOMEMLIMIT=1GiB"}
			}
			c.start(c.Nodes...)
			epoch := c.waitView(c.Nodes...).Epoch
			ctx, stop := context.WithTimeout(b.Context(), 5*time.Minute)
			g := &greed{B: b, n: c.Nodes[0], ctx: ctx}
			var peakMiB float64
			var slowest time.Duration
			var probes sync.WaitGroup
			probes.Go(func() { g.every(20*time.Millisecond, func() { peakMiB = max(peakMiB, anonymousMiB(g.n)) }) })
			probes.Go(func() {
				g.every(50*time.Millisecond, func() {
					began := time.Now()
					request{method: "PUT", path: "/v1/kv/small", body: "write"}.settle(g.n)
					slowest = max(slowest, time.Since(began))
				})
			})
			for b.Loop() {
				input.run(g)
			}
			stop()
			probes.Wait()
			elections := c.waitView(c.Nodes...).ElectionsAfter(epoch)
			b.ReportMetric(peakMiB, "peak-RssAnon-MiB")
			b.ReportMetric(float64(len(elections)), "view-changes")
			b.ReportMetric(slowest.Seconds()*1000, "small-max-ms")
			b.ReportMetric(float64(g.refused.Load()), "refused")
			if peakMiB > 1.2*1024 || len(elections) > 0 {
				b.Errorf("the node took %.0f MiB, a small write took %v, and there were the elections %+v", peakMiB, slowest, elections)
			}
		})
	}
}

// anonymousMiB leaves out the mapped files, whose pages the kernel can take back. It is zero for a node that has died.
func anonymousMiB(n *node) float64 {
	report, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
	_, rest, _ := strings.Cut(string(report), "RssAnon:")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kibibytes, _ := strconv.ParseFloat(number, 64)
	return kibibytes / 1024
}

func (g *greed) every(interval time.Duration, do func()) {
	for ; g.ctx.Err() == nil; time.Sleep(interval) {
		do()
	}
}

// ok reports whether a call has succeeded. It counts one that was refused for want of room, and fails for any other error.
func (g *greed) ok(err error) bool {
	if code := grpcstatus.Code(err); code == codes.ResourceExhausted || code == codes.Unavailable {
		g.refused.Add(1)
	} else if err != nil && !g.Failed() {
		g.Error(err)
	}
	return err == nil
}

func (g *greed) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient(g.n.Etcd, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30)))
	must(g, err)
	g.Cleanup(func() { conn.Close() })
	return conn
}

// write repeats a transaction of puts while it is refused.
func (g *greed) write(kv pb.KVClient, format string, first, keys int) {
	txn := new(pb.TxnRequest)
	for i := range keys {
		put := &pb.PutRequest{Key: fmt.Appendf(nil, format, first+i), Value: []byte("value")}
		txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
	}
	for !g.Failed() && g.ctx.Err() == nil {
		if _, err := kv.Txn(g.ctx, txn); g.ok(err) {
			return
		}
	}
}

func (g *greed) post(path, body string) (*http.Response, error) {
	out, err := http.NewRequestWithContext(g.ctx, http.MethodPost, "http://"+g.n.Etcd+path, strings.NewReader(body))
	must(g, err)
	return web.Do(out)
}

func atOnce(clients int, do func(i int)) {
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

// gatewayWatchers read promptly, and get one delete of 100,000 keys.
func (g *greed) gatewayWatchers() {
	const watchers, keys = 200, 100_000
	kv := pb.NewKVClient(g.dial())
	for first := 0; first < keys; first += 1000 {
		g.write(kv, "g/%06d", first, 1000)
	}
	var readers sync.WaitGroup
	for range watchers {
		in, err := g.post("/v3/watch", `{"create_request":{"key":"Zy8=","range_end":"ZzA="}}`)
		must(g, err)
		lines := bufio.NewReaderSize(in.Body, 64<<10)
		_, err = lines.ReadSlice('\n')
		must(g, err)
		readers.Go(func() {
			defer in.Body.Close()
			objects := 0
			for err := bufio.ErrBufferFull; err == bufio.ErrBufferFull; { //nolint:errorlint // It is returned as it is.
				var part []byte
				part, err = lines.ReadSlice('\n')
				objects += bytes.Count(part, []byte("{"))
			}
			if objects != 3+2*keys { // Each event has a key in it.
				g.Errorf("a watcher got %d objects", objects)
			}
		})
	}
	_, err := kv.DeleteRange(g.ctx, &pb.DeleteRangeRequest{Key: []byte("g/"), RangeEnd: []byte("g0")})
	must(g, err)
	readers.Wait()
}

func (g *greed) sendAtOnce(txn *pb.TxnRequest) {
	kvs := []pb.KVClient{pb.NewKVClient(g.dial()), pb.NewKVClient(g.dial()), pb.NewKVClient(g.dial()), pb.NewKVClient(g.dial())}
	atOnce(8000, func(i int) {
		if _, err := kvs[i%len(kvs)].Txn(g.ctx, txn); grpcstatus.Code(err) == codes.InvalidArgument {
			g.refused.Add(1)
		} else {
			g.ok(err)
		}
	})
}

// transactions have 1,000 gets each, in under 8 KiB.
func (g *greed) transactions() {
	get := &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: []byte("k")}}}
	g.sendAtOnce(&pb.TxnRequest{Success: slices.Repeat([]*pb.RequestOp{get}, 1000)})
}

// nestedTransactions are 1,000 deep.
func (g *greed) nestedTransactions() {
	txn := new(pb.TxnRequest)
	for range 1000 {
		txn = &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestTxn{RequestTxn: txn}}}}
	}
	g.sendAtOnce(txn)
}

// gatewayTransactions are under 8 KiB each, of empty entries or of brackets.
func (g *greed) gatewayTransactions() {
	entries := "[" + strings.Repeat("{},", 1000) + "{}]"
	bodies := []string{`{"compare":` + entries + `,"success":` + entries + "}", `{"a":` + strings.Repeat("[", 4000) + strings.Repeat("]", 4000) + "}"}
	atOnce(4000, func(i int) {
		in, err := g.post("/v3/kv/txn", bodies[i%len(bodies)])
		if err == nil {
			_, err = io.Copy(io.Discard, in.Body)
			in.Body.Close()
		}
		if err != nil || in.StatusCode != http.StatusOK {
			g.refused.Add(1)
		}
	})
}

// httpTransactions have as many gets as fit in 8 KiB.
func (g *greed) httpTransactions() {
	body := `{"then":[` + strings.Repeat(`{"op":"get","key":"k"},`, 350) + `{"op":"get","key":"k"}]}`
	atOnce(4000, func(int) {
		if !(request{method: "POST", path: "/v1/txn", body: body}).send(g.n).ok() {
			g.refused.Add(1)
		}
	})
}

// watch opens watches on one stream, and returns a wait for so many events in all.
func (g *greed) watch(conn *grpc.ClientConn, watches int, start func(i int) string, end string) (await func(events int)) {
	ctx, hangUp := context.WithCancel(g.ctx)
	stream, err := pb.NewWatchClient(conn).Watch(ctx)
	for i := 0; i < watches && err == nil; i++ {
		create := &pb.WatchCreateRequest{Key: []byte(start(i)), RangeEnd: []byte(end)}
		if err = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}); err == nil {
			_, err = stream.Recv()
		}
	}
	return func(events int) {
		defer hangUp()
		for events > 0 && err == nil {
			var got *pb.WatchResponse
			got, err = stream.Recv()
			events -= len(got.GetEvents())
		}
		if err != nil && !g.Failed() {
			g.Errorf("with %d events to come: %v", events, err)
		}
	}
}

// overlappingRanges all have the keys of one transaction of 1,000 puts.
func (g *greed) overlappingRanges(watches int) {
	const streams, keys = 100, 1000
	conn, waits := g.dial(), make([]func(int), streams)
	atOnce(streams, func(s int) {
		waits[s] = g.watch(conn, watches/streams, func(i int) string { return fmt.Sprintf("o/a%d-%d", s, i) }, "o/z")
	})
	g.write(pb.NewKVClient(g.dial()), "o/k%d", 0, keys)
	atOnce(streams, func(s int) { waits[s](watches / streams * keys) })
}

// streams watch one prefix, which gets 50 puts a second for 5 seconds.
func (g *greed) streams(streams int) {
	const puts = 250
	conns := make([]*grpc.ClientConn, 50)
	for i := range conns {
		conns[i] = g.dial()
	}
	var open, done sync.WaitGroup
	open.Add(streams)
	for i := range streams {
		done.Go(func() {
			await := g.watch(conns[i%len(conns)], 1, func(int) string { return "s/" }, "s0")
			open.Done()
			await(puts)
		})
	}
	open.Wait()
	kv, ticks := pb.NewKVClient(g.dial()), time.Tick(20*time.Millisecond)
	for i := range puts {
		<-ticks
		g.write(kv, "s/%d", i, 1)
	}
	done.Wait()
}

// together has the inputs share the node's 10,000 watches.
func (g *greed) together() {
	inputs := []func(){g.gatewayWatchers, func() { g.overlappingRanges(4800) }, func() { g.streams(4800) }, func() {
		time.Sleep(3 * time.Second) // The others are then under way.
		g.transactions()
		g.gatewayTransactions()
	}}
	atOnce(len(inputs), func(i int) { inputs[i]() })
}
