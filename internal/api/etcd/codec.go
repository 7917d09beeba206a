package etcd

import (
	"context"
	"iter"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// codec is gRPC's codec for protocol buffers, extended to parcels.
type codec struct{}

var protobuf = encoding.GetCodecV2(protocodec.Name)

func (codec) Name() string { return protobuf.Name() }

func (codec) Marshal(message any) (mem.BufferSlice, error) {
	if p, ok := message.(*parcel); ok {
		return p.encode()
	}
	return protobuf.Marshal(message)
}

func (codec) Unmarshal(data mem.BufferSlice, message any) error {
	if txn, ok := message.(*txnRequest); ok {
		txn.encoded = data.MaterializeToBuffer(mem.DefaultBufferPool())
		return nil
	}
	return protobuf.Unmarshal(data, message)
}

// A txnRequest comes from gRPC still encoded, since an empty entry takes hundreds of times its bytes.
type txnRequest struct {
	pb.TxnRequest
	encoded mem.Buffer
}

const (
	// entryBytes is about what an entry takes as a message, an operation, a result and an answer.
	entryBytes = 1 << 10
	// decodePatience bounds the wait for that memory.
	decodePatience = time.Second
)

// decodeTxn counts the entries and charges for them, before it decodes and runs a transaction.
func (c *call) decodeTxn(r *txnRequest) (*parcel, error) {
	if r.encoded != nil {
		if err := c.decode(r.encoded, &r.TxnRequest); err != nil {
			return nil, err
		}
	}
	return c.txn(&r.TxnRequest)
}

func (c *call) decode(encoded mem.Buffer, into *pb.TxnRequest) error {
	defer encoded.Free()
	room := roomAfter(encoded.ReadOnlyData(), command.MaxTxnTotal)
	if room < 0 {
		return rpctypes.ErrGRPCTooManyOps
	}
	if size := encoded.Len() + (command.MaxTxnTotal-room)*entryBytes; !c.body.Hold(size) {
		patience, stop := context.WithTimeout(c.client, decodePatience)
		defer stop()
		if !c.body.Await(patience, size) {
			return c.explain(service.NoRoom(&c.body))
		}
	}
	if err := proto.Unmarshal(encoded.ReadOnlyData(), into); err != nil {
		return status.Errorf(codes.Internal, "grpc: error unmarshalling request: %v", err)
	}
	return nil
}

// The numbers of TxnRequest.compare and of RequestOp.request_txn.
const compareField, nestedField protowire.Number = 1, 4

// roomAfter takes the entries of an encoded transaction from room, until that is negative.
func roomAfter(txn []byte, room int) int {
	for list, entry := range embedded(txn) {
		room--
		if room < 0 {
			break
		}
		for kind, request := range embedded(entry) {
			if list != compareField && kind == nestedField {
				room = roomAfter(request, room)
			}
		}
	}
	return room
}

// embedded yields the fields of an encoded message that have a length, as far as it is well formed.
func embedded(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := message; len(rest) > 0; {
			number, kind, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			if kind == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(rest)
				if content, _ := protowire.ConsumeBytes(rest[tag:]); !yield(number, content) {
					return
				}
			}
			rest = rest[size:]
		}
	}
}
