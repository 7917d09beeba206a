package server_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
	"github.com/latchkey-kv/latchkey/store"
)

func TestStatusAndMetricsDescribeTheCluster(t *testing.T) {
	c, n := threeNodes(t)
	a := n[0]
	revision := a.do("PUT /v1/kv/a", "1").revision()
	a.do("GET /v1/kv/none").is(404)
	a.do("GET /v1/status").is(200, `"node":1,`, `"ready":true`, `"coordinator":3`, `"members":[1,2,3]`, `"roster":[1,2,3]`,
		`"strategy":"central"`, `"revision":`+revision, `"keys":1`,
		`{"id":2,"http":"`+strings.TrimPrefix(c.URL(1), "http://")+`","linked":true,"member":true,"voter":true`)
	a.do("GET /readyz").is(200)
	a.do("HEAD /healthz").is(200)
	equal(t, "puts", a.metric(`latchkey_request_duration_seconds_count{operation="put"}`), 1)
	equal(t, "errors", a.metric(`latchkey_request_errors_total{code="not_found"}`), 1)
	equal(t, "voided", a.metric("latchkey_updates_voided_total"), 0)
	a.do("GET /metrics").is(200, "latchkey_lock_messages_total", "latchkey_lock_grants_total", "go_goroutines", "process_open_fds")

	c.Stop(2)
	c.WaitReady()
	a.do("GET /v1/status").is(200, `"linked":false,"member":false,"voter":true`, `"coordinator":2,"members":[1,2],"strategy":"central","at":`)
}

func TestANodeAwaitingItsFoundersHasNoCluster(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	config.Cluster.Size = 3
	s, err := server.Start(config, nil)
	a := adopt(t, s, err)
	a.do("GET /v1/status").is(200, `"cluster_id":""`, `"ready":false`, `"members":[]`, `"elections":[]`)
	a.do("GET /readyz").is(503)
}

func TestDigestsAndBackupsAreOfOneRevision(t *testing.T) {
	_, n := threeNodes(t)
	first := n[0].do("PUT /v1/kv/a", "1").revision()
	then := n[1].do("GET /v1/digest").is(200, `"revision":`+first)
	last := n[0].do("PUT /v1/kv/a", "2").revision()
	for _, a := range n {
		if a.do("GET /v1/digest?revision="+last).is(200).field("digest") == then.field("digest") {
			t.Fatal("a write left the digest as it was")
		}
		a.do("GET /v1/digest?revision=" + first).holds(then.body)
	}
	n[0].do("GET /v1/digest?revision=1").is(404)

	backup := n[2].do("GET /v1/backup").is(200)
	revision, err := store.Source{Name: "the backup", Reader: strings.NewReader(backup.body)}.Verify()
	equal(t, "the backup", fmt.Sprint(revision, err), last+" <nil>")
	equal(t, "its headers", backup.header.Get("Latchkey-Revision")+" "+backup.header.Get("Content-Length"), fmt.Sprint(last, " ", len(backup.body)))
}

func TestMembersAreAddedAndRemoved(t *testing.T) {
	c, n := threeNodes(t)
	n[0].do("PUT /v1/kv/a", "1")
	absent := n[1].later(t.Context(), "PUT /v1/members/9")
	n[0].do("DELETE /v1/members/9").is(404, "not on the roster")
	(<-absent).is(409, "membership_refused")

	newcomer := connect(t, c.URL(c.Add()))
	n[0].do("PUT /v1/members/4").is(200, `{"roster":[1,2,3,4]}`)
	n[0].do("PUT /v1/members/4").is(200, `{"roster":[1,2,3,4]}`)
	newcomer.do("GET /v1/kv/a").holds("1")
	n[1].do("DELETE /v1/members/2").is(200, `{"roster":[1,3,4]}`)
	newcomer.do("DELETE /v1/members/2").is(404)
}

func TestCloseEndsWaitsAndWatchesAndFreesThePorts(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	config.HTTP.Listen = testcluster.FreeAddr(t)
	s, err := server.Start(config, nil)
	a := adopt(t, s, err)
	a.do("POST /v1/locks/l?ttl=1h").is(200)
	waiter, watcher := a.later(t.Context(), "POST /v1/locks/l?wait=1h"), a.watch("prefix=")
	awaitWaiters(a, "l", `[{"owner":""}]`)
	stall(a, "PUT /v1/kv/a", 10, 1)

	equal(t, "Close", s.Close(), nil)
	<-s.Done()
	(<-waiter).is(504, "outcome_unknown", "shutting down")
	watcher.expectFailure("not_applied")
	s, err = server.Start(config, nil)
	adopt(t, s, err).do("GET /v1/locks/l").is(200)
}

func TestASecondClaimantOfAnIDStopsByItself(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	holder, err := server.Start(config, nil)
	a := adopt(t, holder, err)
	a.do("PUT /v1/kv/a", "1").is(201)
	config.Node.DataDir, config.Cluster.Join = t.TempDir(), []string{holder.GossipAddr()}
	claimant, err := server.Start(config, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer claimant.Close()
	eventually(t, "the claimant stops", func() bool {
		select {
		case <-claimant.Done():
			return true
		default:
			return false
		}
	})
	mentions(t, claimant.Close(), "node.id")
	a.do("GET /v1/kv/a").holds("1")
}

func TestAStartThatCannotWorkNamesTheSetting(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	base := localConfig(t)
	for setting, change := range map[string]func(*server.Config){
		"http.listen":        func(c *server.Config) { c.HTTP.Listen = taken.Addr().String() },
		"peer.listen":        func(c *server.Config) { c.Peer.Listen = taken.Addr().String() },
		"gossip.listen":      func(c *server.Config) { c.Gossip.Listen = taken.Addr().String() },
		"cluster.join":       func(c *server.Config) { c.Cluster.Join = []string{"127.0.0.1"} },
		"lock.strategy":      func(c *server.Config) { c.Lock.Strategy = "" },
		"http.tls.cert_file": func(c *server.Config) { c.HTTP.TLS.CertFile, c.HTTP.TLS.KeyFile = "no.pem", "no.pem" },
	} {
		config := base
		change(&config)
		_, err := server.Start(config, nil)
		mentions(t, err, setting)
	}
	s, err := server.Start(base, nil) // No failure has kept the directory.
	adopt(t, s, err)
	_, err = server.Start(base, nil)
	mentions(t, err, base.Node.DataDir)
}
