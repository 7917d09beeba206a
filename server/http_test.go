package server_test

import (
	"strings"
	"testing"
)

func TestEveryReadHasHEADAndNoCacheMayKeepIt(t *testing.T) {
	a := oneNode(t)
	a.do("PUT /v1/kv/a", "1").is(201)
	a.do("POST /v1/locks/l").is(200)
	for _, target := range strings.Fields(`/v1/kv/a /v1/kv/absent /v1/kv /v1/kv?typo=1 /v1/locks/l /v1/locks /v1/status /v1/digest
		/v1/backup /v1/trace/none /v1/watch /v1/openapi.json /metrics /healthz /readyz /nowhere`) {
		get, head := a.do("GET "+target), a.do("HEAD "+target)
		equal(t, target, head.is(get.status).header.Get("Content-Type"), get.header.Get("Content-Type"))
		equal(t, target, get.header.Get("Cache-Control")+" "+head.header.Get("Cache-Control"), "no-store no-store")
	}
	a.do("HEAD /").is(200)
	equal(t, "a refused write", a.do("PATCH /v1/kv/a").is(405).header.Get("Cache-Control"), "no-store")
	equal(t, "a watch", a.do("HEAD /v1/watch?prefix=&initial=true").is(200).header.Get("Content-Type"), "text/event-stream")
	equal(t, "watchers", a.inUse("watchers"), 0)
}

func TestABrowsersEventSourceIsRefusedInAWayThatItRetries(t *testing.T) {
	for _, resource := range []string{"watchers", "connections"} {
		t.Run(resource, func(t *testing.T) {
			program := limitedNode(t, resource, 0).with("Accept", "text/event-stream")
			program.do("GET /v1/watch?key=a").isOverloaded(resource)
			program.with("User-Agent", "Mozilla/5.0").watch("key=a").expectFailure("overloaded")
		})
	}
	t.Run("a lasting problem", func(t *testing.T) {
		oneNode(t).with("Accept", "text/event-stream").with("Sec-Fetch-Mode", "cors").do("GET /v1/watch?key=a&after=9999").is(410)
	})
}
