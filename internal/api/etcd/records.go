package etcd

import (
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// emptyRevision is what etcd calls a store without updates. Kubernetes takes zero for an error,
// and no update has a revision this low.
const emptyRevision = 1

func shown(r kv.Revision) int64 { return max(int64(r), emptyRevision) }

// itemBytes is what a key takes in an answer, beside its name and its value.
const itemBytes = 160

// itemOf shares the record's value.
func itemOf(name string, r *kv.Record) *mvccpb.KeyValue {
	return &mvccpb.KeyValue{
		Key: []byte(name), Value: r.Value, Lease: int64(r.Lease),
		CreateRevision: int64(r.Created), ModRevision: int64(r.Revision), Version: int64(r.Version),
	}
}
