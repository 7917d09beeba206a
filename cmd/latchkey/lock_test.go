package main

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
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
	holder := must(sh.client.Lock(t.Context(), "l"))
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
