package etcd

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// A stalledStream queues messages as gRPC does, and sends none.
type stalledStream struct {
	grpc.ServerStream
	queue   chan mem.BufferSlice
	hangUps chan struct{}
}

func (s *stalledStream) SendMsg(message any) error {
	data, err := codec{}.Marshal(message)
	data.Ref()
	data.Free()
	s.queue <- data
	return err
}

func stall(t *testing.T, client context.Context) (*admittedStream, *stalledStream) {
	s := &stalledStream{queue: make(chan mem.BufferSlice, 1000), hangUps: make(chan struct{}, 1)}
	c := &call{
		Server: &Server{config: Config{TransferTimeout: time.Second}}, client: client,
		origin: &origin{life: t.Context(), hangUp: func() { s.hangUps <- struct{}{} }},
	}
	return &admittedStream{ServerStream: s, ctx: context.WithValue(client, callKey{}, c)}, s
}

func TestAnAnswerThatCrossesItsCancellationIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, cancel := context.WithCancel(t.Context())
		stream, s := stall(t, client)
		cancel()
		err := stream.SendMsg(&pb.AuthenticateResponse{Token: string(make([]byte, budget.SmallBytes))})
		time.Sleep(time.Minute)
		if err != nil || len(s.hangUps) > 0 {
			t.Errorf("got the error %v, and %d hang-ups", err, len(s.hangUps))
		}
	})
}

func TestASmallParcelThatHoldsLargeEventsUpIsDueToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, s := stall(t, t.Context())
		go func() { _ = stream.SendMsg(&parcel{message: new(pb.WatchResponse), charged: true}) }()
		<-s.hangUps
		(<-s.queue).Free()
	})
}

func TestSmallMessagesDoNotPileUpForAStalledStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, s := stall(t, t.Context())
		go func() {
			for range cap(s.queue) {
				_ = stream.SendMsg(new(pb.WatchResponse)) // It cannot fail.
			}
		}()
		time.Sleep(time.Minute)
		if len(s.queue) > budget.SmallBytes/queuedBytes+1 || len(s.hangUps) > 0 {
			t.Errorf("%d messages are queued, with %d hang-ups", len(s.queue), len(s.hangUps))
		}
		for range cap(s.queue) {
			(<-s.queue).Free()
		}
	})
}

// A seal rests on when gRPC frees buffers, which its documents do not promise.
func TestGRPCFreesAMessageAsItLeaves(t *testing.T) {
	const size = 2 * stretchBytes
	listener, queued, gone := bufconn.Listen(64<<10), make(chan error, 1), make(chan *seal, 1)
	var stretches atomic.Int32
	server := grpc.NewServer(grpc.ForceServerCodecV2(codec{}), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		c := &call{Server: &Server{config: Config{TransferTimeout: time.Hour}}, client: stream.Context(), origin: &origin{life: t.Context()}}
		p := &parcel{fields: [][]byte{protowire.AppendBytes([]byte{0x0a}, make([]byte, size))}}
		p.seal = c.newSeal(p, true, func() { gone <- p.seal })
		p.seal.clock, p.seal.timeout = time.AfterFunc(time.Hour, func() { stretches.Add(1) }), 0
		queued <- stream.SendMsg(p)
		return nil
	}))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient("passthrough:///", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return listener.Dial() }))
	testkit.Must(t, err)
	defer conn.Close()
	for _, reads := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/any/method", grpc.MaxCallRecvMsgSize(2*size))
		testkit.Must(t, err)
		testkit.Must(t, <-queued)
		testkit.Eventually(t, "the clock has run out", func() bool { return stretches.Load() > 0 })
		if stretches.Store(0); len(gone) > 0 {
			t.Fatal("an unread message is gone")
		}
		if got := new(wrapperspb.BytesValue); reads {
			testkit.Must(t, stream.RecvMsg(got))
			testkit.Eventually(t, "the client has its time anew", func() bool { return stretches.Load() > 0 })
		}
		cancel()
		if s := <-gone; s.shares.Load() >= 0 {
			t.Errorf("gRPC still holds the message, with reads=%v", reads)
		}
		stretches.Store(0)
	}
}
