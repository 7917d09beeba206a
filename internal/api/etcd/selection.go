package etcd

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// records are those of a span, in key order. Each value is valid until the next.
type records = iter.Seq2[kv.Key, kv.Record]

// A selection applies a range's filters, order and limit to its records.
type selection struct {
	call *call
	*pb.RangeRequest
	answer *pb.RangeResponse
}

// selectFrom answers a range, but for its header.
func (c *call) selectFrom(all records, r *pb.RangeRequest) (*pb.RangeResponse, *service.Problem) {
	s := selection{c, r, new(pb.RangeResponse)}
	for k, record := range all {
		s.answer.Count++
		if !s.admits(&record) {
			continue
		}
		if p := s.add(k, record); p != nil {
			return nil, p
		}
	}
	s.settle()
	for i := 0; r.KeysOnly && i < len(s.answer.Kvs); i++ {
		s.answer.Kvs[i].Value = nil
	}
	return s.answer, nil
}

func filtered(r *pb.RangeRequest) bool {
	return r.MinModRevision != 0 || r.MaxModRevision != 0 || r.MinCreateRevision != 0 || r.MaxCreateRevision != 0
}

// sortsAll reports whether the order is applied before the limit. For a target without a
// direction, etcd sorts only the keys that it has read for the limit.
func sortsAll(r *pb.RangeRequest) bool {
	return r.SortOrder == pb.RangeRequest_DESCEND || r.SortOrder == pb.RangeRequest_ASCEND && r.SortTarget != pb.RangeRequest_KEY
}

func (s *selection) admits(r *kv.Record) bool {
	within := func(r kv.Revision, least, most int64) bool {
		return int64(r) >= least && (most == 0 || int64(r) <= most)
	}
	// One key beyond the limit shows that there are more.
	full := s.Limit > 0 && s.answer.Count-1 > s.Limit && !sortsAll(s.RangeRequest) && !filtered(s.RangeRequest)
	return !s.CountOnly && !full && within(r.Revision, s.MinModRevision, s.MaxModRevision) && within(r.Created, s.MinCreateRevision, s.MaxCreateRevision)
}

func (s *selection) add(k kv.Key, r kv.Record) *service.Problem {
	if s.KeysOnly && s.SortTarget != pb.RangeRequest_VALUE {
		r.Value, r.Lease = nil, 0 // etcd answers from its index then, which has neither.
	}
	item := itemOf(k.Name(), &r)
	if p := s.call.grow(sizeOf(item)); p != nil {
		return p
	}
	s.answer.Kvs = append(s.answer.Kvs, own(item))
	if s.Limit > 0 && int64(len(s.answer.Kvs))/2 > s.Limit { // So the first few of many keys take little memory.
		s.settle()
	}
	return nil
}

// settle sorts the items, and drops those beyond the limit. Ties stay in key order.
func (s *selection) settle() {
	items := s.answer.Kvs
	if s.SortTarget != pb.RangeRequest_KEY || s.SortOrder == pb.RangeRequest_DESCEND {
		slices.SortStableFunc(items, s.compare)
	}
	if s.Limit <= 0 || int64(len(items)) <= s.Limit {
		return
	}
	for _, item := range items[s.Limit:] {
		s.call.shrink(sizeOf(item))
	}
	s.answer.Kvs, s.answer.More = slices.Delete(items, int(s.Limit), len(items)), true
}

func (s *selection) compare(a, b *mvccpb.KeyValue) int {
	if s.SortOrder == pb.RangeRequest_DESCEND {
		a, b = b, a
	}
	switch s.SortTarget {
	case pb.RangeRequest_VERSION:
		return cmp.Compare(a.Version, b.Version)
	case pb.RangeRequest_CREATE:
		return cmp.Compare(a.CreateRevision, b.CreateRevision)
	case pb.RangeRequest_MOD:
		return cmp.Compare(a.ModRevision, b.ModRevision)
	case pb.RangeRequest_VALUE:
		return bytes.Compare(a.Value, b.Value)
	default:
		return bytes.Compare(a.Key, b.Key)
	}
}
