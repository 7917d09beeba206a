package door_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/latchkey-kv/latchkey/internal/api/door"
)

// These tests fail if a library no longer does what the door's charges assume.

type readRecorder struct {
	net.Conn
	sizes chan int
}

func (r readRecorder) Read(p []byte) (int, error) {
	r.sizes <- len(p)
	return r.Conn.Read(p)
}

type recordingListener struct {
	net.Listener
	sizes chan int
}

func (l recordingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return readRecorder{conn, l.sizes}, err
}

func TestNetHTTPReadsHeadsThroughFourKibibytesAndLooksForAHangUpWithOneByte(t *testing.T) {
	h, sizes := newHouse(t, false), make(chan int, 100)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.must(err)
	server := &http.Server{ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })}
	go func() { _ = server.Serve(recordingListener{listener, sizes}) }()
	defer server.Close()
	h.addr = listener.Addr().String()
	h.send(h.dialTCP(), small)
	if got := fmt.Sprint(<-sizes, <-sizes); got != "4096 1" {
		t.Errorf("its reads have the sizes %s", got)
	}
}

// It measures the whole process, and so is not parallel.
func TestAParsedHeadTakesNoMoreThanItsCharge(t *testing.T) {
	const fields, heads = 3000, 20
	head := "GET / HTTP/1.1\r\n"
	var lines strings.Builder
	for i := range fields {
		fmt.Fprintf(&lines, "%x:\r\n", i)
	}
	head += lines.String() + "\r\n"
	var before, after runtime.MemStats
	runtime.GC() // What earlier tests have left in pools outlasts one collection.
	runtime.GC()
	runtime.ReadMemStats(&before)
	var kept []*http.Request
	for range heads {
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head)))
		if err != nil {
			t.Fatal(err)
		}
		kept = append(kept, r)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if each := (int(after.HeapAlloc) - int(before.HeapAlloc)) / len(kept); each > 2*len(head)+128*fields || each < 10*len(head) {
		t.Errorf("a head of %d bytes takes %d", len(head), each)
	}
	runtime.KeepAlive(kept)
}

// serveGRPC returns a client of a real server, whose one handler serves every method.
func (h *house) serveGRPC(handler grpc.StreamHandler) *grpc.ClientConn {
	server := grpc.NewServer(grpc.UnknownServiceHandler(handler), grpc.StaticStreamWindowSize(door.GRPCWindowBytes), grpc.StaticConnWindowSize(1<<20))
	go func() { _ = server.Serve(h.grpc) }()
	h.t.Cleanup(server.Stop)
	client, err := grpc.NewClient(h.addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	h.must(err)
	h.t.Cleanup(func() { client.Close() })
	return client
}

var bothWays = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

func TestGRPCEndsAStreamOnTheWireOnlyOnceItsAnswerHasLeft(t *testing.T) {
	h, handled := newGRPCHouse(t, false).open(), make(chan struct{})
	client := h.serveGRPC(func(_ any, stream grpc.ServerStream) error {
		defer close(handled)
		return stream.SendMsg(wrapperspb.Bytes(make([]byte, 1<<20)))
	})
	stream, err := client.NewStream(t.Context(), bothWays, "/a/b")
	h.must(err)
	<-handled
	_, err = stream.Header()
	h.must(err)
	unread := h.ConnectionBytes.Used()
	h.must(stream.RecvMsg(new(wrapperspb.BytesValue)))
	if err := stream.RecvMsg(nil); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	h.await("the call is given back", func() bool { return h.ConnectionBytes.Used() == unread-callBytes })
}

func TestGRPCTakesOneWindowOfMessagesThatItsHandlerDoesNotRead(t *testing.T) {
	h := newGRPCHouse(t, false).open()
	client := h.serveGRPC(func(_ any, stream grpc.ServerStream) error {
		<-stream.Context().Done()
		return nil
	})
	ctx, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer stop()
	stream, err := client.NewStream(ctx, bothWays, "/a/b")
	sent := 0
	for ; err == nil && sent < 1<<20; sent += 1 << 10 {
		err = stream.SendMsg(wrapperspb.Bytes(make([]byte, 1<<10)))
	}
	if sent > 3*door.GRPCWindowBytes { // The client itself queues one window more.
		t.Errorf("%d bytes were taken", sent)
	}
}
