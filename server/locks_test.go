package server_test

import (
	"context"
	"strings"
	"testing"
)

func awaitWaiters(a api, lock, waiters string) {
	a.t.Helper()
	eventually(a.t, "the waiters are "+waiters, func() bool { return a.do("GET /v1/locks/"+lock).field("waiters") == waiters })
}

func TestALockFencesWrites(t *testing.T) {
	a := oneNode(t)
	a.do("GET /v1/locks/jobs/1").is(404)
	token := a.do("POST /v1/locks/jobs/1?owner=first+host&ttl=1m").is(200, `"name":"jobs/1"`, `"ttl":60}`).field("token")
	a.do("POST /v1/locks/jobs/1").is(409, "lock_held", `"holder":{"owner":"first host","token":`+token)
	a.do("POST /v1/locks/jobs/1?wait=50ms").is(409, "lock_held")
	a.do("PUT /v1/locks/jobs/1?token="+token).is(200, `"token":`+token)
	a.do("GET /v1/locks/jobs/1").is(200, `"ttl_left":`, `"waiters":[]`)
	a.do("GET /v1/kv/jobs/1").is(404)

	fence := "lock=jobs/1&token=" + token
	a.do("PUT /v1/kv/leader?ttl=lock&"+fence, "me").is(201)
	a.do("POST /v1/txn?"+fence, `{"then":[{"op":"put","key":"lead2","value":"","ttl":"lock"},{"op":"add","key":"n","by":1}]}`).is(200)
	a.do("GET /v1/kv?prefix=leader").is(200, `"lock":"jobs/1"`)
	a.do("DELETE /v1/locks/jobs/1?token=1").is(409, "lock_lost")
	a.do("DELETE /v1/locks/jobs/1?token=" + token).is(200)
	a.do("GET /v1/kv?prefix=lead").is(200, `"items":[]`)

	for _, line := range []string{"PUT /v1/kv/n?", "POST /v1/kv/n?add=1&", "DELETE /v1/kv/n?", "DELETE /v1/kv?prefix=n&"} {
		a.do(line+fence).is(409, "lock_lost")
	}
	a.do("POST /v1/txn?"+fence, `{"then":[{"op":"delete","key":"n"}]}`).is(409, "lock_lost")
	a.do("PUT /v1/locks/jobs/1?token="+token).is(409, "lock_lost")
	a.do("GET /v1/kv/n").holds("1")
}

func TestWaitersAreServedInOrderAndOneThatHangsUpLeaves(t *testing.T) {
	_, n := threeNodes(t)
	token := n[0].do("POST /v1/locks/l?ttl=1m").is(200).field("token")
	n[1].do("POST /v1/locks/l", "ttl=5m&wait=1m").is(400)
	ctx, hangUp := context.WithCancel(t.Context())
	n[1].later(ctx, "POST /v1/locks/l?wait=1m&owner=a")
	awaitWaiters(n[0], "l", `[{"owner":"a"}]`)
	second := n[2].later(t.Context(), "POST /v1/locks/l?wait=1m&owner=b&ttl=100ms")
	awaitWaiters(n[0], "l", `[{"owner":"a"},{"owner":"b"}]`)
	third := n[0].later(t.Context(), "POST /v1/locks/l?wait=1m&owner=c")
	awaitWaiters(n[0], "l", `[{"owner":"a"},{"owner":"b"},{"owner":"c"}]`)

	hangUp()
	awaitWaiters(n[0], "l", `[{"owner":"b"},{"owner":"c"}]`)
	n[1].do("DELETE /v1/locks/l?token=" + token).is(200)
	type grant struct{ Token int64 }
	if b, c := decode[grant]((<-second).is(200)), decode[grant]((<-third).is(200)); b.Token >= c.Token {
		t.Fatalf("b has token %d, and c after it %d", b.Token, c.Token)
	}
}

func TestARepeatedAcquireKeepsItsGrantUntilThatEnds(t *testing.T) {
	a := oneNode(t).with("Idempotency-Key", "once")
	token := a.do("POST /v1/locks/l?wait=1s").is(200).field("token")
	equal(t, "the repeat's token", a.do("POST /v1/locks/l").is(200).field("token"), token)
	connect(t, a.url).do("DELETE /v1/locks/l?token=" + token).is(200)
	a.do("POST /v1/locks/l").is(409, "lock_lost", "new key")
}

