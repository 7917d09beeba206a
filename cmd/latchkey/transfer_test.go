package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/latchkeytest"
	"github.com/latchkey-kv/latchkey/server"
)

func TestAnExportIsImportedWhole(t *testing.T) {
	t.Parallel()
	from, to := newShell(t, latchkeytest.Endpoint(t)), newShell(t, latchkeytest.Endpoint(t))
	// The zeros are UTF-8, and too large for a transaction if they are sent as text.
	keys := map[string]string{"a/\xff": "\xfe", "a/empty": "", "a/zeros": strings.Repeat("\x00", 1<<20), "b\n": "\uFFFD\u2028<", "a": "1"}
	for key, value := range keys {
		testkit.Value(from.client.Put(t.Context(), key, []byte(value)))
	}
	testkit.Value(from.client.Put(t.Context(), "a/timed", nil, client.TTL(time.Hour)))
	testkit.Value(from.client.Campaign(t.Context(), "a/leader", nil))
	testkit.Value(to.client.Campaign(t.Context(), "a/own", nil))

	dump := filepath.Join(from.dir, "dump")
	from.says(`latchkey export >dump`, 0)
	to.says(`latchkey import `+dump, 0, "6 created, 0 updated", "tied to a lock or a lease are left alone: 1")
	to.says(`latchkey import <`+dump, 0, "0 created, 0 updated, 0 deleted, 6 unchanged.\n")
	for key, value := range keys {
		if got := testkit.Value(to.client.Get(t.Context(), key)); string(got.Value) != value {
			t.Errorf("%q is %.20q", key, got.Value)
		}
	}
	to.says(`latchkey list a/timed --json`, 0, `"ttl":3600`)

	to.write("few", `{"key":"a/empty","value":"full"}`+"\n"+`{"key":"a/new","value":""}`)
	const difference = "update\ta/empty\ncreate\ta/new\ndelete\ta/timed\ndelete\ta/zeros\ndelete\t\"a/\\xff\"\n"
	to.says(`latchkey import few --prefix a/ --prune --dry-run`, 0, difference+"1 created, 1 updated, 3 deleted")
	to.says(`latchkey import few --prefix a/ --prune && latchkey import few --prefix copy/`, 0, "3 deleted", "2 created")
	to.prints(`latchkey list --keys-only`, "a\na/empty\na/new\na/own\n\"b\\n\"\ncopy/a/empty\ncopy/a/new\n")
	to.prints(`latchkey history a/ --prefix --limit 1 | wc -l | tr -d ' '`, "5\n")
}

func TestABadImportWritesNothing(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.says(`latchkey put a/kept 1`, 0)
	for second, phrase := range map[string]string{
		`{"key":"a/1","value":"2"}`:            `line 2, the key "a/1" is given twice`,
		`{"key":"a/2","value":"2","ttl":1e30}`: "out of range",
		`{"key":"","value":"2"}`:               "line 2",
		`{"key":"b/2","value":"2"}`:            "do not both begin",
		`{"key":"a/2","val`:                    "line 2",
	} {
		sh.write("dump", `{"key":"a/1","value":"1"}`+"\n"+second)
		sh.says(`latchkey import dump --prefix a/ --prune`, 1, phrase, "Nothing was written")
	}
	sh.says(`latchkey import dump --prune`, 2, "--prefix")
	sh.says(`latchkey import --prefix a/ --prune </dev/null`, 1, "no keys")
	sh.says(`latchkey import --dir . --prefix a`, 2, `"a/"`)
	sh.prints(`latchkey list`, "a/kept\t1\n")
}

func TestDumpsOfEtcdAndConsulAreImported(t *testing.T) {
	t.Parallel()
	dumps := testkit.Value(filepath.Abs("../../internal/cli/dump/testdata"))
	for format, loss := range map[string]string{"etcd": "a lease are left alone: 1", "consul": `flags: 1, starting with "app/flagged"`} {
		sh, file := newShell(t, latchkeytest.Endpoint(t)), filepath.Join(dumps, format+".json")
		sh.says(`latchkey import `+file, 1, "give --format "+format)
		sh.says(`latchkey import --format `+format+` <`+file, 0, loss)
		sh.says(`latchkey list`, 0, "app/binary\t\"\\xff\\x00\\n\"\napp/empty\t\n", "app/name\tGröße\n")
	}
}

