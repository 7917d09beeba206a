package main

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

func TestKeyCommands(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.FreeAddr(t), testcluster.Start(t, 1).URL(0))
	sh.prints(`r=$(latchkey put a 1) && latchkey put --if-revision $r a 2 >/dev/null && latchkey get a`, "2")
	sh.says(`latchkey put --if-revision 0 a 3`, 4, "revision")
	sh.says(`latchkey get --json --consistency quorum a`, 0, `{"key":"a","value":"2","revision":`)
	sh.says(`latchkey get b`, 3, `no key "b"`)

	sh.prints(`printf '\377\000\r\n' | latchkey put --ttl 0d1h --timeout 1d b >/dev/null && latchkey get b`, "\xff\x00\r\n")
	sh.says(`latchkey list --json b`, 0, `"value_base64":"/wANCg=="`, `"ttl":3600`)
	testkit.Value(sh.client.Put(t.Context(), "c\x1b[2J", []byte("x\nforged\u009b")))
	sh.prints(`latchkey list`, "a\t2\n"+`b	"\xff\x00\r\n"`+"\n"+`"c\x1b[2J"	"x\nforged\u009b"`+"\n")
	sh.says(`latchkey list --json c`, 0, `"c\u001b[2J"`, `forged\u009b`)
	sh.prints(`latchkey list --keys-only a`, "a\n")

	sh.prints(`latchkey delete a; latchkey delete a; latchkey delete --prefix c`, "1\n0\n1\n")
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.says(`latchkey gte a`, 2, "unknown command", "get")
	sh.says(`latchkey get`, 2, "latchkey get --help")
	sh.says(`latchkey get --endpoints nowhere a`, 2, "host:port")
	sh.says(`latchkey get --endpoints '' a`, 2, "--endpoints is empty")
	sh.says(`latchkey get --consistency eventual a`, 1, "--consistency", "quorum")
	sh.says(`latchkey put --ttl 30 a 1`, 2, "30s")
	sh.says(`latchkey put --ttl 0s a 1`, 1, "--ttl", "100ms")
	sh.says(`latchkey put --ttl 31d a 1`, 1, "--ttl", "30d")
	sh.says(`latchkey put --if-revision 5 a 1`, 4, "absent", "--if-revision")
	sh.says(`latchkey put --if-revision 0x10 a 1`, 2, "--if-revision", "whole number")
	sh.says(`latchkey delete --prefix --if-revision 5 a`, 1, "--if-revision", "--prefix")
	sh.says(`latchkey watch ''`, 1, "--prefix")
	sh.says(`latchkey watch --after 99999999999 a`, 1, "--initial")
	sh.says(`latchkey lock l --wait -1s -- true`, 1, "--wait")
	sh.says(`latchkey lock l --owner "$(printf '\377')" -- true`, 1, "--owner")
	sh.says(`latchkey get --ca-file absent a`, 2, "--ca-file: ")
	sh.says(`LATCHKEY_ENDPOINTS=nowhere latchkey get a`, 2, "LATCHKEY_ENDPOINTS: ")
	sh.says(`latchkey get --endpoints $LATCHKEY_ENDPOINTS/wrong a`, 1, "path", "--endpoints")
	sh.says(`latchkey put --fenced a 1`, 2, "latchkey lock")
	sh.says(`head -c 1572865 /dev/zero | latchkey put a`, 1, "1.5 MiB")
	sh.says(`latchkey delete --prefix ''`, 1, "--prefix")
	sh.says(`latchkey watch --initial --after 3 a`, 2, "after")
	sh.says(`latchkey member add three`, 2, "65535")
	sh.says(`latchkey member`, 2, "member add")
	sh.says(`latchkey bench --workloads puts`, 2, "put, get")
	sh.says(`latchkey put a 1 --endpoints `+testcluster.FreeAddr(t), 1, "not applied", "cannot connect")
	sh.prints(`latchkey list`, "")
	sh.says(`latchkey completion bash`, 0, "__start_latchkey")
}

func TestToken(t *testing.T) {
	t.Parallel()
	const token = "a-token-that-is-long-enough"
	sh := newShell(t, testcluster.Start(t, 1, func(c *server.Config) {
		c.Auth.Credentials = []server.Credential{{Token: token, Grants: []server.Grant{{}}}}
	}).URL(0))
	sh.says(`latchkey put a 1`, 1, "LATCHKEY_TOKEN")
	sh.says(`latchkey put a 1 --token `+token, 0)
	sh.prints(`export LATCHKEY_TOKEN=`+token+`; latchkey get a; ! latchkey get --help | grep `+token, "1")
}

func TestTLSMistakesNameTheirFlag(t *testing.T) {
	t.Parallel()
	secure := httptest.NewUnstartedServer(http.NotFoundHandler())
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	sh := newShell(t, secure.URL)
	sh.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	for _, command := range []string{"get a", "status", "lock l -- true"} {
		sh.says(`latchkey `+command, 1, "unknown authority", "--ca-file")
	}
	sh.says(`latchkey get a --endpoints `+secure.Listener.Addr().String(), 1, "https://host:port in --endpoints")
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	sh.says(`latchkey get a --ca-file ca.pem --endpoints `+plain.Listener.Addr().String(), 1, "http://host:port in --endpoints")
}

func TestCommandsBehindAPath(t *testing.T) {
	t.Parallel()
	front := httptest.NewServer(http.StripPrefix("/store", httputil.NewSingleHostReverseProxy(testkit.Value(url.Parse(testcluster.Start(t, 3).URL(0))))))
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	sh := newShell(t, front.URL+"/store")
	sh.prints(`latchkey lock l -- latchkey put --fenced a 1 >/dev/null && latchkey list && latchkey get a`, "a\t1\n1")
	sh.start(`latchkey watch --initial a`).awaitOutput("put\ta\t1")
	sh.says(`latchkey status`, 0, "/store", "3 of 3 nodes")
	sh.says(`latchkey verify && latchkey backup saved && latchkey delete a`, 0, "3 compared", "Saved")
	sh.says(`latchkey member remove 9`, 3, "roster")
}

func TestWatch(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	first := testkit.Value(sh.client.Put(t.Context(), "w/a", []byte("1")))
	watch := sh.start(`latchkey watch --prefix --initial w/`)
	watch.awaitOutput("\tput\tw/a\t1\n")
	deletion := testkit.Value(sh.client.Delete(t.Context(), "w/a"))
	watch.awaitOutput(fmt.Sprintf("%d\tdelete\tw/a\n", deletion.Revision))
	watch.signal(syscall.SIGINT)
	watch.exits(0)

	sh.start(fmt.Sprintf(`latchkey watch --json --after %d w/a`, first)).
		awaitOutput(fmt.Sprintf(`{"revision":%d,"changes":[{"type":"delete","key":"w/a"}]}`, deletion.Revision))
}

func TestBenchCleansUp(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.says(`latchkey put latchkey-bench/mine 1`, 0)
	sh.says(`latchkey bench --duration 50ms --callers 4 --workloads get,put,add,lock`, 0, "P99", "\nput ", "\nget ", "\nadd ", "\nlock ")

	bench := sh.start(`latchkey bench --duration 20s --callers 4 --keys 10`)
	eventually(t, "it has begun", func() bool {
		return strings.Count(string(testkit.Value(sh.command(`latchkey list --keys-only`).Output())), "\n") > 1
	})
	bench.signal(syscall.SIGINT)
	bench.exits(1, "interrupt")
	sh.prints(`latchkey list`, "latchkey-bench/mine\t1\n")
}
