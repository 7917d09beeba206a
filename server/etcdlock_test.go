package server_test

import (
	"context"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/latchkey-kv/latchkey/server"
)

// A contest asks for a lock or the lead, with the lease 1.
type contest func(ctx context.Context, conn *grpc.ClientConn, name string, options ...grpc.CallOption) error

var contests = map[string]contest{
	"Lock": func(ctx context.Context, conn *grpc.ClientConn, name string, options ...grpc.CallOption) error {
		return errorOf(v3lockpb.NewLockClient(conn).Lock(ctx, &v3lockpb.LockRequest{Name: []byte(name), Lease: 1}, options...))
	},
	"Campaign": func(ctx context.Context, conn *grpc.ClientConn, name string, options ...grpc.CallOption) error {
		return errorOf(v3electionpb.NewElectionClient(conn).Campaign(ctx, &v3electionpb.CampaignRequest{Name: []byte(name), Lease: 1}, options...))
	},
}

func (c etcdClient) has(key string) bool {
	c.t.Helper()
	count := between(key, "")
	count.CountOnly = true
	answer, err := c.Range(c.ctx, count)
	must(c.t, err)
	return answer.Count == 1
}

func TestAContenderWhoseKeyIsWrittenIsNeverToldThatNothingWas(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	config.Etcd.Listen = "127.0.0.1:0"
	s, err := server.StartLimited(config, map[string]int64{"answer_bytes": 1, "watchers": 0})
	adopt(t, s, err)
	c := dialEtcd(t, s.EtcdAddr())
	c.grant(1, 600)
	for method, contend := range contests {
		c.put(method+"/holder", "")
		for name, limit := range map[string]string{method: "watchers", method + strings.Repeat("n", 10<<10): "bytes of answers"} {
			var trailer metadata.MD
			failsAs(t, method+" without "+limit, contend(c.ctx, c.conn, name, grpc.Trailer(&trailer)), rpctypes.ErrGRPCTimeout)
			equal(t, "its key is there", c.has(name+"/1"), true)
			equal(t, "the cause names the limit", strings.Contains(strings.Join(trailer["latchkey-cause"], ""), limit), true)
		}
	}
}