func TestALargeImportSaysSoAndCanBeRunAgain(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	withQuota := func(bytes int64) *testcluster.Cluster {
		return testcluster.Start(t, 1, func(c *server.Config) { c.Node.DataDir, c.Storage.Quota = dataDir, bytes })
	}
	var lines strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&lines, `{"key":"k/%04d","value":"%1000d"}`+"\n", 2999-i, i)
	}
	small := withQuota(2 << 20)
	sh := newShell(t, small.URL(0))
	sh.write("dump", lines.String())
	sh.says(`latchkey import dump`, 1, "not atomic", "storage.quota", "1024 of 3000 changes were made")
	small.Stop(0)
	sh.endpoints = withQuota(1 << 30).Endpoints()
	sh.says(`latchkey import dump`, 0, "1976 of 1976 changes made", "1976 created, 0 updated, 0 deleted, 1024 unchanged")
	sh.says(`latchkey export | cut -d, -f1,2 | sed 's/$/}/' | sort -r | cmp - dump`, 0)
}

func TestALargeImportBeyondItsGrantsWritesNothing(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	sh := newShell(t, testcluster.Start(t, 1, func(c *server.Config) {
		c.Auth.Credentials = []server.Credential{{Token: token, Grants: []server.Grant{{Prefix: "own/"}, {Prefix: "shared/", ReadOnly: true}}}}
	}).URL(0))
	var lines strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&lines, `{"key":"own/%d","value":""}`+"\n", i)
	}
	sh.write("dump", lines.String()+`{"key":"shared/a","value":""}`)
	const as = "export LATCHKEY_TOKEN=" + token + "; "
	sh.says(as+`latchkey import dump`, 1, `line 1501, the key "shared/a"`, "Nothing was written")
	sh.says(as+`grep own dump | latchkey import`, 0, "1500 created")
}

func TestATreeOfFilesHoldsOnlyWhatCanBeAFile(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	odd := []string{"c/../up", "c//root", "c/.git/config", "c/a/b", "c/dir/", "c/link/x", "c/" + strings.Repeat("n", 300), "c/\xff"}
	for _, key := range append(odd, "c/a", "c/db/port") {
		testkit.Value(sh.client.Put(t.Context(), key, []byte("v")))
	}
	phrases := []string{"keys left out: 8"}
	for _, key := range odd {
		phrases = append(phrases, fmt.Sprintf("%q cannot be a file", key))
	}
	sh.says(`mkdir out elsewhere && ln -s ../elsewhere out/link && latchkey export c/ --dir out`, 1, phrases...)
	sh.prints(`find . -type f | sort`, "./out/a\n./out/db/port\n")
	sh.says(`latchkey import --dir out --prefix d/`, 1, `"link"`, "Nothing was written")
	sh.says(`rm out/link && mkdir out/.git && touch out/.git/HEAD && latchkey import --dir out --prefix d/`, 0)
	sh.prints(`latchkey list d/; latchkey list --separator /; latchkey list c/ --limit 1`, "d/a\tv\nd/db/port\tv\nc/\nd/\nc/../up\tv\n")
}

