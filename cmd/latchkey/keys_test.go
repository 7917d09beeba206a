package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/server"
)

func TestKeyCommands(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.FreeAddr(t), testcluster.Start(t, 1).URL(0))
	sh.prints(`r=$(latchkey put a 1) && latchkey put --if-revision $r a 2 >/dev/null && latchkey get a`, "2")
	sh.says(`latchkey put --if-revision 0 a 3`, 4, "revision")
	sh.says(`latchkey get --json --consistency quorum a`, 0, `{"key":"a","value":"2","revision":`)
	sh.says(`latchkey get b`, 3, `no key "b"`)

	sh.prints(`printf '\377\000\r\n' | latchkey put --ttl 1h b >/dev/null && latchkey get b`, "\xff\x00\r\n")
	sh.says(`latchkey list --json b`, 0, `"value_base64":"/wANCg=="`, `"ttl":3600`)
	must(sh.client.Put(t.Context(), "c\x1b[2J", []byte("x\nforged\u009b")))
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
	sh.says(`latchkey get --consistency eventual a`, 1, "quorum")
	sh.says(`latchkey put --ttl 30 a 1`, 2, "30s")
	sh.says(`latchkey put --ttl 0s a 1`, 1, "100ms")
	sh.says(`latchkey put --fenced a 1`, 2, "latchkey lock")
	sh.says(`head -c 1048577 /dev/zero | latchkey put a`, 1, "1 MiB")
	sh.says(`latchkey delete --prefix ''`, 1, "prefix")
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
		c.Auth.Tokens = append(c.Auth.Tokens, struct {
			Token, Prefix string
			ReadOnly      bool
		}{Token: token})
	}).URL(0))
	sh.says(`latchkey put a 1`, 1, "LATCHKEY_TOKEN")
	sh.says(`latchkey put a 1 --token `+token, 0)
	sh.prints(`export LATCHKEY_TOKEN=`+token+`; latchkey get a; ! latchkey get --help | grep `+token, "1")
}

func TestWatch(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	first := must(sh.client.Put(t.Context(), "w/a", []byte("1")))
	watch := sh.start(`latchkey watch --prefix --initial w/`)
	watch.awaitOutput("\tput\tw/a\t1\n")
	deletion := must(sh.client.Delete(t.Context(), "w/a"))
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
		return strings.Count(string(must(sh.command(`latchkey list --keys-only`).Output())), "\n") > 1
	})
	bench.signal(syscall.SIGINT)
	bench.exits(1, "interrupt")
	sh.prints(`latchkey list`, "latchkey-bench/mine\t1\n")
}
