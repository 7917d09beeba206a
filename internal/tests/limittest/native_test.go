package limittest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/command"
)

var nativeScenes = []scene{
	{name: "the longest key and value", play: func(u *user) {
		path := "/v1/kv/" + url.PathEscape(longest(u.own(), u.bytes(1)))
		for range 2 {
			revision := u.do("PUT "+path+u.query("ttl=100ms|720h|keep", "if_revision=0"), u.bytes(command.MaxValueBytes), u.retryKey()...).Revision
			u.do("GET "+path+u.query(consistency, fmt.Sprint("revision=", max(revision, u.revision()))), "", "If-None-Match", u.tags())
			u.do(fmt.Sprint("POST ", path, "?add=", pick[int64](u, math.MinInt64, math.MaxInt64)), "")
			u.do("DELETE "+path, "", pick(u, "If-Match", "If-None-Match"), pick(u, "*", u.tags()))
		}
	}},
	{name: "lists", play: func(u *user) {
		for _, prefix := range []string{"", "big/", "many/", longest("many/", "a")} {
			u.do("GET /v1/kv"+u.query(consistency, "limit=1|9223372036854775807", "values=false", "separator=/|0", "after=big/03|%FF", "binary_keys=true",
				fmt.Sprint("revision=", u.revision()))+"&prefix="+prefix, "")
			u.do("GET /v1/history"+u.query(consistency, "limit=1|1000", "values=false", fmt.Sprint("before=", u.revision()))+"&prefix="+prefix, "")
		}
	}},
	{name: "a transaction of the most entries", play: func(u *user) {
		own := u.own()
		op := func(i int) object {
			key := long(fmt.Sprint(own, i%700), "k")
			return pick(u, object{"op": "put", "key": key, "value": "1", "ttl": pick(u, 0.1, command.MaxTTL.Seconds())}, object{"op": "get", "key": key},
				object{"op": "add", "key": key, "by": 1}, object{"op": "delete", pick(u, "key", "prefix"): key})
		}
		u.txn("", object{
			"if":   times(command.MaxTxnItems, func(i int) object { return object{"key": long(fmt.Sprint(own, i), "c"), "revision": 0} }),
			"then": times(command.MaxTxnItems, op), "else": times(command.MaxTxnItems, op),
		}, u.retryKey()...)
	}},
	{name: "a transaction of the most bytes", play: func(u *user) {
		const body = `{"then":[{"op":"put","key":"%[1]s1","value":"%[2]s"},{"op":"put","key":"%[1]s2","value":"%[2]s"},{"op":"put","key":"%[1]s3","value":"%[3]s"},` +
			`{"op":"get","key":"big/00"},{"op":"get","key":"big/01"}]}`
		own, value := u.own(), strings.Repeat("v", command.MaxValueBytes)
		rest := command.MaxTxnBytes - len(fmt.Sprintf(body, own, value, ""))
		retry := u.retryKey()
		for range 2 {
			u.do("POST /v1/txn", fmt.Sprintf(body, own, value, value[:rest]), retry...)
		}
		u.do("DELETE /v1/kv?prefix="+own, "")
	}},
	{name: "a transaction that names large values", heavy: true, play: func(u *user) {
		u.txn("", object{"if": times(u.upTo(command.MaxTxnItems), func(i int) object { return object{"key": bigKey(i % bigKeys), "value": "other"} })})
		u.txn("", object{"then": times(u.upTo(command.MaxTxnItems), func(i int) object { return object{"op": "get", "key": bigKey(i % bigKeys)} })}, u.retryKey()...)
	}},
	{name: "deletes of one prefix, again and again", play: func(u *user) {
		own := u.own()
		for from := range 8 {
			u.txn("", object{"then": times(command.MaxTxnItems, func(i int) object { return object{"op": "put", "key": fmt.Sprint(own, from, "/", i), "value": ""} })})
		}
		u.txn("", object{"then": times(command.MaxTxnItems, func(i int) object { return object{"op": "delete", "prefix": own + pick(u, "", fmt.Sprint(i%8))} })})
		u.batch(times(32, func(int) string { return frame("DELETE /v1/kv?prefix="+own, "") }))
	}},
	{name: "a batch of the most operations", play: func(u *user) {
		own := u.own()
		u.batch(times(httpapi.MaxBatchOperations, func(i int) string {
			key := fmt.Sprint(own, i%pick(u, 3, 300))
			return pick(u, frame("PUT /v1/kv/"+key+u.query("ttl=100ms", "if_revision=0"), u.bytes(4000)), frame("GET /v1/kv/"+key+u.query(consistency), ""),
				frame("POST /v1/kv/"+key+"?add=1", ""), frame("DELETE /v1/kv/"+key, ""), frame("DELETE /v1/kv?prefix="+key, ""),
				frame("POST /v1/txn", `{"then":[{"op":"get","key":"`+key+`"}]}`), frame("POST /v1/locks/"+key+"?ttl=100ms", ""),
				frame("PUT /v1/locks/"+key+"?token=1", ""), frame("DELETE /v1/locks/"+key+"?token=1", ""))
		}))
	}},
	{name: "a batch of large reads", play: func(u *user) {
		u.batch(times(4*bigKeys, func(i int) string { return frame("GET /v1/kv/"+bigKey(i%bigKeys), "") }))
	}},
	{name: "a lock with the most holders", play: func(u *user) {
		path := "/v1/locks/" + long(u.own(), "l")
		acquire := "POST " + path + "?ttl=" + pick(u, "2s", "720h") + pick(u, "&mode=shared", fmt.Sprint("&limit=", command.MaxHolders)) +
			"&owner=" + strings.Repeat("o", command.MaxOwnerBytes)
		u.batch(times(command.MaxHolders, func(int) string { return frame(acquire, "") }))
		u.do(acquire+"&wait=10ms", "", u.retryKey()...)
		u.do("GET "+path+u.query(consistency), "")
		u.do("GET /v1/locks"+u.query(consistency, "prefix=own/", "limit=1", "after=a"), "")
	}},
	{name: "a lock with many tied keys", play: func(u *user) {
		own := u.own()
		token := u.do("POST /v1/locks/"+own+"?mode=exclusive&ttl=720h&wait=24h", "").Token
		fence := fmt.Sprint("?lock=", own, "&token=", token)
		for from := range 4 {
			u.txn(fence, object{"then": times(command.MaxTxnItems, func(i int) object {
				return object{"op": "put", "key": long(fmt.Sprint(own, from, "/", i), "t"), "value": "", "ttl": "lock"}
			})})
		}
		u.do("PUT /v1/kv/"+own+fence+"&ttl=lock", u.bytes(command.MaxValueBytes))
		u.do("DELETE /v1/kv"+fence+"&prefix="+own+"0/", "")
		u.do(fmt.Sprint("PUT /v1/locks/", own, "?token=", token), "")
		u.do(fmt.Sprint("DELETE /v1/locks/", own, "?token=", token), "")
	}},
	{name: "watches", play: func(u *user) {
		own, before := u.own(), u.revision()
		u.do("PUT /v1/kv/"+own, u.bytes(command.MaxValueBytes))
		deleted := u.do("DELETE /v1/kv?prefix="+own, "").Revision
		u.watch(fmt.Sprint(u.query(consistency, "previous=true"), "&after=", before, pick(u, "&key=", "&prefix="), own), fmt.Sprint("id: ", deleted))
		u.watch(u.query(consistency, "previous=true")+"&initial=true&prefix="+pick(u, "big/0", "many/"), "id: ")
	}},
	{name: "an operator's requests", play: func(u *user) {
		for _, line := range []string{"GET /v1/backup", "GET /v1/status", "GET /metrics", "POST /v1/trace?duration=100ms" + pick(u, "", "&early=true")} {
			u.do(line, "")
		}
	}},
}

