//go:build linux

package faulttest

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// failCalls makes a system call on one file of the victim fail, until strace lets
// go of it. The manner is in strace's own terms, such as "error=EIO".
func failCalls(c *cluster, victim *node, file, call, manner string) (heal func()) {
	tracer := exec.CommandContext(c.t.Context(), "strace", "--follow-forks", "--output=/dev/null", "--trace="+call,
		"--trace-path="+filepath.Join(victim.DataDir, file), "--inject="+call+":"+manner, "--attach="+strconv.Itoa(victim.PID()))
	remarks, err := tracer.StderrPipe()
	must(c.t, err)
	must(c.t, tracer.Start())
	if line, _ := bufio.NewReader(remarks).ReadString('\n'); !strings.Contains(line, "attached") {
		c.t.Fatalf("strace did not attach: %s", line)
	}
	return func() {
		_ = tracer.Process.Kill() // It ends by itself if the victim does.
		_ = tracer.Wait()         // It reports that signal.
	}
}

// A ledger is a lone node whose keys are each written once, so that every read
// has one right answer. Old keys lie in the store's file, and new ones land
// between them, so each flush moves the pages that the reads need.
type ledger struct {
	*cluster
	node *node
	// written lists the keys whose writes were acknowledged.
	written []string
}

const ledgerOldKeys = 100

func ledgerValue(key string) string { return strings.Repeat(key, 50) }

func startLedger(t *testing.T) *ledger {
	lacking(t, noTracing())
	c := startCluster(t, 1, nil)
	l := &ledger{cluster: c, node: c.Node(1)}
	for i := range ledgerOldKeys {
		key := fmt.Sprintf("%03d", i)
		c.put(l.node, key, ledgerValue(key))
		l.written = append(l.written, key)
	}
	must(t, l.node.Stop())
	c.start(l.node)
	c.waitView(l.node)
	return l
}

// work reads and writes until stop is called. The node may refuse, but not lie.
func (l *ledger) work() (stop func()) {
	ctx, cancel := context.WithTimeout(l.t.Context(), patience)
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			old := l.written[i*37%ledgerOldKeys]
			a := request{method: "GET", path: "/v1/kv/" + old + "?consistency=stale"}.send(l.node)
			if a.ok() && a.body != ledgerValue(old) || a.status/100 == 4 && a.status != http.StatusTooManyRequests {
				l.t.Errorf("key %s reads as %.200v", old, a)
				return
			}
			key := fmt.Sprint(old, "-", i)
			if (request{method: "PUT", path: "/v1/kv/" + key, body: ledgerValue(key), timeout: time.Second}).send(l.node).ok() {
				l.written = append(l.written, key)
			}
			time.Sleep(pace)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	l.t.Cleanup(stop)
	return stop
}

// checkAfterRestart starts the node afresh, which checks every page and entry of
// its files, and reads all that it acknowledged.
func (l *ledger) checkAfterRestart() {
	l.node.Kill()
	l.start(l.node)
	l.waitView(l.node)
	for _, key := range l.written {
		l.checkValue(l.node, key, ledgerValue(key))
	}
}

// A commit syncs its pages, and then the header that makes them count.
func TestFailedSyncOfTheStoresHeaderStopsTheNode(t *testing.T) {
	t.Parallel()
	l := startLedger(t)
	stop := l.work()
	// strace counts for each thread, so some first syncs may fail too.
	heal := failCalls(l.cluster, l.node, storeFile, "fdatasync", "error=EIO:when=2+2")
	l.checkRefusal(l.node, storeFile, "input/output error", "start the node again")
	heal()
	stop()
	if strings.Contains(l.node.Log(), "damaged") {
		t.Error("the node calls a sound file damaged")
	}

	// That header may be only in the page cache, so no start may go on without
	// making it durable.
	for _, call := range []string{"pwrite64", "fsync"} {
		l.node.Prefix = []string{
			"strace", "--daemonize", "--follow-forks", "--output=/dev/null", "--trace=" + call,
			"--trace-path=" + filepath.Join(l.node.DataDir, storeFile), "--inject=" + call + ":error=EIO",
		}
		l.start(l.node)
		l.checkRefusal(l.node, "open ", storeFile, "input/output error")
	}
	l.node.Prefix = nil
	l.checkAfterRestart()
}

func TestOtherDiskErrorsHealUnaided(t *testing.T) {
	t.Parallel()
	for _, fault := range []struct {
		name, file, call, errno, complaint string
		// largeValues is how many it takes for the node to make the call.
		largeValues int
	}{
		{"write of pages", storeFile, "pwrite64", "ENOSPC", "no space left", 0},
		{"sync of pages", storeFile, "fdatasync", "EIO", "input/output error", 0},
		{"growth", storeFile, "ftruncate", "ENOSPC", "no space left", 10},
		{"sync of the log", firstSegment, "fdatasync", "EIO", "input/output error", 0},
	} {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			l := startLedger(t)
			heal := failCalls(l.cluster, l.node, fault.file, fault.call, "error="+fault.errno)
			stop := l.work()
			for i := range fault.largeValues {
				request{method: "PUT", path: fmt.Sprint("/v1/kv/large/", i), body: strings.Repeat("x", 1<<20), timeout: time.Second}.send(l.node)
			}
			eventually(t, func() error {
				if failures := strings.Count(l.node.Log(), fault.complaint); failures < 2 {
					return fmt.Errorf("the call has failed %d times, and so has not been tried again", failures)
				}
				return nil
			}, l.node)
			heal()
			eventually(t, func() error {
				if a := (request{method: "PUT", path: "/v1/kv/healed", body: ledgerValue("healed")}).send(l.node); !a.ok() {
					return fmt.Errorf("a write still gets %v", a)
				}
				return nil
			}, l.node)
			stop()
			l.written = append(l.written, "healed")
			l.checkAfterRestart()
		})
	}
}
