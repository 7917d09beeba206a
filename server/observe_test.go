package server_test

import (
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/server"
)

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
		dialEtcd(t, s.EtcdAddr()).put("foreign", "a secret")
		must(t, s.Close())

		equal(t, "lines of the put", log.count("action=put subject=native outcome=ok took="), want)
		equal(t, "lines of etcd's put", log.count("action=Put subject=foreign outcome=ok took="), want)
		equal(t, "lines with a wait for a lock, or a value", log.count("awaited")+log.count("a secret"), 0)
	}
}
