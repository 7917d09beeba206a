package etcd

import (
	"iter"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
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

// Unmarshal counts a transaction's entries first, since an empty one takes a hundred times its bytes.
// An error from here would reach the client as Internal, so too many are left to checkTxn to refuse.
func (codec) Unmarshal(data mem.BufferSlice, message any) error {
	txn, ok := message.(*pb.TxnRequest)
	if !ok || data.Len() <= budget.SmallBytes {
		return protobuf.Unmarshal(data, message)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	if roomAfter(whole.ReadOnlyData(), command.MaxTxnTotal) < 0 {
		txn.Compare = make([]*pb.Compare, command.MaxTxnItems+1)
		return nil
	}
	return protobuf.Unmarshal(mem.BufferSlice{whole}, txn)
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
