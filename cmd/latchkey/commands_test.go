package main

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/latchkeytest"
	"github.com/latchkey-kv/latchkey/server"
)

func TestAddAndTxn(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.prints(`latchkey add n 010; latchkey add -- n -3; latchkey add n 1 --json`, "10\n7\n"+`{"key":"n","value":"8"}`+"\n")
	sh.says(`latchkey add n -3`, 2, "put -- before")
	sh.says(`latchkey add n 1.5`, 2, "whole number")

	sh.write("txn.json", "\uFEFF"+`{"if":[{"key":"n","value":"8"}],`+"\r\n"+`"then":[{"op":"add","key":"n","by":1}],"else":[{"op":"get","key":"n"}]}`)
	sh.says(`latchkey txn <txn.json`, 0, `"succeeded":true`)
	sh.says(`latchkey txn <txn.json`, 4, `"succeeded":false`, `"value":"9"`)
	sh.says(`latchkey txn </dev/null`, 2, "empty")
	sh.says(`echo '{"then":[{"op":"put","key":"n","valeu":"1"}]}' | latchkey txn`, 1, "then[0]", "valeu")
	sh.says(`echo '{"then":[{"op":"put","key":"n","value":"1","ttl":"lock"}]}' | latchkey lock l -- latchkey txn --fenced && latchkey get n`, 3)
}

func TestLocksAndUnlock(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	stuck := testkit.Value(sh.client.Lock(t.Context(), "jobs/a", client.Owner("stuck\n")))
	next := sh.start(`latchkey lock jobs/a --wait 1m -- echo mine`)
	sh.awaitWaiters("jobs/a", 1)
	sh.prints(`latchkey locks jobs/ | cut -f1,2,5; latchkey locks web/`, "jobs/a\t\"stuck\\n\"\t1 waiting\n")
	sh.says(`latchkey locks --json`, 0, `"name":"jobs/a"`, `"ttl":15`)
	sh.says(`latchkey unlock jobs/a`, 0, `from "stuck\n"`)
	next.exits(0, "mine")
	if _, err := stuck.Put(t.Context(), "a", nil); err == nil {
		t.Error("the former holder can still write")
	}
	sh.says(`latchkey unlock jobs/a`, 3, "nobody holds")
}

func TestWatchRunsACommandOnceForEachUpdate(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.says(`latchkey watch a -- no-such-program`, 127)
	sh.says(`latchkey watch a echo`, 2, "--")
	sh.says(`mkfifo gate`, 0)
	watch := sh.start(`latchkey watch a --initial -- sh -c 'echo begin; read x <gate; cut -d[ -f2; echo "end ${LATCHKEY_REVISION:+R}"; false'`)
	watch.awaitOutput("begin")
	sh.says(`latchkey put a '$(1)' && latchkey delete a`, 0)
	for run := range 3 {
		eventually(t, "the next run begins", func() bool { return strings.Count(watch.out.String(), "begin") == run+1 })
		sh.says(`echo >gate`, 0)
	}
	watch.awaitOutput("begin\n]}\nend R\nbegin\n" + `{"type":"put","key":"a","value":"$(1)"}]}` + "\nend R\nbegin\n" + `{"type":"delete","key":"a"}]}` + "\nend R\n")
	watch.signal(syscall.SIGTERM)
	watch.exits(0, "the command failed: exit status 1")
}

func TestWatchRunsACommandOnceForABurst(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.says(`latchkey watch a --settle -1s`, 2, "--settle")
	sh.says(`latchkey put a 0 >then && for n in 1 2 3; do latchkey put a $n; done`, 0)
	watch := sh.start(`latchkey watch a --after $(cat then) --settle 500ms -- cut -d[ -f2`)
	watch.awaitOutput(`"value":"3"`)
	watch.signal(syscall.SIGTERM)
	watch.exits(0)
	if got := watch.out.String(); got != `{"type":"put","key":"a","value":"3"}]}`+"\n" {
		t.Errorf("the runs printed %q", got)
	}
}

