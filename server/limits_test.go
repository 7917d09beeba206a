package server_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/server"
)

func limitedNode(t *testing.T, resource string, size int64) api {
	t.Helper()
	t.Parallel()
	s, err := server.StartLimited(localConfig(t), map[string]int64{resource: size})
	return adopt(t, s, err)
}

// stall sends a request with part of its body, and then neither sends nor reads.
func stall(a api, line string, announced, sent int) net.Conn {
	a.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(a.url, "http://"))
	if err == nil {
		a.t.Cleanup(func() { conn.Close() })
		_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", line, announced, strings.Repeat("v", sent))
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return conn
}

func (a answer) isOverloaded(unit string) {
	a.t.Helper()
	equal(a.t, "Retry-After", a.is(429, "overloaded", unit).header.Get("Retry-After"), "1")
}

func TestBodiesCountAsTheyArrive(t *testing.T) {
	a := limitedNode(t, "body_bytes", mebibyte)
	value := strings.Repeat("v", mebibyte)
	for range 8 {
		stall(a, "PUT /v1/kv/announced", mebibyte, 1)
	}
	a.do("PUT /v1/kv/a", value).is(201)

	slow := stall(a, "PUT /v1/kv/cut", mebibyte, mebibyte-1)
	eventually(t, "the slow body is counted", func() bool { return a.inUse("body_bytes") == mebibyte })
	a.do("PUT /v1/kv/a", value).isOverloaded("request bodies")
	a.do("PUT /v1/kv/small", "1").is(201)
	slow.Close()
	eventually(t, "its memory is given back", func() bool { return a.inUse("body_bytes") == 0 })
	a.do("PUT /v1/kv/a", value).is(200)
	a.do("GET /v1/kv/cut").is(404)
}

func TestLargeAnswersAreLimitedAndSmallOnesAreNot(t *testing.T) {
	a := limitedNode(t, "answer_bytes", mebibyte/2)
	a.do("PUT /v1/kv/big", strings.Repeat("v", mebibyte))
	a.do("GET /v1/kv/big").isOverloaded("answers")
	r := a.batch(frame("GET /v1/kv/big", ""), frame("GET /v1/kv/none", ""))
	r[0].is(429)
	r[1].is(404)
	a.do("GET /v1/kv?prefix=").isOverloaded("answers")
	a.do("POST /v1/txn", `{"then":[{"op":"get","key":"big"},{"op":"delete","key":"big"}]}`).isOverloaded("answers")
	a.do("GET /v1/kv?prefix=&values=false").is(200, `"big"`) // A 429 says that nothing was applied.
}

func TestUnreadTransactionsHoldNoMoreThanTheBudget(t *testing.T) {
	const clients, room = 12, 3
	a := limitedNode(t, "answer_bytes", room*4*mebibyte)
	a.do("PUT /v1/kv/zeros", strings.Repeat("\x00", mebibyte))
	body := `{"then":[` + strings.Repeat(`{"op":"get","key":"zeros"},`, 4) + `{"op":"delete","key":"none"}]}`
	connected, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	heads := make(chan int, clients)
	for range clients {
		go func() {
			response, err := a.open(connected, "POST /v1/txn", strings.NewReader(body))
			if err != nil {
				heads <- 0
				return
			}
			defer response.Body.Close()
			heads <- response.StatusCode
			<-connected.Done()
		}()
	}
	statuses := map[int]int{}
	for range clients {
		statuses[<-heads]++
	}
	equal(t, "statuses", fmt.Sprint(statuses), fmt.Sprint(map[int]int{200: room, 429: clients - room}))
	equal(t, "bytes held", a.inUse("answer_bytes"), room*4*mebibyte)
	a.do("POST /v1/txn", `{"then":[{"op":"put","key":"a","value":"1"},{"op":"get","key":"a"}]}`).is(200, `"value":"1"`)
	hangUp()
	eventually(t, "the memory is given back", func() bool { return a.inUse("answer_bytes") == 0 })
}

