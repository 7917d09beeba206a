//go:build linux

package conformance

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	seeds = flag.Uint64("seeds", 3, "how many seeds to send to both etcd and Latchkey")
	calls = flag.Int("calls", 1500, "the calls of each seed")
)

func TestRandomCallsGetEtcdsAnswers(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			must(t, newDuel(t, seed).run(*calls))
		})
	}
}

func TestADifferentAnswerIsNoticed(t *testing.T) {
	t.Parallel()
	for name, tamper := range map[string]func(proto.Message){
		"a revision": func(m proto.Message) {
			if item, ok := m.(*mvccpb.KeyValue); ok && item.Version == 2 {
				item.CreateRevision = item.ModRevision
			}
		},
		"an event": func(m proto.Message) {
			if event, ok := m.(*mvccpb.Event); ok {
				event.PrevKv = nil
			}
		},
	} {
		d := newDuel(t, 0)
		d.tamper = tamper
		if d.run(*calls) == nil {
			t.Errorf("%s is wrong, and nobody notices", name)
		}
	}
}

// A duel sends each call to etcd and to Latchkey, whose three voters and one follower take turns.
type duel struct {
	dice
	theirs, ours *side
	// revisions has ours for each of etcd's, and latest is the highest that we have given.
	revisions []int64
	latest    int64
	// mixed has etcd's revisions of transactions that may have deleted a range among other changes.
	mixed  map[int64]bool
	tamper func(proto.Message)
}

func newDuel(t *testing.T, seed uint64) *duel {
	return &duel{
		dice: dice{rand.New(rand.NewPCG(seed, 0)), 1}, revisions: []int64{0, 1}, mixed: make(map[int64]bool), tamper: func(proto.Message) {},
		theirs: newSide(t, startEtcd(t)), ours: newSide(t, startCluster(t).withFollower().addrs("")...),
	}
}

func (d *duel) run(calls int) error {
	everything := &pb.WatchCreateRequest{Key: []byte{0}, RangeEnd: []byte{0}, PrevKv: true}
	err := d.call(d.get())
	if err == nil {
		err = d.tell(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: everything}})
	}
	for i := 0; i < calls && err == nil; i++ {
		err = d.step()
	}
	if err != nil {
		return err
	}
	return d.compareWatches()
}

func (d *duel) step() error {
	switch n := d.IntN(100); {
	case n < 20:
		return d.call(d.put())
	case n < 40:
		return d.call(d.get())
	case n < 44:
		r := d.get()
		r.SortTarget = pb.RangeRequest_KEY
		return d.call(&pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}})
	case n < 49:
		return d.call(d.delete())
	case n < 84:
		return d.call(d.txn(maxDepth, d.oneIn(5)))
	case n < 96:
		id := d.lease()
		return d.call([]proto.Message{
			&pb.LeaseGrantRequest{ID: id, TTL: 600}, &pb.LeaseGrantRequest{ID: id, TTL: 9e9 + d.Int64N(2)}, &pb.LeaseRevokeRequest{ID: id},
			&pb.LeaseKeepAliveRequest{ID: id}, &pb.LeaseTimeToLiveRequest{ID: id, Keys: d.oneIn(2)}, new(pb.LeaseLeasesRequest),
		}[d.IntN(6)])
	case n < 98:
		return d.tell(d.watch())
	default: // What a watch that is behind makes of a compaction depends on timing.
		if err := d.compareWatches(); err != nil {
			return err
		}
		return d.call(&pb.CompactionRequest{Revision: d.revision()})
	}
}

func (d *duel) call(request proto.Message) error {
	want, wantErr := d.theirs.call(request)
	got, gotErr := d.ours.call(d.renumber(request, d.toOurs))
	if ours, theirs := fmt.Sprint(gotErr), fmt.Sprint(wantErr); ours != theirs {
		return fmt.Errorf("%T %v\nfails with %v\nwhere etcd's fails with %v", request, request, ours, theirs)
	}
	if wantErr != nil {
		return nil
	}
	type headed interface{ GetHeader() *pb.ResponseHeader }
	theirs, ours := want.(headed).GetHeader().Revision, got.(headed).GetHeader().Revision
	if ours < d.latest {
		return fmt.Errorf("%T %v\nis answered at revision %d, after another at %d", request, request, ours, d.latest)
	}
	d.latest = ours
	if theirs > d.present {
		d.present, d.revisions = theirs, append(d.revisions, ours)
		if txn, ok := request.(*pb.TxnRequest); ok {
			d.mixed[theirs] = slices.ContainsFunc(slices.Concat(txn.Success, txn.Failure), func(op *pb.RequestOp) bool {
				return len(op.GetRequestDeleteRange().GetRangeEnd()) > 0
			})
		}
	}
	if err := d.same(got, want); err != nil {
		return fmt.Errorf("%T %v\n%w", request, request, err)
	}
	return nil
}

