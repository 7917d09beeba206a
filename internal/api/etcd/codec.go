package etcd

import (
	"context"
	"iter"
	"runtime"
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
	// fewEntries are decoded at once.
	fewEntries = 32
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

func (c *call) decode(encoded mem.Buffer, into *pb.TxnRequest) (err error) {
	defer encoded.Free()
	// Thousands may arrive at once, so the work on one of many entries takes turns with the scans.
	inTurn := func(do func()) { do() }
	room, tooDeep := roomAfter(encoded.ReadOnlyData(), fewEntries, service.MaxNesting)
	entries := fewEntries - room
	if room < 0 {
		inTurn = func(do func()) { c.inTurn(c.caller.Name, do) }
		inTurn(func() { room, tooDeep = roomAfter(encoded.ReadOnlyData(), command.MaxTxnTotal, service.MaxNesting) })
		entries = command.MaxTxnTotal - room
	}
	if tooDeep {
		return c.explain(service.BadRequest.Because("a nested transaction lies more than %d deep", service.MaxNesting))
	} else if room < 0 {
		return rpctypes.ErrGRPCTooManyOps
	}
	if size := encoded.Len() + entries*entryBytes; !c.body.Hold(size) {
		patience, stop := context.WithTimeout(c.client, decodePatience)
		defer stop()
		if !c.body.Await(patience, size) {
			return c.explain(service.NoRoom(&c.body))
		}
	}
	if inTurn(func() { err = proto.Unmarshal(encoded.ReadOnlyData(), into) }); err != nil {
		return status.Errorf(codes.Internal, "grpc: error unmarshalling request: %v", err)
	}
	return nil
}

// inTurn does work that is too long to be done by any number of calls at once.
func (s *Server) inTurn(caller string, do func()) {
	defer s.config.Limits.Scans.Turn(caller).Repay()
	runtime.Gosched() // The event loop may be waiting for this core.
	do()
}

// The numbers of TxnRequest.compare and of RequestOp.request_txn.
const compareField, nestedField protowire.Number = 1, 4

// roomAfter takes the entries of an encoded transaction from room, until that is negative or they lie too deep.
func roomAfter(txn []byte, room, depthLeft int) (_ int, tooDeep bool) {
	if depthLeft < 0 {
		return room, true
	}
	for list, entry := range embedded(txn) {
		if room--; room < 0 || tooDeep {
			break
		}
		for kind, request := range embedded(entry) {
			if list != compareField && kind == nestedField && !tooDeep {
				room, tooDeep = roomAfter(request, room, depthLeft-1)
			}
		}
	}
	return room, tooDeep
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
