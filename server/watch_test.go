package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/server"
)

type events struct {
	t     *testing.T
	lines *bufio.Reader
	close context.CancelFunc
}

func (a api) watch(query string) events {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), 2*patience)
	response, err := a.open(ctx, "GET /v1/watch?"+query, nil) //nolint:bodyclose // Ending ctx closes it.
	if err == nil {
		err = conformsAsStream(response)
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return events{a.t, bufio.NewReader(response.Body), cancel}
}

// frame returns the next frame, without the empty line that ends it.
func (e events) frame() string {
	e.t.Helper()
	var lines []string
	for {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			e.t.Fatalf("the stream ended after %q: %v", lines, err)
		}
		if line == "\n" {
			return strings.Join(lines, "\n")
		}
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
}

// event returns the next frame that is more than an id.
func (e events) event() string {
	e.t.Helper()
	for {
		frame := e.frame()
		if _, data, ok := strings.Cut(frame, "data: "); ok {
			schema, value := "Event", any(nil)
			if strings.HasPrefix(frame, "event: error") {
				schema = "Problem"
			}
			err := json.Unmarshal([]byte(data), &value)
			if err == nil {
				err = described().Components.Schemas[schema].Value.VisitJSON(value)
			}
			if err != nil {
				e.t.Fatal(err)
			}
			return frame
		}
	}
}

func (e events) expect(revision, changes string) {
	e.t.Helper()
	equal(e.t, "event", e.event(), fmt.Sprintf("id: %s\ndata: {\"revision\":%[1]s,\"changes\":[%s]}", revision, changes))
}

func (e events) expectFailure(code string) {
	e.t.Helper()
	if frame := e.event(); !strings.HasPrefix(frame, "event: error\n") || !strings.Contains(frame, code) {
		e.t.Fatalf("got %q; want the error %s", frame, code)
	}
	if rest, err := io.ReadAll(e.lines); len(rest) > 0 || err != nil {
		e.t.Fatalf("after the error come %q and %v", rest, err)
	}
}

func TestAWatchSeesEachUpdateOnceAndResumesOnAnyNode(t *testing.T) {
	_, n := threeNodes(t)
	start := n[0].do("PUT /v1/kv/p/old", "0").revision()
	prefix, key := n[1].watch("prefix=p/"), n[1].watch("key=p/b")
	equal(t, "the first frame", prefix.frame(), "id: "+start)

	put := n[0].do("PUT /v1/kv/p/a", "two\nlines").revision()
	n[0].do("PUT /v1/kv/q", "elsewhere")
	txn := n[2].do("POST /v1/txn", `{"then":[{"op":"put","key":"p/b","value_base64":"/w=="},{"op":"delete","key":"p/a"}]}`).revision()
	const putA, putB = `{"type":"put","key":"p/a","value":"two\nlines"}`, `{"type":"put","key":"p/b","value_base64":"/w=="}`
	const both = putB + `,{"type":"delete","key":"p/a"}`
	key.expect(txn, putB)
	for _, w := range []events{prefix, n[2].watch("prefix=p/&after=" + start)} {
		w.expect(put, putA)
		w.expect(txn, both)
	}
	n[0].with("Last-Event-ID", put).watch("prefix=p/&after="+start).expect(txn, both)
	n[0].with("Last-Event-ID", put).watch("prefix=p/&initial=true").expect(txn, both)
	n[0].with("Last-Event-ID", "x").do("GET /v1/watch?prefix=").is(400, "Last-Event-ID")

	last := n[0].do("PUT /v1/kv/q", "again").revision()
	for key.frame() != "id: "+last { // A quiet stream still moves on.
	}
}

