package etcd

import (
	"bytes"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// emptyRevision is what etcd calls a store without updates. Kubernetes takes zero for an error,
// and no update has a revision this low.
const emptyRevision = 1

func shown(r kv.Revision) int64 { return max(int64(r), emptyRevision) }

// spanOf reads etcd's way to name keys: no end for one key, and a zero byte for no bound.
func spanOf(key, end []byte) kv.Span {
	first := kv.Data.Key(string(key))
	switch string(end) {
	case "":
		return first.Only()
	case "\x00":
		return first.Onward()
	}
	return kv.Span{From: first, To: max(first, kv.Data.Key(string(end)))}
}

// itemBytes is what a key takes in an answer, beside its name and its value.
const itemBytes = 160

func sizeOf(item *mvccpb.KeyValue) int { return itemBytes + len(item.Key) + len(item.Value) }

// itemOf shares the record's value.
func itemOf(name string, r *kv.Record) *mvccpb.KeyValue {
	return &mvccpb.KeyValue{
		Key: []byte(name), Value: r.Value, Lease: int64(r.Lease),
		CreateRevision: int64(r.Created), ModRevision: int64(r.Revision), Version: int64(r.Version),
	}
}

// own gives an item its own copy of its value.
func own(item *mvccpb.KeyValue) *mvccpb.KeyValue {
	item.Value = bytes.Clone(item.Value)
	return item
}
