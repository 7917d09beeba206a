package server_test

import (
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/server"
)

func TestAJumpOfTheRevisionCompactsOnlyEtcdsAPI(t *testing.T) {
	c, a := etcdNode(t)
	before := c.put("k", "old")
	c.put("k", "new")
	for _, query := range []string{"", "?at_least=0", "?at_least=-1", "?at_least=1&x=1"} {
		a.do("POST /v1/revision" + query).is(400)
	}
	a.do("POST /v1/revision?at_least=100000000000000").is(400, "restore clock")
	a.do("POST /v1/revision?at_least=1000000000").is(200)
	failsAs(t, "a range from before", errorOf(c.Range(c.ctx, &pb.RangeRequest{Key: []byte("k"), Revision: 999999999})), rpctypes.ErrGRPCCompacted)
	must(t, errorOf(c.Range(c.ctx, &pb.RangeRequest{Key: []byte("k"), Revision: 1e9})))
	a.do(fmt.Sprint("GET /v1/kv/k?revision=", before)).holds("old")
	a.do("POST /v1/revision?at_least=5").is(200)
	equal(t, "a later write is past the jump", c.put("k", "") > 1e9, true)
}

func TestAJumpThroughAFollowerOutlastsAFailover(t *testing.T) {
	for _, strategy := range lockmgr.Names() {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			config := localConfig(t)
			nodes := testcluster.Start(t, 3, func(c *server.Config) { c.Lock.Strategy, config.Cluster = strategy, c.Cluster })
			config.Node.ID, config.Node.Role, config.Lock.Strategy = 9, "follower", strategy
			s, err := server.Start(config, nil)
			follower := adopt(t, s, err)
			eventually(t, "the follower serves", func() bool { return follower.do("GET /readyz").status == 200 })
			c, err := client.New(client.Config{Endpoints: []string{follower.url}})
			must(t, err)
			defer c.Close()
			jumped, err := c.AdvanceRevision(t.Context(), 1e12)
			must(t, err)
			equal(t, "the revision is just past the jump", jumped >= 1e12 && jumped < 1e12+1e4, true)
			nodes.Stop(2)
			for i := range 2 {
				equal(t, "a write is past the jump", decode[struct{ Revision client.Revision }](connect(t, nodes.URL(i)).do("PUT /v1/kv/k", "v")).Revision > jumped, true)
			}
		})
	}
}

func TestAHistorySaysWhenItHasBeenCut(t *testing.T) {
	a := oneNode(t, func(c *server.Config) { c.Storage.History, c.Storage.HistoryAge = 1<<20, 0 })
	a.do("PUT /v1/kv/k", "v")
	equal(t, "a whole history's flag", a.do("GET /v1/history?key=k").field("cut"), "")
	eventually(t, "it is cut", func() bool {
		a.do("PUT /v1/kv/filler", strings.Repeat("v", 256<<10))
		return a.do("GET /v1/history?key=k").field("cut") == "true"
	})
	c, err := client.New(client.Config{Endpoints: []string{a.url}})
	must(t, err)
	defer c.Close()
	var cut client.Cut
	for _, err := range c.History(t.Context(), "k", client.NoteCut(&cut)) {
		must(t, err)
	}
	equal(t, "the client has heard of the cut", cut.Oldest > 0, true)
}