func TestAnInitialWatchSendsThePresentKeysWithoutIDs(t *testing.T) {
	a := oneNode(t)
	for _, size := range []int{1, 100_000} { // From memory, and from a file.
		value := strings.Repeat("v", size)
		revisions := []string{a.do("PUT /v1/kv/p0", value).revision(), a.do("PUT /v1/kv/p1", value).revision()}
		now := a.do("PUT /v1/kv/q", "").revision()
		for query, keys := range map[string]int{"prefix=p": 2, "key=p0": 1, "key=p": 0} {
			w := a.watch(query + "&initial=true")
			for i := range keys {
				equal(t, query, w.frame(), fmt.Sprintf(`data: {"revision":%s,"changes":[{"type":"put","key":"p%d","value":"%s"}]}`, revisions[i], i, value))
			}
			equal(t, query, w.frame(), "id: "+now)
			w.close()
		}
	}
	w := a.watch("key=q&initial=true")
	w.event()
	w.expect(a.do("DELETE /v1/kv/q").revision(), `{"type":"delete","key":"q"}`)
	w.close()
	eventually(t, "the watchers are gone", func() bool { return a.inUse("watchers")+a.inUse("spool_bytes") == 0 })
}

func TestAWatchFromOutsideTheHistoryIsGone(t *testing.T) {
	a := oneNode(t, func(c *server.Config) { c.Storage.History, c.Storage.HistoryAge = 1<<10, 0 })
	a.do("GET /v1/watch?prefix=&after=9999").is(410, "history_gone")
	first := a.do("PUT /v1/kv/a", "").revision()
	eventually(t, "the history is trimmed", func() bool {
		a.do("PUT /v1/kv/a", strings.Repeat("v", 100_000))
		return a.do("GET /v1/digest?revision="+first).status == 410
	})
	a.do("GET /v1/watch?prefix=&after="+first).is(410, "history_gone")
}

func TestAStalledWatcherHoldsNobodyUpAndMissesNothing(t *testing.T) {
	t.Parallel()
	s, err := server.StartLimited(localConfig(t), map[string]int64{"event_bytes": mebibyte})
	a := adopt(t, s, err)
	stalled, crowded, small := a.watch("key=big"), a.watch("key=big"), a.watch("key=small")
	value := strings.Repeat("v", mebibyte)
	var revisions []string
	for range 16 { // More than the sockets hold.
		revisions = append(revisions, a.do("PUT /v1/kv/big", value).revision())
	}
	eventually(t, "the memory for events is taken", func() bool { return a.inUse("event_bytes") == mebibyte })
	small.expect(a.do("PUT /v1/kv/small", "").revision(), `{"type":"put","key":"small","value":""}`)
	stalled.close()
	for _, revision := range revisions {
		crowded.expect(revision, `{"type":"put","key":"big","value":"`+value+`"}`)
	}
}

func TestANodeWithoutAMajoritySaysSo(t *testing.T) {
	c, n := threeNodes(t)
	a := n[0]
	a.do("PUT /v1/kv/a", "1").is(201)
	cutOff, stopped := a.watch("prefix="), n[2].watch("prefix=")
	c.Stop(2)
	stopped.expectFailure("shutting down")
	cutOff.expect(a.do("DELETE /v1/kv/a").is(200).revision(), `{"type":"delete","key":"a"}`)
	c.Stop(1)
	eventually(t, "the node is not ready", func() bool { return a.do("GET /readyz").status == 503 })

	var refused []<-chan answer
	for _, line := range []string{"GET /v1/kv/a", "PUT /v1/kv/a", "GET /v1/watch?key=a", "GET /v1/backup", "POST /v1/locks/l?wait=1m"} {
		refused = append(refused, a.later(t.Context(), line))
	}
	for _, r := range a.batch(frame("GET /v1/kv/a", ""), frame("PUT /v1/kv/a", "")) {
		r.is(503, "not_applied")
	}
	for _, r := range refused {
		equal(t, "Retry-After", (<-r).is(503, "not_applied").header.Get("Retry-After"), "1")
	}
	cutOff.expectFailure("no majority")
	a.do("GET /v1/kv/a?consistency=stale").is(404)
	a.do("GET /v1/status").is(200, `"ready":false`, `"reason":`)
	a.do("GET /healthz").is(200)
}