func TestRequestsInFlightAreLimited(t *testing.T) {
	t.Parallel()
	config := localConfig(t)
	config.Cluster.Size = 2 // So that requests wait.
	s, err := server.StartLimited(config, map[string]int64{"requests": 1, "batches": 0})
	a := adopt(t, s, err)
	first := a.later(t.Context(), "PUT /v1/kv/a")
	eventually(t, "the first is in flight", func() bool { return a.inUse("requests") == 1 })
	a.do("GET /v1/kv/a").isOverloaded("requests in flight")
	a.do("POST /v1/batch", frame("GET /v1/kv/a", "")).isOverloaded("batches in flight")
	a.do("GET /v1/status").is(200)
	s.Close()
	(<-first).is(503, "not_applied")
}

func TestConnectionsAreLimited(t *testing.T) {
	a := limitedNode(t, "connections", 2)
	held := []events{a.watch("key=a"), a.watch("key=a")}
	a.do("GET /v1/kv/a").isOverloaded("connections")
	held[0].close()
	eventually(t, "there is room", func() bool { return a.do("GET /v1/kv/a").status == 404 })
}

func TestWatchersAreLimited(t *testing.T) {
	a := limitedNode(t, "watchers", 1)
	a.watch("key=a")
	a.do("GET /v1/watch?key=a").isOverloaded("watchers")
}

func TestWaitersAreLimited(t *testing.T) {
	a := limitedNode(t, "waiters", 1)
	a.do("POST /v1/locks/l?ttl=1m").is(200)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	a.later(ctx, "POST /v1/locks/l?wait=1m")
	awaitWaiters(a, "l", `[{"owner":""}]`)
	a.do("POST /v1/locks/l?wait=1m").isOverloaded("waiting for locks")
	a.do("POST /v1/locks/other").is(200)
}

func TestAWaiterThatHangsUpIsNoError(t *testing.T) {
	a := oneNode(t)
	a.do("POST /v1/locks/l?ttl=1m").is(200)
	waiter := stall(a, "POST /v1/locks/l?wait=1m", 0, 0)
	awaitWaiters(a, "l", `[{"owner":""}]`)
	must(t, waiter.(*net.TCPConn).CloseWrite())
	_, err := io.ReadAll(waiter) // The answer is counted, if at all, before it is sent.
	must(t, err)
	equal(t, "unknown outcomes", a.metric(`latchkey_request_errors_total{code="outcome_unknown"}`), 0)
}

func TestStalledBackupsAreLimitedAndBlockNoWrite(t *testing.T) {
	a := oneNode(t)
	for i := range 16 { // More than the sockets hold.
		a.do(fmt.Sprint("PUT /v1/kv/", i), strings.Repeat("v", mebibyte))
	}
	first := stall(a, "GET /v1/backup", 0, 0)
	stall(a, "GET /v1/backup", 0, 0)
	eventually(t, "both have begun", func() bool { return a.inUse("backups") == 2 })
	a.do("GET /v1/backup").isOverloaded("backups")
	a.do("PUT /v1/kv/a").is(201)
	first.Close()
	eventually(t, "one has ended", func() bool { return a.inUse("backups") == 1 })
}

// It measures the whole process, and so is not parallel.
func TestIdleWatchersAndWaitersAreSmall(t *testing.T) {
	const clients, limitBytes = 400, 64 << 10
	s, err := server.Start(localConfig(t), nil)
	a := adopt(t, s, err)
	a.do("POST /v1/locks/l?ttl=1h").is(200)
	memory := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc + m.StackInuse)
	}
	for resource, line := range map[string]string{"watchers": "GET /v1/watch?prefix=", "waiters": "POST /v1/locks/l?wait=1h"} {
		a.inUse(resource)
		before := memory()
		for range clients {
			stall(a, line, 0, 0)
		}
		eventually(t, "all have arrived", func() bool { return a.inUse(resource) == clients })
		each := (memory() - before) / clients
		t.Logf("%s: %d bytes each", resource, each)
		if each > limitBytes {
			t.Errorf("idle %s take %d bytes each", resource, each)
		}
	}
}
