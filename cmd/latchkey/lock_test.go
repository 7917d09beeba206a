package main

import (
	"net/http"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

func TestLockPassesEverythingThrough(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.prints(`echo in | latchkey lock l -- sh -c 'cat; echo $LATCHKEY_LOCK_NAME "$@"; [ $LATCHKEY_LOCK_TOKEN -gt 0 ]' sh --ttl 'a b'`, "in\nl --ttl a b\n")
	sh.says(`latchkey lock l -- sh -c 'exit 9'`, 9)
	sh.says(`latchkey lock l -- sh -c 'kill -KILL $$'`, 137)
	sh.says(`latchkey lock l -- no-such-command`, 127, "no-such-command")
	sh.says(`latchkey lock l true`, 2, "then --")
	sh.says(`latchkey lock l --ttl 1ms -- true`, 1, "100ms")
	sh.says(`latchkey lock l --owner outer -- latchkey lock l -- true`, 75, "outer")
	sh.says(`LATCHKEY_LOCK_NAME=l LATCHKEY_LOCK_TOKEN=1 latchkey put --fenced a 1`, 4)

	// The lock is still held while the command deals with the signal.
	holder := sh.start(`latchkey lock l -- sh -c 'trap "latchkey put --fenced a 1 && exit 7" TERM; echo ready; read line'`)
	holder.awaitOutput("ready")
	holder.signal(syscall.SIGTERM)
	holder.exits(7)
	sh.says(`latchkey lock l -- true`, 0)
}

func TestInterruptedLockNeverStarts(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	holder := testkit.Value(sh.client.Lock(t.Context(), "l"))
	for _, s := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1} {
		waiter := sh.start(`latchkey lock l --wait 1m -- touch started`)
		sh.awaitWaiters("l", 1)
		waiter.signal(s)
		waiter.exits(128+int(s), "not started")
		sh.awaitWaiters("l", 0)
	}
	check(t, holder.Unlock(t.Context()))
	sh.prints(`latchkey lock l -- ls`, "")
}

func TestLostLockStopsTheGroupFirst(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, 1).URL(0)
	var frozen atomic.Bool
	sh := newShell(t, proxyTo(t, node, func(_ http.ResponseWriter, r *http.Request) bool {
		if !frozen.Load() {
			return false
		}
		<-r.Context().Done()
		return true
	}))
	// The command exits on TERM, and leaves a child that will not.
	sh.write("stubborn", `trap "echo got TERM" TERM; echo ready; for i in $(seq 1000); do echo old >>log; sleep 0.01; done`)
	holder := sh.start(`latchkey lock l --ttl 2s -- sh -c 'sh stubborn & wait'`)
	holder.awaitOutput("ready")
	frozen.Store(true)
	sh.says(`latchkey lock l --wait 20s --endpoints `+node+` -- sh -c 'echo new >>log'`, 0)
	holder.exits(76, "got TERM", "lock lost")
	sh.prints(`uniq log`, "old\nnew\n")
}

func TestLockRunsWhatAShellWould(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.script("plain", `echo "$LATCHKEY_LOCK_NAME $1"`)
	sh.prints(`latchkey lock l --ttl 7d --wait 2d -- ./plain 'a b'`, "l a b\n")
	sh.prints(`PATH=.:$PATH latchkey lock l -- plain c`, "l c\n")
	sh.script("windows", "#!/bin/sh\r\ntrue\r\n")
	sh.says(`latchkey lock l -- ./windows`, 127, "CRLF")
	sh.says(`latchkey lock l -- /`, 126)
}

func TestBackgroundProcessesKeepTheLock(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.write("worker", `while kill -0 $1 2>/dev/null; do sleep 0.01; done; echo orphaned; read line <go; latchkey put --fenced a 1`)
	sh.says(`mkfifo go`, 0)
	start := func() *process {
		holder := sh.start(`latchkey lock l -- sh -c 'sh worker $$ & exit 3'`)
		holder.awaitOutput("orphaned")
		sh.says(`latchkey lock l -- true`, 75)
		return holder
	}
	holder := start()
	sh.says(`echo >go`, 0)
	holder.exits(3)
	sh.prints(`latchkey lock l -- latchkey get a`, "1")

	holder = start()
	holder.signal(syscall.SIGTERM)
	holder.exits(3)
	sh.says(`latchkey lock l -- true`, 0)
}

func TestTheWholeGroupIsGoneBeforeTheRelease(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.write("stubborn", `trap "" HUP INT TERM; echo ready; for i in $(seq 300); do echo old >>$1; sleep 0.05; done; echo outlived >>$1`)
	// The cases run side by side, since each takes five seconds.
	var ends []func()
	for name, s := range map[string]syscall.Signal{"term": syscall.SIGTERM, "int": syscall.SIGINT, "hup": syscall.SIGHUP, "leader": syscall.SIGKILL} {
		if signal.Ignored(s) {
			t.Logf("%v is left out: it is ignored here, as under nohup, and the holder would inherit that", s)
			continue
		}
		holder := sh.start(`latchkey lock ` + name + ` --ttl 3s -- sh -c 'echo $$; sh stubborn ` + name + ` & wait'`)
		holder.awaitOutput("ready")
		next := sh.start(`latchkey lock ` + name + ` --wait 20s -- sh -c 'echo new >>` + name + `; sleep 0.2'`)
		if name == "leader" {
			check(t, syscall.Kill(testkit.Value(strconv.Atoi(strings.Fields(holder.out.String())[0])), s))
		} else {
			holder.signal(s)
		}
		ends = append(ends, func() {
			next.exits(0)
			holder.exits(128 + int(s))
			sh.prints(`uniq `+name, "old\nnew\n")
		})
	}
	for _, end := range ends {
		end()
	}
}
