package etcd

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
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
