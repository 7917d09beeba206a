package etcd

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// queuedBytes is what gRPC takes for a message in its queue, beside the content.
const queuedBytes = 256

// A parcel is a message on its way to a client.
type parcel struct {
	message proto.Message
	// fields are encoded already, and are shared with other parcels.
	fields [][]byte
	// charged is set if its sender holds charged memory until it has left, whatever its own size.
	charged bool
	// seal is set if somebody waits for the parcel to leave.
	seal *seal
}

func (p *parcel) size() int {
	size := proto.Size(p.message)
	for _, field := range p.fields {
		size += len(field)
	}
	return size
}

func (p *parcel) encode() (mem.BufferSlice, error) {
	head, err := proto.Marshal(p.message)
	p.message = nil // So only its encoding is held.
	data := append(make(mem.BufferSlice, 0, len(p.fields)+2), mem.SliceBuffer(head))
	for _, field := range p.fields {
		data = append(data, mem.SliceBuffer(field))
	}
	if p.seal != nil {
		data = append(data, p.seal)
	}
	return data, err
}

// A seal is the empty buffer that ends a parcel. gRPC queues a message for as long as its
// client leaves it unread, and tells of its departure only by freeing its buffers.
type seal struct {
	mem.SliceBuffer
	// client is the call's context.
	client context.Context
	// shares counts the holders beyond the first, and freed is set once any has let go.
	shares atomic.Int32
	freed  atomic.Bool
	gone   func()
}

func (s *seal) Ref() { s.shares.Add(1) }

// Free also covers a message that is queued just as its client cancels the call, which gRPC drops
// without freeing it. The first Free comes after the queuing and before the call's own end, so
// only the client can have ended the context by then.
func (s *seal) Free() {
	cancelled := s.client.Err() != nil
	if first := !s.freed.Swap(true); s.shares.Add(-1) < 0 || first && cancelled {
		s.gone()
	}
}

// newSeal returns one that calls gone once its parcel has left, or its client has. It hangs
// up on a client that leaves a charged parcel unread.
func (c *call) newSeal(charged bool, gone func()) *seal {
	spare := func() bool { return false }
	if charged {
		spare = time.AfterFunc(c.config.TransferTimeout, c.origin.hangUp).Stop
	}
	end := sync.OnceFunc(func() {
		spare()
		gone()
	})
	stop := context.AfterFunc(c.origin.life, end) // gRPC frees nothing when a connection ends.
	return &seal{client: c.client, gone: func() {
		stop()
		end()
	}}
}

// An admittedStream is a stream as its handler sees it.
type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
	// queued is the most that gRPC may be holding of the messages so far.
	queued int
}

func (s *admittedStream) Context() context.Context { return s.ctx }

// SendMsg takes a message or a parcel. It leaves budget.SmallBytes in gRPC's queue at most, and
// otherwise returns only once all has left.
func (s *admittedStream) SendMsg(message any) error {
	p, packed := message.(*parcel)
	if !packed {
		p = &parcel{message: message.(proto.Message)}
	}
	size := p.size()
	s.queued += queuedBytes + size
	if s.queued <= budget.SmallBytes && !p.charged {
		return s.ServerStream.SendMsg(p)
	}
	gone := make(chan struct{})
	s.queued, p.seal = 0, callOf(s.ctx).newSeal(p.charged || size > budget.SmallBytes, func() { close(gone) })
	err := s.ServerStream.SendMsg(p)
	if err == nil {
		<-gone
	}
	p.seal.gone()
	return err
}
