package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/server"
)

func TestReadsAtAPastRevision(t *testing.T) {
	a := oneNode(t)
	first := a.do("PUT /v1/kv/app/a", "1").revision()
	second := a.do("PUT /v1/kv/app/a", "2").revision()
	a.do("PUT /v1/kv/app/b", "3")
	a.do("DELETE /v1/kv?prefix=app/")

	got := a.do("GET /v1/kv/app/a?revision=" + first).holds("1")
	equal(t, "the headers", got.header.Get("Etag")+got.header.Get("Latchkey-Revision"), `"`+first+`"`+first)
	a.do("GET /v1/kv/app/b?revision="+second).is(404, "not_found")
	a.do("GET /v1/kv/app/a?revision=0").is(404, "not_found")
	a.do("GET /v1/kv?prefix=app/&revision="+second).is(200,
		fmt.Sprintf(`{"revision":%s,"items":[{"key":"app/a","value":"2","revision":%[1]s,"created":%s,"version":2}],"more":false}`, second, first))
	for _, path := range []string{"/v1/kv/app/a?", "/v1/kv?prefix=&"} {
		a.do("GET "+path+"revision=99999999").is(410, "history_gone", "not been reached", `"oldest_revision":0`)
		a.do("GET "+path+"revision=-1").is(400, "revision")
	}
}

func TestARevisionThatHasLeftTheHistoryNamesTheOldestThatWorks(t *testing.T) {
	a := oneNode(t, func(c *server.Config) { c.Storage.History, c.Storage.HistoryAge = mebibyte, 0 })
	first := a.do("PUT /v1/kv/a", "1").revision()
	eventually(t, "the history is trimmed", func() bool {
		a.do("PUT /v1/kv/a", strings.Repeat("v", mebibyte/2))
		return a.do("GET /v1/status").field("oldest_revision") != "0" && a.do("GET /v1/kv/a?revision="+first).status == 410
	})
	eventually(t, "the trimming rests", func() bool {
		oldest := a.do("GET /v1/kv/a?revision="+first).is(410, "storage.history").field("oldest_revision")
		return a.do("GET /v1/kv/a?revision="+oldest).status == 200
	})
	a.do("GET /v1/watch?key=a&previous=true&after=0").is(410, "oldest_revision")
}

func TestHistorySaysWhoChangedWhatAndWhen(t *testing.T) {
	config := localConfig(t)
	config.Auth.Credentials = []server.Credential{{Name: "billing", Token: "a-token-of-billing", Grants: []server.Grant{{}}}}
	s, err := server.Start(config, nil)
	a := adopt(t, s, err).with("Authorization", "Bearer a-token-of-billing")
	first := a.do("PUT /v1/kv/app/a", "1").revision()
	a.do("PUT /v1/kv/other", "x")
	second := a.do("PUT /v1/kv/app/a?ttl=100ms", "2").revision()
	eventually(t, "the key has expired", func() bool { return a.do("GET /v1/kv/app/a").status == 404 })

	a.do("GET /v1/history?prefix=app/&limit=1").is(200, `Z","expired":true,"changes":[{"type":"delete","key":"app/a","previous":{"key":"app/a","value":"2"`, `"more":true`)
	a.do("GET /v1/history?key=app/a&before="+second).is(200, `{"items":[{"revision":`+first+`,"time":"20`,
		`"by":"billing","changes":[{"type":"put","key":"app/a","value":"1"}]}],"more":false,"oldest_revision":0}`)
	a.do("GET /v1/history?key=app/a&values=false").is(200, `{"type":"put","key":"app/a","size":1,"previous":{"key":"app/a","size":1,`)
	for _, query := range []string{"key=app", "key=app/a&before=0"} {
		a.do("GET /v1/history?"+query).is(200, `{"items":[],"more":false`)
	}
	for _, query := range []string{"", "key=a&prefix=a", "key=a&before=x", "key=a&limit=0", "key=a&revision=1"} {
		a.do("GET /v1/history?" + query).is(400)
	}
}

func TestAnUpdateThatIsTooLargeForOnePageIsTruncated(t *testing.T) {
	a := oneNode(t)
	for i := range 6 {
		a.do(fmt.Sprint("PUT /v1/kv/big/", i), strings.Repeat("v", mebibyte))
	}
	a.do("DELETE /v1/kv?prefix=big/").is(200, `"deleted":6`)
	a.do("GET /v1/history?prefix=big/").is(200, `"truncated":true`, `"more":true`)
	a.do("GET /v1/history?key=big/5&limit=1").is(200, `"changes":[{"type":"delete","key":"big/5","previous"`)
}

