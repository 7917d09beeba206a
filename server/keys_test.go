package server_test

import (
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/server"
)

const (
	mebibyte     = 1 << 20
	largestValue = 3 << 19
)

func TestAKeyIsWrittenReadAndDeletedThroughAnyNode(t *testing.T) {
	_, n := threeNodes(t)
	n[0].do("GET /v1/kv/a").is(404)
	put := n[0].do("PUT /v1/kv/a", "one").is(201, `"key":"a"`)
	equal(t, "an absent key's revision", n[0].do("GET /v1/kv/b").is(404).header.Get("Latchkey-Revision"), put.revision())
	equal(t, "ETag", put.header.Get("ETag"), `"`+put.revision()+`"`)
	for _, consistency := range []string{"lease", "quorum", "stale"} {
		got := n[1].do("GET /v1/kv/a?consistency=" + consistency).holds("one")
		equal(t, "ETag", got.header.Get("ETag"), put.header.Get("ETag"))
		equal(t, "revision", got.header.Get("Latchkey-Revision"), put.revision())
	}
	n[2].do("PUT /v1/kv/a", "three").is(200)
	equal(t, "HEAD's length", n[0].do("HEAD /v1/kv/a").holds("").header.Get("Content-Length"), "5")
	n[1].do("DELETE /v1/kv/a").is(200, `"deleted":1`)
	n[1].do("DELETE /v1/kv/a").is(200, `"deleted":0`)
	n[2].do("HEAD /v1/kv/a").is(404)
}

func TestKeysAreNeverCleaned(t *testing.T) {
	a := oneNode(t)
	paths := []string{"a", "a/", "a//b", "a/../b", "/a", ".", "a+b", "a%20b", "a%252Fb", "%3F%23", "%00%0A%22%5C", "ключ", strings.Repeat("k", 1024)}
	for _, path := range paths {
		key, _ := url.PathUnescape(path)
		equal(t, "key", decode[struct{ Key string }](a.do("PUT /v1/kv/"+path, path).is(201)).Key, key)
	}
	for _, path := range paths {
		a.do("GET /v1/kv/" + path).holds(path)
	}
	a.do("GET /v1/kv/a%2F%2Fb").holds("a//b")
}

func TestValuesAreBytesThatNoBrowserRenders(t *testing.T) {
	a := oneNode(t)
	for _, value := range []string{"", "<script>alert(1)</script>", "a=1&b=2", "\xff\x00", strings.Repeat("v", mebibyte)} {
		a.with("Content-Type", "application/x-www-form-urlencoded").do("PUT /v1/kv/v", value)
		header := a.do("GET /v1/kv/v").holds(value).header
		equal(t, "type", header.Get("Content-Type")+" "+header.Get("X-Content-Type-Options"), "application/octet-stream nosniff")
	}
	a.do("PUT /v1/kv/v", strings.Repeat("w", largestValue+1)).is(413, "too_large")
	for size, status := range map[int]int{0: 201, 100_000: 201, largestValue: 201, largestValue + 1: 413} {
		chunked := io.MultiReader(strings.NewReader(strings.Repeat("w", size)))
		got, err := a.try(t.Context(), fmt.Sprint("PUT /v1/kv/", size), chunked)
		if err != nil {
			t.Fatal(err)
		}
		got.is(status)
		if status == 201 {
			a.do(fmt.Sprint("GET /v1/kv/", size)).holds(strings.Repeat("w", size))
		}
	}
	eventually(t, "the bodies are given back", func() bool { return a.inUse("body_bytes")+a.inUse("answer_bytes") == 0 })
}