func TestHistoryAndRollback(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	node := testcluster.Start(t, 1, func(c *server.Config) {
		c.Auth.Credentials = []server.Credential{{Name: "ana", Token: token, Grants: []server.Grant{{Prefix: "c/"}}}}
	})
	sh := newShell(t, node.URL(0))
	const as = "export LATCHKEY_TOKEN=" + token + "; "
	sh.says(as+`latchkey put c/ab 1 && latchkey put c/a 1 >then && latchkey put c/a 2 && latchkey delete c/ab && latchkey put c/new 1`, 0)
	sh.prints(as+`latchkey history c/a | cut -f3-`, "ana\tput\tc/a\t2\nana\tput\tc/a\t1\n")
	sh.says(as+`latchkey history c/ab --json --limit 1`, 0, `"by":"ana"`, `"type":"delete"`, `"previous":{`)
	sh.prints(as+`latchkey get c/a --revision $(cat then); latchkey list c/ --revision $(cat then)`, "1c/a\t1\nc/ab\t1\n")

	sh.says(as+`latchkey rollback c/a`, 2, "--to")
	sh.says(as+`latchkey rollback c/a --to 9000000000000`, 1, "not in the history")
	sh.says(as+`latchkey rollback c/ --to $(cat then)`, 0, "add --prefix", "0 created, 0 updated, 0 deleted")
	sh.says(as+`latchkey rollback c/a --to $(cat then) --dry-run`, 0, "update\tc/a\n\t- 2\n\t+ 1\n0 created, 1 updated, 0 deleted")
	sh.says(as+`latchkey rollback c/ --prefix --to $(cat then)`, 0, "1 created, 1 updated, 1 deleted")
	sh.prints(as+`latchkey list c/; latchkey history c/ --prefix --limit 1 | cut -f4,5`, "c/a\t1\nc/ab\t1\nput\tc/a\nput\tc/ab\ndelete\tc/new\n")
}

func TestLeasedKeysAreLeftAlone(t *testing.T) {
	t.Parallel()
	etcd := testcluster.FreeAddr(t)
	sh := newShell(t, testcluster.Start(t, 1, func(c *server.Config) { c.Etcd.Listen = etcd }).URL(0))
	call := func(path, body string) {
		answer, err := http.Post("http://"+etcd+"/v3/"+path, "application/json", strings.NewReader(body))
		check(t, err)
		defer answer.Body.Close()
		if answer.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", path, answer.Status)
		}
	}
	lease := func(id int, key string) {
		call("lease/grant", fmt.Sprintf(`{"ID":%d,"TTL":600}`, id))
		call("kv/put", fmt.Sprintf(`{"key":%q,"value":"MQ==","lease":%d}`, base64.StdEncoding.EncodeToString([]byte(key)), id))
	}
	lease(10, "p/ended")
	sh.says(`latchkey put p/taken 0 && latchkey put p/plain 0 >then && latchkey export >dump && latchkey put p/plain 1`, 0)
	call("lease/revoke", `{"ID":10}`)
	lease(11, "p/new")
	lease(255, "p/taken")

	sh.says(`latchkey rollback p/ --prefix --to $(cat then)`, 0, "0 created, 1 updated, 0 deleted", "left alone: 3")
	sh.says(`latchkey import dump --prefix p/ --prune --json`, 0, `"created":0,"updated":0,"deleted":0,"unchanged":1,"skipped":3`)
	sh.says(`latchkey put p/taken 2 --ttl keep && latchkey list p/taken --json`, 0, `"value":"2"`, `"lease":"00000000000000ff"`)
	sh.says(`latchkey export p/ --dir out`, 0, "left alone", ": 2")
	sh.prints(`latchkey list; ls out`, "p/new\t1\np/plain\t0\np/taken\t2\nplain\n")
}

func TestAnExportThatBrokeOffPrunesNothing(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.says(`for k in a b c; do latchkey put p/$k 1; done; latchkey export >dump`, 0)
	sh.prints(`grep -n '"more":true' dump | cut -c1`, "1\n2\n")
	sh.says(`head -2 dump | latchkey import --prefix p/ --prune`, 1, "broke off", "Nothing was written")
	sh.says(`head -2 dump | latchkey import`, 0, "only a part")
	sh.says(`latchkey import dump --prefix p/ --prune`, 0, "0 deleted, 3 unchanged")
}

func TestTwoKeysNeverShareAFile(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.says(`for k in a b c; do latchkey put $k $k; done; mkdir out; echo longer >out/a; ln out/a out/b; ln -s a out/c`, 0)
	sh.says(`latchkey export --dir out`, 1, `"b" cannot be a file`, `"c" cannot be a file`, "earlier key")
	sh.prints(`cat out/a`, "a")
}