func TestFoldersArePagedWithTheItems(t *testing.T) {
	a := oneNode(t)
	for _, key := range []string{"p/a", "p/b/1", "p/b/2/x", "p/c", "p/d/", "p/%ff/1", "q"} {
		a.do("PUT /v1/kv/"+key, "")
	}
	const list = "GET /v1/kv?prefix=p/&separator=/"
	a.do(list+"&limit=2").is(200, `"key":"p/a"`, `"folders":["p/b/"],"more":true`)
	a.do(list+"&after=p/b/").is(200, `"items":[{"key":"p/c"`, `"folders":["p/d/"],"folders_base64":["cC//Lw=="],"more":false`)
	a.do(list+"&after=p/d/&binary_keys=true").is(200, `"items":[],"folders":[],"folders_base64":["cC//Lw=="],"more":false`)
}

func TestKeysThatAreNotTextAreAlwaysShown(t *testing.T) {
	a := oneNode(t)
	plain, all := a.watch("prefix="), a.watch("prefix=&binary_keys=true&previous=true")
	defer plain.close()
	defer all.close()
	plain.frame()
	all.frame()
	first := a.do("PUT /v1/kv/%ff%00", "1").is(201, `{"key_base64":"/wA=",`).revision()
	a.do("GET /v1/kv/%ff%00").holds("1")
	a.do("GET /v1/kv?prefix=").is(200, `"key_base64":"/wA="`)
	a.do("GET /v1/kv?prefix=%ff&binary_keys=true").is(200, `"key_base64":"/wA="`)
	a.do("GET /v1/history?prefix=").is(200, `"key_base64":"/wA="`)
	present := a.watch("prefix=&initial=true")
	defer present.close()
	equal(t, "the present key", present.frame(), `data: {"revision":`+first+`,"changes":[{"type":"put","key_base64":"/wA=","value":"1"}]}`)
	a.do("GET /v1/history?prefix=&binary_keys=true").is(200, `"key_base64":"/wA="`)
	second := a.do("POST /v1/txn", `{"if":[{"key_base64":"/wA=","value":"1"}],"then":[{"op":"delete","prefix_base64":"/w=="}]}`).is(200, `"deleted":1`).revision()

	equal(t, "the plain frame", plain.frame(), fmt.Sprintf("id: %s\ndata: "+`{"revision":%[1]s,"changes":[{"type":"put","key_base64":"/wA=","value":"1"}]}`, first))
	all.frame()
	equal(t, "the frame of the delete", all.frame(), fmt.Sprintf("id: %s\ndata: "+`{"revision":%[1]s,"changes":[{"type":"delete","key_base64":"/wA=",`+
		`"previous":{"key_base64":"/wA=","value":"1","revision":%s,"created":%[2]s,"version":1}}]}`, second, first))
}

func TestATransactionDeletesAPrefixInOrderWithItsOtherOperations(t *testing.T) {
	a := oneNode(t)
	a.do("PUT /v1/kv/p/old", "1")
	const txn = `{"then":[{"op":"put","key":"p/early","value":""},{"op":"delete","prefix":"p/"},{"op":"get","key":"p/old"},{"op":"put","key":"p/new","value":""}]}`
	for range 2 {
		a.with("Idempotency-Key", "k").do("POST /v1/txn", txn).is(200, `{"deleted":2,`, `{"key":"p/old","revision":0}`)
	}
	a.do("GET /v1/kv?prefix=p/").is(200, `"items":[{"key":"p/new"`, `"version":1}]`)
	for op, cause := range map[string]string{
		`"op":"delete","prefix":""`: "prefix is empty", `"op":"get","prefix":"p"`: "only a delete", `"op":"delete","prefix":"p","key":"p"`: "only one of",
	} {
		a.do("POST /v1/txn", `{"then":[{`+op+`}]}`).is(400, cause)
	}
}

func TestAPutCanKeepATTL(t *testing.T) {
	a := oneNode(t)
	a.do("PUT /v1/kv/k?ttl=keep", "0").is(404, "does not exist")
	a.do("PUT /v1/kv/k?ttl=1h", "1")
	a.do("PUT /v1/kv/k?ttl=keep", "2").is(200)
	a.do("GET /v1/kv?prefix=k").is(200, `"value":"2"`, `"ttl":3600`)
}