func TestConditions(t *testing.T) {
	a := oneNode(t)
	// R stands for the revision of a key that exists.
	for i, c := range []struct {
		query, header   string
		present, absent int
	}{
		{query: "R", present: 200, absent: 412},
		{query: "0", present: 412, absent: 201},
		{query: "1", present: 412, absent: 412},
		{header: `If-Match: "R"`, present: 200, absent: 412},
		{header: `If-Match: "1", , "x,y" ,"R"`, present: 200, absent: 412},
		{header: `If-Match: *`, present: 200, absent: 412},
		{header: `If-Match: W/"R"`, present: 412, absent: 412},
		{header: `If-Match: "0R"`, present: 412, absent: 412},
		{header: `If-Match: "0"`, present: 412, absent: 412},
		{header: `If-None-Match: *`, present: 412, absent: 201},
		{header: `If-None-Match: W/"R"`, present: 412, absent: 201},
		{header: `If-None-Match: "0", "1"`, present: 200, absent: 201},
		{query: "R", header: `If-Match: *`, present: 200, absent: 412},
		{query: "0", header: `If-Match: *`, present: 412, absent: 412},
	} {
		revision := a.do(fmt.Sprint("PUT /v1/kv/present", i), "old").revision()
		client, query := a, ""
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			client = a.with(name, strings.ReplaceAll(value, "R", revision))
		}
		if c.query != "" {
			query = "?if_revision=" + strings.ReplaceAll(c.query, "R", revision)
		}
		client.do(fmt.Sprint("PUT /v1/kv/absent", i, query), "new").is(c.absent)
		if got := client.do(fmt.Sprint("PUT /v1/kv/present", i, query), "new").is(c.present); c.present == 412 {
			equal(t, "the refusal's revision", got.revision(), revision)
			a.do(fmt.Sprint("GET /v1/kv/present", i)).holds("old")
		}
	}

	tag := a.do("PUT /v1/kv/k", "1").header.Get("ETag")
	equal(t, "ETag of a 304", a.with("If-None-Match", "W/"+tag).do("GET /v1/kv/k").is(304).header.Get("ETag"), tag)
	a.with("If-None-Match", `"1"`).do("GET /v1/kv/k").holds("1")
	a.with("If-Match", `"1"`).do("GET /v1/kv/k").is(412)
	a.with("If-Match", `"1"`).do("GET /v1/kv/none").is(404)
	a.do("POST /v1/kv/k?add=1&if_revision=1").is(412)
	a.do("DELETE /v1/kv/k?if_revision=1").is(412)
	a.with("If-Match", tag).do("DELETE /v1/kv/k").is(200, `"deleted":1`)
}

func TestAdd(t *testing.T) {
	a := oneNode(t)
	a.do("POST /v1/kv/n?add=5").is(200, `"value":"5"`)
	a.do("POST /v1/kv/n?add=-7").is(200, `"value":"-2"`)
	a.do("POST /v1/kv/n?add=-9223372036854775807").is(409, `"overflow"`)
	a.do("GET /v1/kv/n").holds("-2")
	a.do("PUT /v1/kv/n", "two")
	a.do("POST /v1/kv/n?add=1").is(409, "not_a_number")
}

type page struct {
	Items []struct{ Key, Name, Value string }
	More  bool
}