func TestARollbackIsFinishedAfterItsRevisionHasLeftTheHistory(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	var transactions atomic.Int64
	sh := newShell(t, proxyTo(t, node, func(w http.ResponseWriter, r *http.Request) bool {
		code := ""
		if r.URL.Query().Has("revision") && !r.URL.Query().Has("after") && transactions.Load() > 0 {
			code = "history_gone"
		} else if r.URL.Path == "/v1/txn" && transactions.Add(1) == 2 {
			code = "no_space"
		}
		if code != "" {
			http.Error(w, fmt.Sprintf(`{"code":%q,"detail":%[1]q}`, code), http.StatusGone)
		}
		return code != ""
	}))
	var lines strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&lines, `{"key":"k/%04d","value":"%d"}`+"\n", i, i)
	}
	sh.write("dump", lines.String())
	sh.says(`export LATCHKEY_ENDPOINTS=`+node+`; mkdir tmp; latchkey import dump && latchkey put other 1 >then && latchkey delete k/ --prefix`, 0)
	const rollback = `TMPDIR=tmp latchkey rollback k/ --prefix --to $(cat then)`
	sh.says(rollback, 1, "1024 of 1500 changes were made")
	sh.says(rollback, 0, "from the copy", "476 created, 0 updated, 0 deleted, 1024 unchanged")
	sh.says(rollback, 1, "not in the history")
	sh.prints(`latchkey import dump; ls tmp`, "0 created, 0 updated, 0 deleted, 1500 unchanged.\n")
}

func TestAnImportFromEtcdMovesTheRevisionPastTheDumps(t *testing.T) {
	t.Parallel()
	const admin, tenant = "0123456789abcdef", "fedcba9876543210"
	sh := newShell(t, testcluster.Start(t, 1, func(c *server.Config) {
		c.Auth.Credentials = []server.Credential{{Token: admin, Grants: []server.Grant{{}}}, {Token: tenant, Grants: []server.Grant{{Prefix: "a"}}}}
	}).URL(0))
	sh.write("dump", `{"header":{"revision":7000000},"kvs":[{"key":"YQ==","value":"MQ=="}]}`)
	const run, next = `latchkey import --format etcd dump --token `, ` && [ $(latchkey put b 1 --token ` + admin + `) `
	sh.says(run+tenant+next+`-lt 7000000 ]`, 0, "1 created", "was not moved")
	sh.says(run+admin+` --dry-run`+next+`-lt 7000000 ]`, 0)
	sh.says(run+admin+next+`-gt 1007000000 ]`, 0, "1 unchanged. The revision is 1007000")
	sh.says(run+admin, 0, "1 unchanged")
	sh.write("dump", `{"header":{"revision":700000000000000},"kvs":[{"key":"YQ==","value":"MQ=="}]}`)
	sh.says(run+admin, 1, "restore clock", "Restart every program")
}

func TestARollbacksDryRunShowsTheValues(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.says(`latchkey put c/b old --ttl 1h && latchkey put c/d '' && latchkey put c/same 1 && latchkey put c/z 1 >then`, 0)
	sh.says(`printf 'x\ny' | latchkey put c/a && latchkey put c/b new && latchkey delete c/d && latchkey put c/z 2`, 0)
	const run = `latchkey rollback c/ --prefix --to $(cat then) --dry-run`
	sh.says(run, 0, "update\tc/b\n\t- new\n\t+ old\tTTL 1h0m0s\n"+"create\tc/d\n\t+ \"\"\n"+
		"update\tc/z\n\t- 2\n\t+ 1\n"+"delete\tc/a\n\t- \"x\\ny\"\n"+"1 created, 2 updated, 1 deleted, 1 unchanged")
	sh.says(run+` --json`, 0, `{"action":"update","key":"c/b","old":{"value":"new"},"new":{"value":"old","ttl":3600}}`)
}