func TestLocksAreListedInPages(t *testing.T) {
	a := oneNode(t)
	for _, name := range []string{"j/b", "j/a", "j/c", "k"} {
		a.do("POST /v1/locks/"+name).is(200, `"ttl":15}`)
	}
	first, rest := decode[page](a.do("GET /v1/locks?prefix=j/&limit=2")), decode[page](a.do("GET /v1/locks?prefix=j/&after=j/b"))
	if len(first.Items) != 2 || first.Items[1].Name != "j/b" || !first.More || len(rest.Items) != 1 || rest.Items[0].Name != "j/c" || rest.More {
		t.Fatalf("the pages are %+v and %+v", first, rest)
	}
}

func TestALockRequestWithABodyIsRefused(t *testing.T) {
	a := oneNode(t)
	token := a.do("POST /v1/locks/held?ttl=1h").is(200).field("token")
	for _, line := range []string{"POST /v1/locks/free", "PUT /v1/locks/held?token=" + token, "DELETE /v1/locks/held?token=" + token} {
		a.do(line, "ttl=5m").is(400, "takes no body")
		a.batch(frame(line, "ttl=5m"))[0].is(400, "takes no body")
	}
	a.do("GET /v1/locks/free").is(404)
	a.do("GET /v1/locks/held").is(200)
}

func TestASemaphoreHasUpToItsLimitOfHolders(t *testing.T) {
	a := oneNode(t)
	first := a.do("POST /v1/locks/pool?limit=2&owner=a").is(200).field("token")
	second := a.do("POST /v1/locks/pool?limit=2&owner=b").is(200).field("token")
	a.do("POST /v1/locks/pool?limit=2").is(409, "lock_held", `"owner":"a"`)
	for _, other := range []string{"", "limit=3", "mode=shared"} {
		a.do("POST /v1/locks/pool?"+other).is(409, "limit_mismatch")
	}
	a.do("GET /v1/locks/pool").is(200, `"holder":{"owner":"a"`, `"holders":[{"owner":"a"`, `{"owner":"b","token":`+second, `"limit":2`)

	a.do("PUT /v1/kv/a?ttl=lock&lock=pool&token="+first, "").is(201)
	a.do("POST /v1/txn?lock=pool&token="+second, `{"then":[{"op":"delete","prefix":"b"},{"op":"put","key":"b","value":"b","ttl":"lock"}]}`).is(200)
	a.do("DELETE /v1/locks/pool?token=" + first).is(200)
	a.do("GET /v1/kv/a").is(404)
	a.do("GET /v1/kv/b").holds("b")
	a.do("PUT /v1/locks/pool?token="+first).is(409, "lock_lost")
	a.do("DELETE /v1/locks/pool?token=" + second).is(200)
	a.do("GET /v1/kv/b").is(404)
	a.do("POST /v1/locks/pool?limit=3").is(200)
}

func TestASharersTTLIsItsOwn(t *testing.T) {
	a := oneNode(t)
	a.do("POST /v1/locks/rw?mode=shared&ttl=100ms&owner=brief").is(200)
	a.do("POST /v1/locks/rw?mode=shared&ttl=1m&owner=long").is(200)
	eventually(t, "one holder is left", func() bool { return !strings.Contains(a.do("GET /v1/locks?prefix=rw").field("items"), "brief") })
	a.do("POST /v1/locks/rw?mode=exclusive").is(409, "lock_held", `"owner":"long"`)
	a.do("GET /v1/locks/rw").is(200, `"mode":"shared"`)
}

func TestBadSharingIsRefused(t *testing.T) {
	a := oneNode(t)
	for _, query := range []string{"mode=read", "mode=", "limit=0", "limit=1025", "limit=two", "mode=shared&limit=2"} {
		a.do("POST /v1/locks/x?"+query).is(400, "bad_request")
	}
	a.do("GET /v1/locks/x").is(404)
}
