package server_test

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/latchkey-kv/latchkey/server"
)

func TestEtcdsPortServesTheMetricsToAnyToken(t *testing.T) {
	c, _ := etcdNode(t, withGrants)
	c.gateway.do("GET /metrics").is(401)
	c.gateway.with("Authorization", "Bearer "+appToken).do("GET /metrics").is(200, "latchkey_ready 1", `latchkey_etcd_request_errors_total{code="Unavailable"} 0`)
	c.gateway.with("Authorization", "Bearer "+rootToken).do("GET /v1/status").is(404)
}

func TestProfilesAreForUnlimitedTokens(t *testing.T) {
	a := oneNode(t, withGrants)
	a.do("GET /debug/pprof/heap").is(401)
	a.with("Authorization", "Bearer "+appToken).do("GET /debug/pprof/heap").is(403)

	root := a.with("Authorization", "Bearer "+rootToken)
	root.do("GET /debug/pprof/").is(200, "goroutine\n", "profile\n")
	root.do("GET /debug/pprof/goroutine?debug=2").is(200, "httpapi.(*API).profile")
	root.do("GET /debug/pprof/heap?gc=1").is(200, "\x1f\x8b")
	root.do("GET /debug/pprof/profile?seconds=1").is(200, "\x1f\x8b")
	root.do("GET /debug/pprof/profile?seconds=301").is(400, "from 1 to 300")
	root.do("GET /debug/pprof/cmdline").is(404)
}

func TestSlowRequestsOfBothAPIsAreLogged(t *testing.T) {
	t.Parallel()
	for limit, want := range map[time.Duration]int{0: 0, time.Nanosecond: 1, time.Hour: 0} {
		var log journal
		config := localConfig(t)
		config.Etcd.Listen, config.Log.Slow = "127.0.0.1:0", limit
		s, err := server.Start(config, log.logger())
		a := adopt(t, s, err)
		a.do("PUT /v1/kv/native", "a secret").is(201)
		a.do("POST /v1/locks/awaited?wait=1s").is(200)
		foreign := dialEtcd(t, s.EtcdAddr())
		foreign.put("foreign", "a secret")
		must(t, errorOf(foreign.Txn(foreign.ctx, &pb.TxnRequest{Compare: []*pb.Compare{{Key: []byte("compared")}}})))
		must(t, s.Close())

		equal(t, "lines of the put", log.count("action=put subject=native outcome=ok took="), want)
		equal(t, "lines of etcd's put", log.count("action=Put subject=foreign outcome=ok took="), want)
		equal(t, "lines of etcd's transaction", log.count("action=Txn subject=compared outcome=ok took="), want)
		equal(t, "lines with a wait for a lock, or a value", log.count("awaited")+log.count("a secret"), 0)
	}
}
