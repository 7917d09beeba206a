package etcd

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// queuedBytes is what gRPC takes for a message in its queue, beside the content.
	queuedBytes = 256
	// stretchBytes is how much of a message its client must read in one TransferTimeout.
	stretchBytes = 8 << 20
)

// A parcel is a message on its way to a client.
type parcel struct {
	// message, which may be nil, comes before the fields. Those are encoded already, and are
	// shared with other parcels, or lie in the spool.
	message proto.Message
	fields  [][]byte
	spool   *service.Spool
	// charged is set if its sender holds charged memory until it has left, whatever its own size.
	charged bool
	// seal is set if somebody waits for the parcel to leave.
	seal *seal
}

func parcelOf(message any) *parcel {
	if p, packed := message.(*parcel); packed {
		return p
	}
	return &parcel{message: message.(proto.Message)}
}

func (p *parcel) fieldBytes() (size int) {
	for _, field := range p.fields {
		size += len(field)
	}
	return size
}

func (p *parcel) encode() (mem.BufferSlice, error) {
	head, err := proto.Marshal(p.message)
	p.message = nil // So only its encoding is held.
	data, run := append(make(mem.BufferSlice, 0, len(p.fields)+2), mem.SliceBuffer(head)), 0
	for _, field := range p.fields {
		for piece := range slices.Chunk(field, stretchBytes) {
			if run += len(piece); run < stretchBytes {
				data = append(data, mem.SliceBuffer(piece))
			} else {
				data, run = append(data, stretch{piece, p.seal}), 0
			}
		}
	}
	if p.seal != nil {
		data = append(data, p.seal)
	}
	return data, err
}

// A seal is the empty buffer that ends a parcel. gRPC queues a message for as long as its
// client leaves it unread, and tells of its departure only by freeing its buffers.
// TestGRPCFreesAMessageAsItLeaves holds the library to that.
type seal struct {
	mem.SliceBuffer
	// client is the call's context.
	client context.Context
	// spool is the parcel's, which so can be reached for as long as gRPC has any of its bytes.
	spool *service.Spool
	// shares counts the holders beyond the first, and freed is set once any has let go.
	shares      atomic.Int32
	freed, over atomic.Bool
	// clock, if set, hangs up after the timeout.
	clock   *time.Timer
	timeout time.Duration
	// unwatch ends the wait for the connection's end.
	unwatch func() bool
	gone    func()
}

// newSeal returns one that calls gone once a parcel has left, or its client has. It hangs
// up on a client that leaves a charged parcel unread.
func (c *call) newSeal(p *parcel, charged bool, gone func()) *seal {
	s := &seal{client: c.client, spool: p.spool, timeout: c.config.TransferTimeout, gone: gone}
	if charged {
		s.clock = time.AfterFunc(s.timeout, func() {
			if !s.over.Load() {
				c.origin.hangUp()
			}
		})
	}
	s.unwatch = context.AfterFunc(c.origin.life, func() { s.end(false) }) // gRPC frees nothing when a connection ends.
	return s
}

func (s *seal) Ref() { s.shares.Add(1) }

// Free also covers a message that is queued just as its client cancels the call, which gRPC drops
// without freeing it. The first Free comes after the queuing and before the call's own end, so
// only the client can have ended the context by then.
func (s *seal) Free() {
	cancelled := s.client.Err() != nil
	if first, last := !s.freed.Swap(true), s.shares.Add(-1) < 0; last || first && cancelled {
		s.unwatch()
		s.end(last)
	}
}

// end is told whether gRPC is certain to read no more of the parcel.
func (s *seal) end(certain bool) {
	switch {
	case s.over.Swap(true):
		return
	case certain:
		s.spool.Close()
	default:
		s.spool.Abandon()
	}
	if s.clock != nil {
		s.clock.Stop()
	}
	s.gone()
}

// A stretch is a part of a long parcel, whose client has its time anew once that has left.
type stretch struct {
	mem.SliceBuffer
	seal *seal
}

func (s stretch) Free() {
	if !s.seal.over.Load() {
		s.seal.clock.Reset(s.seal.timeout)
	}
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
	p := parcelOf(message)
	size := proto.Size(p.message) + p.fieldBytes()
	s.queued, p.charged = s.queued+queuedBytes+size, p.charged || p.spool.Mapped()
	if s.queued <= budget.SmallBytes && !p.charged {
		p.spool.Close()
		return s.ServerStream.SendMsg(p)
	}
	gone := make(chan struct{})
	s.queued, p.seal = 0, callOf(s.ctx).newSeal(p, p.charged || size > budget.SmallBytes, func() { close(gone) })
	err := s.ServerStream.SendMsg(p)
	if err != nil {
		p.seal.unwatch()
		p.seal.end(false)
	}
	<-gone
	return err
}