func (d *duel) same(got, want proto.Message) error {
	eachMessage(got, func(m protoreflect.Message) { d.tamper(m.Interface()) })
	got, want = d.renumber(got, d.toTheirs), d.renumber(want, func(r int64) int64 { return r })
	if !proto.Equal(got, want) {
		return fmt.Errorf("Latchkey says %v\nand etcd says  %v", got, want)
	}
	return nil
}

// tell sends a request on both watch streams, and sees that it has arrived before any later write.
func (d *duel) tell(request *pb.WatchRequest) error {
	if request.GetCancelRequest() != nil { // Events that are under way may or may not come first.
		if err := d.compareWatches(); err != nil {
			return err
		}
	}
	must(d.theirs.t, d.theirs.watch.Send(request))
	must(d.ours.t, d.ours.watch.Send(d.renumber(request, d.toOurs).(*pb.WatchRequest)))
	// No progress is reported while a watch has yet to start.
	if request.GetCreateRequest().GetStartRevision() > d.present {
		if err := d.call(&pb.PutRequest{Key: []byte("a")}); err != nil {
			return err
		}
	}
	return d.compareWatches()
}

func (d *duel) compareWatches() error {
	want, got := d.theirs.listen(d.present), d.ours.listen(d.latest)
	for _, id := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
		d.sortMixed(want[id], func(r int64) int64 { return r })
		d.sortMixed(got[id], d.toTheirs)
		if len(got[id]) != len(want[id]) {
			return fmt.Errorf("watch %d has %v\nwhere etcd's has %v", id, got[id], want[id])
		}
		for i := range want[id] {
			if err := d.same(got[id][i], want[id][i]); err != nil {
				return fmt.Errorf("watch %d: %w", id, err)
			}
		}
	}
	return nil
}

// sortMixed hides a known difference: the deletions of a range come last among an update's events.
func (d *duel) sortMixed(said []*pb.WatchResponse, toTheirs func(int64) int64) {
	revisionOf := func(r *pb.WatchResponse) int64 {
		if len(r.Events) == 0 {
			return 0
		}
		return toTheirs(r.Events[0].Kv.ModRevision)
	}
	for len(said) > 0 {
		n, r := 1, revisionOf(said[0])
		for n < len(said) && revisionOf(said[n]) == r {
			n++
		}
		if d.mixed[r] {
			slices.SortFunc(said[:n], func(a, b *pb.WatchResponse) int { return bytes.Compare(a.Events[0].Kv.Key, b.Events[0].Kv.Key) })
		}
		said = said[n:]
	}
}

func (d *duel) toOurs(r int64) int64 {
	switch {
	case r <= 0 || r == farFuture:
		return r
	case r > d.present:
		return d.latest + 1
	}
	return d.revisions[r]
}

// toTheirs gives a revision that changed no key the number of the last that did.
func (d *duel) toTheirs(r int64) int64 {
	after, _ := slices.BinarySearch(d.revisions, r+1)
	return int64(after - 1)
}

// renumber returns a copy of a message with other revisions, and without what names the server.
func (*duel) renumber(message proto.Message, convert func(int64) int64) proto.Message {
	message = proto.Clone(message)
	eachMessage(message, func(m protoreflect.Message) {
		if h, ok := m.Interface().(*pb.ResponseHeader); ok {
			h.ClusterId, h.MemberId, h.RaftTerm = 0, 0, 0
		}
		m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			if strings.HasSuffix(string(field.Name()), "revision") {
				m.Set(field, protoreflect.ValueOfInt64(convert(value.Int())))
			}
			return true
		})
	})
	return message
}

func eachMessage(root proto.Message, visit func(protoreflect.Message)) {
	_ = protorange.Range(root.ProtoReflect(), func(path protopath.Values) error {
		if m, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			visit(m)
		}
		return nil
	})
}
