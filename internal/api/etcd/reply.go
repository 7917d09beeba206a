package etcd

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// The service encodes each key as it reads it, as a field of the answer that will hold it. So the
// answers about keys are put together as bytes.

// The numbers of TxnResponse.responses and of RangeStreamResponse.range_response.
const responsesField, chunkField protowire.Number = 3, 1

// responseFields has the number in a ResponseOp of the answer to each kind of operation.
var responseFields = [...]protowire.Number{command.Select: 1, command.Put: 2, command.Delete: 3, command.Nest: 4}

// encoderOf returns the encoder of DeleteRangeResponse.prev_kvs, or that of RangeResponse.kvs and PutResponse.prev_kv.
func encoderOf(kind command.OpKind) service.Encoder {
	if kind == command.Delete {
		return func(dst []byte, key string, r kv.Record) []byte { return appendItem(dst, 3, key, &r) }
	}
	return func(dst []byte, key string, r kv.Record) []byte { return appendItem(dst, 2, key, &r) }
}

// appendItem appends a KeyValue, as a field of another message.
func appendItem(dst []byte, field protowire.Number, key string, r *kv.Record) []byte {
	number := func(b []byte, field protowire.Number, kind protowire.Type, n uint64) []byte {
		if n == 0 {
			return b
		}
		return protowire.AppendVarint(protowire.AppendTag(b, field, kind), n)
	}
	middle := number(make([]byte, 0, 48), 2, protowire.VarintType, uint64(r.Created))
	middle = number(middle, 3, protowire.VarintType, uint64(r.Revision))
	middle = number(middle, 4, protowire.VarintType, uint64(r.Version))
	middle = number(middle, 5, protowire.BytesType, uint64(len(r.Value)))
	lease := number(make([]byte, 0, 16), 6, protowire.VarintType, uint64(r.Lease))
	dst = number(dst, field, protowire.BytesType, uint64(1+protowire.SizeBytes(len(key))+len(middle)+len(r.Value)+len(lease)))
	dst = protowire.AppendString(protowire.AppendTag(dst, 1, protowire.BytesType), key)
	return append(append(append(dst, middle...), r.Value...), lease...)
}

// A rope is an encoded message in parts, of which the long ones are shared.
type rope struct {
	parts [][]byte
	size  int
	// open is set if the last part is the rope's own.
	open bool
}

const longPartBytes = 256

func (r *rope) add(part []byte) *rope {
	switch r.size += len(part); {
	case len(part) >= longPartBytes:
		r.parts, r.open = append(r.parts, part), false
	case r.open:
		r.parts[len(r.parts)-1] = append(r.parts[len(r.parts)-1], part...)
	default:
		r.parts, r.open = append(r.parts, append(make([]byte, 0, 64), part...)), true
	}
	return r
}

// fields adds those that are set in a message.
func (r *rope) fields(m proto.Message) *rope {
	encoded, _ := proto.Marshal(m) // Only a string that is not UTF-8 would fail.
	return r.add(encoded)
}

func (r *rope) embed(field protowire.Number, message *rope) *rope {
	r.add(protowire.AppendVarint(protowire.AppendTag(make([]byte, 0, 16), field, protowire.BytesType), uint64(message.size)))
	for _, part := range message.parts {
		r.add(part)
	}
	return r
}

// A reply goes through the operations that a transaction ran, and answers each.
type reply struct {
	items []byte
	// now is the revision of what the transaction has made of the store so far, and after is the last such.
	now, after kv.Revision
}

func (r *reply) txn(header *pb.ResponseHeader, txn *command.Txn, result *command.Result) *rope {
	answer := new(rope).fields(&pb.TxnResponse{Header: header, Succeeded: result.Succeeded})
	for i, op := range txn.Branch(result.Succeeded) {
		result, header := &result.Results[i], new(pb.ResponseHeader)
		if op.Kind == command.Put || op.Kind == command.Delete && result.Existed {
			r.now = r.after
		}
		if op.Kind != command.Nest {
			header.Revision = shown(r.now)
		}
		answer.embed(responsesField, new(rope).embed(responseFields[op.Kind], r.op(header, &op, result)))
	}
	return answer
}

func (r *reply) op(header *pb.ResponseHeader, op *command.Op, result *command.Result) *rope {
	s := &result.Selection
	switch items := r.items[s.Begin:s.End]; {
	case op.Kind == command.Nest:
		return r.txn(header, op.Txn, result)
	case op.Kind == command.Select:
		return new(rope).fields(&pb.RangeResponse{Header: header}).add(items).fields(&pb.RangeResponse{More: s.More, Count: int64(s.Count)})
	case op.Kind == command.Put:
		return new(rope).fields(&pb.PutResponse{Header: header}).add(items)
	case result.Existed:
		return new(rope).fields(&pb.DeleteRangeResponse{Header: header, Deleted: int64(max(result.Count, 1))}).add(items)
	}
	return new(rope).fields(&pb.DeleteRangeResponse{Header: header})
}