func TestListsPageInKeyOrder(t *testing.T) {
	a := oneNode(t)
	for _, key := range []string{"p/c", "p/a", "q", "p/b", "p", "p/d"} {
		a.do("PUT /v1/kv/"+key, key)
	}
	summary := func(query string) (text string) {
		p := decode[page](a.do("GET /v1/kv?" + query).is(200))
		for _, item := range p.Items {
			text += item.Value + " "
		}
		return fmt.Sprint(text, p.More)
	}
	for query, want := range map[string]string{
		"":                            "p p/a p/b p/c p/d q false",
		"prefix=":                     "p p/a p/b p/c p/d q false",
		"prefix=p/&limit=2":           "p/a p/b true",
		"prefix=p/&limit=2&after=p/b": "p/c p/d false",
		"prefix=p/&after=a":           "p/a p/b p/c p/d false",
		"prefix=p/&after=z":           "false",
		"prefix=none":                 "false",
	} {
		equal(t, query, summary(query), want)
	}
	a.do("PUT /v1/kv/binary?ttl=90s", "\xff")
	a.do("GET /v1/kv?prefix=b").is(200, `"value_base64":"/w=="`, `"ttl":90,"ttl_left":`)
	a.do("GET /v1/kv?prefix=b&values=false").is(200, `{"key":"binary","size":1,`)
	a.do("DELETE /v1/kv?prefix=p/").is(200, `"deleted":4`)
	equal(t, "what is left", summary("prefix=p"), "p false")

	for i := range 6 {
		a.do(fmt.Sprint("PUT /v1/kv/big", i), strings.Repeat("v", mebibyte))
	}
	p := decode[page](a.do("GET /v1/kv?prefix=big"))
	equal(t, "a page of large values", fmt.Sprint(len(p.Items), p.More), "4 true")
}

func TestAKeyEndsWithItsTTL(t *testing.T) {
	a := oneNode(t)
	a.do("PUT /v1/kv/kept?ttl=100ms", "1")
	a.do("PUT /v1/kv/kept", "2")
	a.do("PUT /v1/kv/brief?ttl=200ms", "1").is(201)
	eventually(t, "the key ends", func() bool { return a.do("GET /v1/kv/brief").status == 404 })
	a.do("GET /v1/kv/kept").holds("2")
}

func TestARepeatGetsTheFirstAnswerOnAnyNode(t *testing.T) {
	_, n := threeNodes(t)
	for i, line := range []string{"POST /v1/kv/n?add=1", "PUT /v1/kv/n?if_revision=0", "PUT /v1/kv/m", "DELETE /v1/kv?prefix=m"} {
		key := fmt.Sprint("key ", i)
		first := n[0].with("Idempotency-Key", key).do(line)
		n[1].do("POST /v1/kv/n?add=10")
		equal(t, line, n[2].with("Idempotency-Key", key).do(line).is(first.status).body, first.body)
	}
	n[0].with("Idempotency-Key", "key 0").do("POST /v1/kv/n?add=2").is(422, "idempotency_mismatch")
	n[0].do("GET /v1/kv/n").holds("41")
}

func TestTheQuotaRefusesOnlyGrowth(t *testing.T) {
	a := oneNode(t, func(c *server.Config) { c.Storage.Quota = 64 << 10 })
	value := strings.Repeat("v", 60<<10)
	a.do("PUT /v1/kv/a", value).is(201)
	a.do("PUT /v1/kv/b", value).is(507, "no_space", "storage.quota")
	a.do("GET /v1/status").is(200, "of storage.quota")
	a.do("DELETE /v1/kv/a").is(200)
	a.do("PUT /v1/kv/b", value).is(201)
}