func TestARegistrationOutlivesAnOutage(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1)
	sh := newShell(t, cluster.URL(0))
	sh.says(`latchkey register a 1 b -- true`, 2, "each key with its value")
	sh.says(`latchkey register a 1 '' 2 -- true`, 1, "empty")
	service := sh.start(`latchkey register web/a 1 web/b 2 --ttl 2s --timeout 500ms -- sh -c 'echo serving; read line; exit 7'`)
	service.awaitOutput("serving")
	present := func() bool {
		_, err := sh.client.Get(t.Context(), "web/b")
		return err == nil
	}
	sh.says(`latchkey register web/a 3 --ttl 100ms --timeout 500ms -- true`, 75, "is registered by")
	for _, removal := range []string{`latchkey unlock web/a`, `latchkey delete web/b`} {
		sh.says(removal, 0)
		eventually(t, "the keys are back after "+removal, present)
	}

	service.signal(syscall.SIGSTOP)
	eventually(t, "the keys expire", func() bool { return !present() })
	cluster.Stop(0)
	service.signal(syscall.SIGCONT)
	eventually(t, "the outage is reported", func() bool { return strings.Contains(service.errors.String(), "may be gone") })
	cluster.Restart(0)
	eventually(t, "the keys are back after the outage", present)
	sh.prints(`latchkey list`, "web/a\t1\nweb/b\t2\n")
	testkit.Value(io.WriteString(service.stdin, "\n"))
	service.exits(7)
	sh.prints(`latchkey list; latchkey locks`, "")
}

func TestABackupGoesThroughAPipe(t *testing.T) {
	t.Parallel()
	sh := newShell(t, latchkeytest.Endpoint(t))
	sh.says(`latchkey put a 1 && latchkey backup - | latchkey restore - --data-dir new`, 0, "to standard output", "Restored standard input")
	sh.says(`latchkey backup - | head -c 40 | latchkey restore - --data-dir cut`, 1, "standard input")
	restored := newShell(t, testcluster.Start(t, 1, func(c *server.Config) { c.Node.DataDir = sh.dir + "/new" }).URL(0))
	restored.prints(`latchkey get a`, "1")
}

func TestASurvivorIsBackedUpWithItsLog(t *testing.T) {
	t.Parallel()
	endpoint := testcluster.FreeAddr(t)
	sh := newShell(t, endpoint)
	node := sh.start(`latchkey serve --node.data_dir old --http.listen ` + endpoint + ` --peer.listen 127.0.0.1:0 --gossip.listen 127.0.0.1:0`)
	eventually(t, "the node serves", func() bool {
		_, err := sh.client.Put(t.Context(), "a", []byte("first"))
		return err == nil
	})
	sh.says(`latchkey backup --data-dir old saved`, 1, "stop the node first")
	sh.says(`latchkey backup --data-dir odl saved || ls odl saved`, 2, "name a node's data directory")
	// The log shows a write as applied only with the next, so this one is in its tail.
	testkit.Value(sh.client.Put(t.Context(), "a", []byte("last")))
	node.signal(syscall.SIGKILL)
	node.exits(-1)

	sh.says(`latchkey backup --data-dir old old/data.db`, 2, "save it elsewhere")
	sh.says(`ln -s old/log link && latchkey backup --data-dir old link/manifest`, 2, "save it elsewhere")
	sh.says(`latchkey backup --data-dir old saved`, 0, "with the nodes [1]", "may lack")
	sh.says(`latchkey backup --data-dir old - --json | cmp - saved`, 0, `"unconfirmed":`)
	sh.says(`latchkey restore saved --data-dir new`, 0)
	for _, dir := range []string{"/new", "/old"} {
		again := newShell(t, testcluster.Start(t, 1, func(c *server.Config) { c.Node.DataDir = sh.dir + dir }).URL(0))
		again.prints(`latchkey get a`, "last")
	}
}