const consistency = "consistency=lease|quorum"

// query gives each option or not, and takes one of the values that bars divide.
func (u *user) query(options ...string) string {
	var chosen []string
	for _, option := range options {
		if name, values, _ := strings.Cut(option, "="); u.coin() {
			chosen = append(chosen, name+"="+pick(u, strings.Split(values, "|")...))
		}
	}
	return "?" + strings.Join(chosen, "&")
}

// retryKey is a header with the longest idempotency key, or none.
func (u *user) retryKey() []string {
	return pick(u, nil, []string{"Idempotency-Key", fmt.Sprintf("%0256d", u.Uint64())})
}

// tags nearly fill a request's headers.
func (u *user) tags() string {
	return strings.Join(times(u.upTo(3000), func(i int) string { return fmt.Sprintf(`"%d"`, i+1) }), ",")
}

type object map[string]any

func (u *user) txn(query string, txn object, headers ...string) {
	body, err := json.Marshal(txn)
	if err != nil {
		panic(err)
	}
	u.do("POST /v1/txn"+query, string(body), headers...)
}

func frame(line, body string) string { return fmt.Sprintf("%s %d\n%s\n", line, len(body), body) }

func (u *user) batch(frames []string) { u.do("POST /v1/batch", strings.Join(frames, "")) }

// watch reads a stream up to a line that begins as last does.
func (u *user) watch(query, last string) {
	response, err := open(u.ctx, http.MethodGet, u.url+"/v1/watch"+query, "", http.Header{})
	if err != nil {
		u.refused("the watch "+query, "no answer", err.Error())
		return
	}
	defer response.Body.Close()
	lines, said := bufio.NewScanner(response.Body), ""
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		if said = cmp.Or(lines.Text(), said); strings.HasPrefix(said, last) {
			u.done++
			return
		}
	}
	u.refused("the watch "+query, "an early end", said)
}
