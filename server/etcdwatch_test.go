package server_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

type etcdWatch struct {
	t *testing.T
	pb.Watch_WatchClient
}

func (c etcdClient) watch() etcdWatch {
	c.t.Helper()
	stream, err := pb.NewWatchClient(c.conn).Watch(c.ctx)
	must(c.t, err)
	return etcdWatch{c.t, stream}
}

func (w etcdWatch) next() *pb.WatchResponse {
	w.t.Helper()
	r, err := w.Recv()
	must(w.t, err)
	return r
}

func (w etcdWatch) start(r *pb.WatchCreateRequest) {
	w.t.Helper()
	must(w.t, w.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: r}}))
}

func (w etcdWatch) create(r *pb.WatchCreateRequest) *pb.WatchResponse {
	w.t.Helper()
	w.start(r)
	return w.next()
}

func (w etcdWatch) askProgress() {
	w.t.Helper()
	must(w.t, w.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: new(pb.WatchProgressRequest)}}))
}

func TestProgressIsNeitherAheadOfEventsNorBehindThem(t *testing.T) {
	c, _ := etcdNode(t)
	const writers, each = 4, 150
	c.put("k", "")
	var writes errgroup.Group
	for range writers {
		writes.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = c.tryPut("k", "", 0)
			}
			return err
		})
	}
	w := c.watch()
	w.start(&pb.WatchCreateRequest{Key: []byte("k"), StartRevision: 1})
	w.start(&pb.WatchCreateRequest{Key: []byte("a"), RangeEnd: []byte("z"), StartRevision: 1, PrevKv: true})
	w.askProgress()
	var versions [2]int64
	var reported, latest, reports int64
	for min(versions[0], versions[1]) <= writers*each || reports == 0 {
		r := w.next()
		if r.WatchId == -1 {
			reported, reports = r.Header.Revision, reports+1
			equal(t, "a report has the latest event", reported >= latest, true)
			w.askProgress()
		}
		for _, e := range r.Events {
			versions[r.WatchId]++
			latest = max(latest, e.Kv.ModRevision)
			equal(t, "an event", fmt.Sprint(e.Kv.Version, e.Kv.ModRevision > reported), fmt.Sprint(versions[r.WatchId], true))
		}
	}
	must(t, writes.Wait())
}

func TestAQuietWatchHearsOfProgressUnasked(t *testing.T) {
	c, _ := etcdNode(t)
	w := c.watch()
	w.create(&pb.WatchCreateRequest{Key: []byte("quiet"), ProgressNotify: true, WatchId: 9})
	revision := c.put("other", "")
	for r := w.next(); r.Header.Revision != revision; r = w.next() {
		equal(t, "the watch", r.WatchId, 9)
	}
}

func TestALargeUpdateComesInFragmentsOnlyIfAllowed(t *testing.T) {
	c, _ := etcdNode(t)
	large := strings.Repeat("v", 700<<10)
	must(t, errorOf(c.txn(opPut("a", large), opPut("b", large), opPut("c", large))))
	for fragment, want := range map[bool]string{false: "3.", true: "1+1+1."} {
		w, got := c.watch(), ""
		w.create(&pb.WatchCreateRequest{Key: []byte("a"), RangeEnd: []byte("z"), StartRevision: 1, Fragment: fragment})
		for !strings.HasSuffix(got, ".") {
			r := w.next()
			got += fmt.Sprint(len(r.Events)) + map[bool]string{true: "+", false: "."}[r.Fragment]
		}
		equal(t, "the messages' events", got, want)
	}
}

func TestAStalledWatchStreamHoldsNoOtherUp(t *testing.T) {
	plain, _ := etcdNode(t)
	c := dialEtcd(t, plain.conn.Target(), grpc.WithStaticStreamWindowSize(64<<10))
	stalled, lively := c.watch(), c.watch()
	stalled.create(&pb.WatchCreateRequest{Key: []byte("k")})
	lively.create(&pb.WatchCreateRequest{Key: []byte("k")})
	const puts = 30
	for i := range puts {
		c.put("k", strings.Repeat("v", 100<<10))
		equal(t, "the lively watch's version", lively.next().Events[0].Kv.Version, int64(i+1))
	}
	for version := int64(0); version < puts; {
		for _, e := range stalled.next().Events {
			version++
			equal(t, "the stalled watch's version", e.Kv.Version, version)
		}
	}
}

func TestARevokedTokenLosesItsEtcdStreams(t *testing.T) {
	t.Parallel()
	addr := testcluster.FreeAddr(t)
	listen := fmt.Sprintf("etcd: {listen: %q}\n", addr)
	node := startWatched(t, listen+tokenList(rootEntry, appEntry("prefix: app/")))
	w := dialEtcd(t, addr).with("token", appToken).watch()
	w.create(&pb.WatchCreateRequest{Key: []byte("app/a")})
	save(t, node.path, listen+tokenList(rootEntry))
	failsAs(t, "the watch", errorOf(w.Recv()), rpctypes.ErrGRPCInvalidAuthToken)
}

func TestEveryWatchStreamEndsWithoutAMajority(t *testing.T) {
	nodes, addrs := etcdNodes(t, 2)
	c := dialEtcd(t, addrs[0])
	demanding := c.with(rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
	patient, impatient := c.watch(), demanding.watch()
	patient.create(&pb.WatchCreateRequest{Key: []byte("k")})
	impatient.create(&pb.WatchCreateRequest{Key: []byte("k")})
	nodes.Stop(1)
	failsAs(t, "the stream", errorOf(impatient.Recv()), rpctypes.ErrGRPCNoLeader)
	ended := errorOf(patient.Recv())
	equal(t, "the other may be resumed elsewhere", status.Code(ended) == codes.Unavailable && !errors.Is(ended, rpctypes.ErrGRPCNoLeader), true)
	failsAs(t, "a put", demanding.tryPut("k", "", 0), rpctypes.ErrGRPCNoLeader)
	c.gateway.do("GET /health").is(503, `"health":"false"`)
	must(t, errorOf(c.Range(c.ctx, &pb.RangeRequest{Key: []byte("k"), Serializable: true})))

	nodes.Restart(1)
	nodes.WaitReady()
	patient = c.watch()
	patient.create(&pb.WatchCreateRequest{Key: []byte("k")})
	c.put("k", "back")
	equal(t, "the event", string(patient.next().Events[0].Kv.Value), "back")
	nodes.Stop(0)
	equal(t, "the end of a stopped node's stream", status.Code(errorOf(patient.Recv())), codes.Unavailable)
}
