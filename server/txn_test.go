package server_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestATransactionRunsOneBranch(t *testing.T) {
	a := oneNode(t)
	revision := a.do("PUT /v1/kv/a", "old").revision()
	a.do("PUT /v1/kv/b", "\xff")
	txn := `{
		"if":   [{"key":"a","revision":` + revision + `}, {"key":"b","value_base64":"/w=="}, {"key":"n","revision":0}],
		"then": [{"op":"put","key":"a","value":"\ud83d\ude00\\ud800","ttl":30.5}, {"op":"delete","key":"b"},
		         {"op":"add","key":"n","by":-1}, {"op":"get","key":"n"}],
		"else": [{"op":"get","key":"b"}, {"op":"put","key":"e","value":""}, {"op":"get","key":"e"}]}`
	for _, want := range []string{
		`{"succeeded":true,"revision":R,"results":[{"key":"a","revision":R},{"deleted":1,"revision":R},` +
			`{"key":"n","value":"-1","revision":R},{"key":"n","value":"-1","revision":R}]}`,
		`{"succeeded":false,"revision":R,"results":[{"key":"b","revision":0},{"key":"e","revision":R},{"key":"e","value":"","revision":R}]}`,
	} {
		got := a.do("POST /v1/txn", txn)
		got.holds(strings.ReplaceAll(want, "R", got.revision()) + "\n")
	}
	a.do("GET /v1/kv?prefix=a").is(200, `"value":"😀\\ud800"`, `"ttl":30.5`)
	a.do("POST /v1/txn", "\uFEFF{\"if\":[],\"then\":[]}\r\n").is(200, `"succeeded":true`, `"results":[]`)
}

func TestOnlyAListShowsAKeysTTLAndLock(t *testing.T) {
	a := oneNode(t)
	a.do("PUT /v1/kv/timed?ttl=1h", "1")
	a.do("PUT /v1/kv/tied?ttl=lock&lock=l&token="+a.do("POST /v1/locks/l?ttl=1h").field("token"), "1")
	for key, fields := range map[string]string{"timed": `"ttl":3600,"ttl_left":`, "tied": `"lock":"l"`} {
		added := a.do("POST /v1/kv/" + key + "?add=1")
		item := fmt.Sprintf(`{"key":%q,"value":"2","revision":%s}`, key, added.revision())
		added.holds(item + "\n")
		a.do("POST /v1/txn", `{"then":[{"op":"get","key":"`+key+`"}]}`).is(200, item)
		a.do("GET /v1/kv?limit=1&prefix="+key).is(200, fields)
	}
}

func TestASmallTransactionThatGetsPassesWhileAnswersPileUp(t *testing.T) {
	a := limitedNode(t, "answer_bytes", 0)
	const fetch = `{"then":[{"op":"put","key":"a","value":"1"},{"op":"get","key":"a"}]}`
	a.do("POST /v1/txn", fetch).is(200)
	a.batch(frame("POST /v1/txn", fetch))[0].is(200)
}

func TestARefusedTransactionChangesNothing(t *testing.T) {
	a := oneNode(t)
	a.do("PUT /v1/kv/big", strings.Repeat("v", mebibyte))
	const put, get = `{"op":"put","key":"a","value":"1"}`, `,{"op":"get","key":"big"}`
	then := func(ops string) string { return `{"then":[` + put + ops + `]}` }
	when := func(condition string) string { return `{"if":[` + condition + `],"then":[` + put + `]}` }

	a.do("POST /v1/txn", then(`,{"op":"add","key":"big","by":1}`)).is(409, "not_a_number", `\"big\"`)
	a.do("POST /v1/txn", then(strings.Repeat(get, 5))).is(413, "reads more")
	a.do("POST /v1/txn", then(strings.Repeat(","+put, 1024))).is(413, "more than 1024")
	a.do("POST /v1/txn", then(fmt.Sprintf(`,{"op":"put","key":"b","value":"%s"}`, strings.Repeat("v", largestValue+1)))).is(413, "then[1].value")
	a.do("POST /v1/txn", then(""), strings.Repeat(" ", 4*mebibyte)).is(413, "4 MiB")
	for body, cause := range map[string]string{
		``:                                                      "malformed JSON",
		`[]`:                                                    "expected an object",
		`null`:                                                  "expected an object",
		`{"then":[` + put:                                       "malformed JSON",
		then(`,`):                                               "malformed JSON",
		then(``) + `{}`:                                         "only one",
		`{"If":[],"then":[` + put + `]}`:                        `\"If\" is unknown`,
		`{"if":null,"then":[` + put + `]}`:                      "if: expected a list",
		`{"then":[],"then":[` + put + `]}`:                      "repeated",
		when(`{"key":"a"}`):                                     "if[0]: a condition needs exactly one",
		when(`{"revision":0}`):                                  "key is empty",
		when(`{"key":"a","revison":1}`):                         "unknown",
		when(`{"key":"a","revision":null}`):                     "if[0].revision",
		when(`{"key":"a","revision":"0"}`):                      "whole number",
		when(`{"key":"a","revision":0.5}`):                      "whole number",
		when(`{"key":"a","value":1}`):                           "expected a string",
		when(`{"key":"a","value_base64":"?"}`):                  "base64",
		when(`{"key":"a","revision":0,"value":""}`):             "exactly one",
		when(`{"key":"a","value":"\ud800"}`):                    "UTF-8",
		when("{\"key\":\"a\",\"value\":\"\xff\"}"):              "UTF-8",
		then(`,{"op":"PUT","key":"b","value":""}`):              "then[1]: op must be",
		then(`,{"op":"put","key":"b"}`):                         "exactly one",
		then(`,{"op":"add","key":"b"}`):                         "needs the field by",
		then(`,{"op":"get","key":"b","by":1}`):                  "no other op",
		then(`,{"op":"delete","key":"b","value":""}`):           "only a put",
		then(`,{"op":"put","key":"b","value":"","ttl":0}`):      "number of seconds",
		then(`,{"op":"put","key":"b","value":"","ttl":1e99}`):   "number of seconds",
		then(`,{"op":"put","key":"b","value":"","ttl":"31d"}`):  "number of seconds",
		then(`,{"op":"put","key":"b","value":"","ttl":"30"}`):   "number of seconds",
		then(`,{"op":"put","key":"b","value":"","ttl":"lock"}`): "needs lock=NAME",
	} {
		a.do("POST /v1/txn", body).is(400, cause)
	}
	a.do("GET /v1/kv/a").is(404)
}

func TestDurationsMayBeInDays(t *testing.T) {
	a := oneNode(t)
	a.do("PUT /v1/kv/query?ttl=7d").is(201)
	a.do("POST /v1/txn", `{"then":[{"op":"put","key":"json","value":"","ttl":"1d12h"}]}`).is(200)
	a.do("GET /v1/kv?prefix=").is(200, `"ttl":604800,`, `"ttl":129600,`)
	a.do("POST /v1/locks/l?ttl=30d&wait=1d").is(200, `"ttl":2592000`)
	a.do("PUT /v1/kv/query?ttl=31d").is(400)
}
