package server_test

import (
	"net/url"
	"strings"
	"testing"
)

func TestATraceShowsAWriteOnEveryNode(t *testing.T) {
	const key, value = `<script>"&`, "a-secret-value"
	cluster, nodes := threeNodes(t)
	var diagram string
	eventually(t, "a trace with a whole write", func() bool {
		recorded := nodes[0].later(t.Context(), "POST /v1/trace?duration=300ms")
		for len(recorded) == 0 {
			nodes[1].do("PUT /v1/kv/"+url.PathEscape(key), value).revision()
		}
		id := decode[struct{ ID string }]((<-recorded).is(200, `"truncated":`)).ID
		nodes[1].do("GET /v1/trace/"+id).is(404, "only the node that recorded")
		nodes[0].do("GET /v1/trace/"+id+"?limit=1").is(200, "data-next=")
		nodes[0].do("GET /v1/trace/"+id+"?key=other&kinds=update").is(200, "No event matches")
		nodes[0].do("GET /v1/trace/"+id+"?prefix=other&kinds=update").is(200, "No event matches")
		diagram = nodes[0].do("GET /v1/trace/" + id + "?from=100ms&key=" + url.QueryEscape(key)).is(200).body
		return strings.Contains(diagram, "node 3 applies")
	})
	for _, part := range []string{"node 2 sends update to nodes 1, 3", "node 1 receives update from node 2", `class="section"`, "&lt;script&gt;"} {
		equal(t, "has "+part, strings.Contains(diagram, part), true)
	}
	for _, part := range []string{value, "<script", "<style", " style=", "ping", "not recorded"} {
		equal(t, "has "+part, strings.Contains(diagram, part), false)
	}

	cluster.Stop(2)
	id := decode[struct{ ID string }](nodes[0].do("POST /v1/trace?duration=200ms").is(200)).ID
	nodes[0].do("GET /v1/trace/"+id+"?kinds=heartbeat").is(200, "node 1 sends ping to node 2")
}

func TestTracesAreBounded(t *testing.T) {
	a := oneNode(t)
	for line, want := range map[string]string{
		"POST /v1/trace?duration=11s":    "to 10s",
		"POST /v1/trace?duration=2":      "with its unit",
		"GET /v1/trace/x?kinds=lock,":    "some of lock,update",
		"GET /v1/trace/x?limit=2001":     "from 1 to 2000",
		"GET /v1/trace/x?from=-1s":       "from 0s",
		"GET /v1/trace/x?stripe=7":       "unknown here",
		"GET /v1/trace/x?key=a&prefix=b": "at most one",
	} {
		a.do(line).is(400, want)
	}

	var ids []string
	for range 4 {
		ids = append(ids, decode[struct{ ID string }](a.do("POST /v1/trace?duration=1ms&early=true").is(200)).ID)
	}
	a.do("POST /v1/trace?duration=0s&early=true").is(400)
	a.do("GET /v1/trace/" + ids[0]).is(404)
	a.do("GET /v1/trace/" + ids[1]).is(200)

	first, second := a.later(t.Context(), "POST /v1/trace"), a.later(t.Context(), "POST /v1/trace")
	equal(t, "the statuses of two recordings at once", (<-first).status+(<-second).status, 200+429)
}