func TestWhatIsNotUnderstoodIsRefusedAndChangesNothing(t *testing.T) {
	a := oneNode(t)
	revision := a.do("PUT /v1/kv/k", "1").revision()
	for line, cause := range map[string]string{
		"PUT /v1/kv/":       "key is empty",
		"GET /v1/locks/%ff": "not UTF-8",
		"PUT /v1/kv/" + strings.Repeat("k", 16385):  "16385 bytes",
		"PUT /v1/kv/k?if_revison=0":                 "takes token, ttl, if_revision, lock",
		"PUT /v1/kv/k?If_Revision=0":                "unknown",
		"PUT /v1/kv/k?if_revision=":                 "empty",
		"PUT /v1/kv/k?if_revision":                  "empty",
		"PUT /v1/kv/k?if_revision=-1":               "whole number",
		"PUT /v1/kv/k?if_revision=9007199254740992": "whole number",
		"PUT /v1/kv/k?if_revision=1;ttl=1s":         "whole number",
		"PUT /v1/kv/k?if_revision=%zz":              "escape",
		"PUT /v1/kv/k?ttl=1s&ttl=1s":                "repeated",
		"PUT /v1/kv/k?ttl=30":                       "with its unit",
		"PUT /v1/kv/k?ttl=0":                        "from 100ms to 720h",
		"PUT /v1/kv/k?ttl=721h":                     "from 100ms to 720h",
		"PUT /v1/kv/k?ttl=lock":                     "lock is missing",
		"PUT /v1/kv/k?lock=l":                       "token is missing",
		"PUT /v1/kv/k?token=1":                      "lock is missing",
		"PUT /v1/kv/k?consistency=stale":            "unknown",
		"POST /v1/kv/k":                             "use PUT",
		"POST /v1/kv/k?add=1.5":                     "whole number",
		"POST /v1/kv/k?add=1&ttl=1s":                "unknown",
		"DELETE /v1/kv/k?prefix=k":                  "unknown",
		"DELETE /v1/kv":                             "empty prefix",
		"DELETE /v1/kv?prefix=":                     "empty prefix",
		"DELETE /v1/kv?prefix=k&if_revision=1":      "unknown",
		"GET /v1/kv/k?consistency=strong":           "lease, quorum or stale",
		"GET /v1/kv?limit=0":                        "from 1 up",
		"GET /v1/kv?after=":                         "empty",
		"GET /v1/kv?values=no":                      "true or false",
		"GET /v1/watch":                             "exactly one",
		"GET /v1/watch?key=k&prefix=k":              "exactly one",
		"GET /v1/watch?key=k&after=1&initial=true":  "only one",
		"GET /v1/watch?key=k&consistency=stale":     "cannot be stale",
		"POST /v1/locks/":                           "name is empty",
		"POST /v1/locks/l?wait=25h":                 "to 24h",
		"POST /v1/locks/l?wait=-1s":                 "from 0s",
		"POST /v1/locks/l?ttl=99ms":                 "from 100ms",
		"POST /v1/locks/l?owner=%ff":                "UTF-8",
		"DELETE /v1/locks/l":                        "token is missing",
		"GET /v1/status?verbose=1":                  "takes none",
		"PUT /v1/members/0":                         "1 to 65535",
	} {
		a.do(line).is(400, "bad_request", cause)
	}
	for _, h := range [][2]string{
		{"If-Match", ""}, {"If-Match", revision}, {"If-Match", `"1" "2"`}, {"If-Match", `*, "1"`}, {"If-Match", ","}, {"If-None-Match", `"1`},
		{"If-Matches", `"1"`}, {"If-Unmodified-Since", "Fri, 01 Jan 2021 00:00:00 GMT"}, {"Content-Range", "bytes 0-0/2"},
		{"Idempotency-Since", "soon"}, {"Idempotency-Age", "5"}, {"Idempotency-Age", "-1s"},
		{"Idempotency-Key", ""}, {"Idempotency-Key", strings.Repeat("k", 257)},
	} {
		a.with(h[0], h[1]).do("PUT /v1/kv/k", "2").is(400, h[0])
	}
	conditional := a.with("If-Match", "*")
	conditional.with("If-Match", "*").do("PUT /v1/kv/k").is(400, "repeated")
	conditional.do("DELETE /v1/kv?prefix=k").is(400, "single key")
	conditional.do("POST /v1/txn", "{}").is(400, "single key")
	conditional.do("POST /v1/batch", frame("DELETE /v1/kv/k", "")).is(400, "single key")
	a.do("DELETE /v1/kv/k", "if_revision=1").is(400, "no body")

	equal(t, "Allow", a.do("PUT /v1/kv").is(405, "method_not_allowed").header.Get("Allow"), "GET, HEAD, DELETE")
	a.do("GET /v1/txn/").is(404, "no route")
	equal(t, "the store's revision", a.do("GET /v1/kv/k").holds("1").header.Get("Latchkey-Revision"), revision)
}
