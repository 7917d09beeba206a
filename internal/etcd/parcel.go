package etcd

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// A parcel is a message whose memory is charged. gRPC queues a message for as long as its
// client leaves it unread, and tells of its departure only by freeing its buffers. So a
// parcel ends with an empty buffer, and is the pool to which that returns.
type parcel struct {
	message proto.Message
	// fields are encoded already, and are shared with other parcels.
	fields [][]byte
	// gone, if set, is called when gRPC is done with the parcel.
	gone func()
}

// seal is the content of that last buffer. gRPC gives only large buffers back.
var seal = make([]byte, 0, 4<<10)

func (*parcel) Get(length int) *[]byte { return new(make([]byte, length)) }

func (p *parcel) Put(*[]byte) { p.gone() }

// codec is gRPC's codec for protocol buffers, extended to parcels.
type codec struct{}

var protobuf = encoding.GetCodecV2(protocodec.Name)

func (codec) Name() string { return protobuf.Name() }

func (codec) Unmarshal(data mem.BufferSlice, message any) error {
	return protobuf.Unmarshal(data, message)
}

func (codec) Marshal(message any) (mem.BufferSlice, error) {
	p, ok := message.(*parcel)
	if !ok {
		return protobuf.Marshal(message)
	}
	head, err := proto.Marshal(p.message)
	p.message = nil // So only its encoding is held.
	data := append(make(mem.BufferSlice, 0, len(p.fields)+2), mem.SliceBuffer(head))
	for _, field := range p.fields {
		data = append(data, mem.SliceBuffer(field))
	}
	if p.gone != nil {
		data = append(data, mem.NewBuffer(new(seal), p))
	}
	return data, err
}

// wrap returns a parcel that calls gone once it has left or its client has. It hangs up on a
// client that leaves it unread.
func (c *call) wrap(message proto.Message, fields [][]byte, gone func()) *parcel {
	overdue := time.AfterFunc(c.config.TransferTimeout, c.origin.hangUp)
	end := sync.OnceFunc(func() {
		overdue.Stop()
		gone()
	})
	stop := context.AfterFunc(c.origin.life, end) // gRPC frees nothing when a connection ends.
	return &parcel{message, fields, func() {
		stop()
		end()
	}}
}

// send sends a message, with more fields, on a stream. If they have more than
// service.SmallBytes, it returns only once they have left.
func (c *call) send(stream grpc.ServerStream, message proto.Message, fields ...[]byte) error {
	size := proto.Size(message)
	for _, field := range fields {
		size += len(field)
	}
	if size <= service.SmallBytes {
		return stream.SendMsg(&parcel{message: message, fields: fields})
	}
	gone := make(chan struct{})
	err := stream.SendMsg(c.wrap(message, fields, func() { close(gone) }))
	<-gone
	return err
}
