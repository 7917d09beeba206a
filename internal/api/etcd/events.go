package etcd

import (
	"encoding/binary"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/latchkey-kv/latchkey/internal/base/invariant"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
)

// A style is those options of a watch on which the bytes of its events depend.
type style struct{ previous, noPuts, noDeletes bool }

func styleOf(r *pb.WatchCreateRequest) style {
	return style{r.PrevKv, slices.Contains(r.Filters, pb.WatchCreateRequest_NOPUT), slices.Contains(r.Filters, pb.WatchCreateRequest_NODELETE)}
}

func newFeeds(s *service.Service) map[style]*watch.Feed {
	feeds := make(map[style]*watch.Feed)
	for i := range 8 {
		st, previous := style{i&1 != 0, i&2 != 0, i&4 != 0}, service.NoPrevious
		if st.previous {
			previous = service.UncompactedPrevious
		}
		feeds[st] = s.NewFeed(st.render, previous)
	}
	return feeds
}

// A frame is an update's revision, and then its events as encoded fields of a WatchResponse.
// Each watcher sends those behind a head of its own, so they are encoded once for all.
type frame []byte

const revisionBytes = 8

func (f frame) revision() kv.Revision { return kv.Revision(binary.BigEndian.Uint64(f)) }

func (f frame) events() []byte { return f[revisionBytes:] }

func (st style) render(e kv.Event) []byte {
	var response pb.WatchResponse
	for _, c := range e.Changes {
		if c.Deleted && st.noDeletes || !c.Deleted && st.noPuts {
			continue
		}
		event := &mvccpb.Event{Kv: itemOf(c.Key, &kv.Record{Revision: e.Revision, Created: c.Created, Version: c.Version, Lease: c.Lease, Value: c.Value})}
		if c.Deleted {
			event.Type = mvccpb.Event_DELETE
		}
		if c.Previous != nil && c.Created != e.Revision {
			event.PrevKv = itemOf(c.Key, c.Previous)
		}
		response.Events = append(response.Events, event)
	}
	head := binary.BigEndian.AppendUint64(make([]byte, 0, revisionBytes+proto.Size(&response)), uint64(e.Revision))
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(head, &response)
	if err != nil {
		invariant.Broken("the events of revision %d cannot be encoded: %v", e.Revision, err)
	}
	return encoded
}

// cutFragment splits encoded events after as many as fit in chunkBytes, and one at least.
func cutFragment(events []byte) (fragment, rest []byte) {
	end := 0
	for end < len(events) {
		_, _, size := protowire.ConsumeField(events[end:])
		if end > 0 && end+size > chunkBytes {
			break
		}
		end += size
	}
	return events[:end], events[end:]
}

// itemOf shares the record's value.
func itemOf(name string, r *kv.Record) *mvccpb.KeyValue {
	return &mvccpb.KeyValue{
		Key: []byte(name), Value: r.Value, Lease: int64(r.Lease),
		CreateRevision: int64(r.Created), ModRevision: int64(r.Revision), Version: int64(r.Version),
	}
}
