//go:build linux

package faulttest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// syncDelay slows each fdatasync, so that an answer which did not wait for it
// cannot come after it by luck.
const syncDelay = 30 * time.Millisecond

// A logCall is a successful system call on a segment of the log.
type logCall struct {
	name, file, arguments string
	began, ended          time.Time
}

var straceLine = regexp.MustCompile(`(?m)^([\d.]+) (\w+)\(\d+<([^>]+\.wal)>(.*)\) += \d+.* <([\d.]+)>$`)

// readTrace reads the files, one for each thread, that strace wrote under a prefix.
func readTrace(t *testing.T, prefix string) (calls []logCall) {
	files, err := filepath.Glob(prefix + ".*")
	must(t, err)
	seconds := func(text string) time.Duration {
		d, err := time.ParseDuration(text + "s")
		must(t, err)
		return d
	}
	for _, file := range files {
		trace, err := os.ReadFile(file)
		must(t, err)
		for _, m := range straceLine.FindAllStringSubmatch(string(trace), -1) {
			began := time.Unix(0, 0).Add(seconds(m[1]))
			calls = append(calls, logCall{name: m[2], file: m[3], arguments: m[4], began: began, ended: began.Add(seconds(m[5]))})
		}
	}
	return calls
}

// durableBy reports whether value was written to a file, and that file then
// synced, by a deadline.
func durableBy(calls []logCall, value string, deadline time.Time) bool {
	return slices.ContainsFunc(calls, func(write logCall) bool {
		return write.name == "pwrite64" && strings.Contains(write.arguments, value) &&
			slices.ContainsFunc(calls, func(sync logCall) bool {
				return sync.name == "fdatasync" && sync.file == write.file && !sync.began.Before(write.ended) && sync.ended.Before(deadline)
			})
	})
}

func TestAnswerFollowsFdatasyncOnMajority(t *testing.T) {
	t.Parallel()
	lacking(t, noTracing())
	c := layOut(t, 3, nil)
	for _, n := range c.Nodes {
		n.Prefix = []string{
			"strace", "--daemonize", "--follow-forks", "--output-separately", "--output=" + n.DataDir + "-trace",
			"-ttt", "--syscall-times", "--decode-fds=path", "--string-limit=8192",
			"--trace=pwrite64,fdatasync", fmt.Sprint("--inject=fdatasync:delay_enter=", syncDelay),
		}
	}
	c.start(c.Nodes...)
	c.waitView(c.Nodes...)

	type write struct {
		value          string
		sent, answered time.Time
	}
	writes := make([]write, 12)
	for i := range writes {
		w := write{value: fmt.Sprintf("precious-%03d", i), sent: time.Now()}
		c.put(c.Nodes[i%len(c.Nodes)], "key", w.value)
		w.answered = time.Now()
		writes[i] = w
	}
	must(t, c.Stop())

	var traces [][]logCall
	for _, n := range c.Nodes {
		traces = append(traces, readTrace(t, n.DataDir+"-trace"))
	}
	copiesBy := func(value string, deadline time.Time) (copies int) {
		for _, calls := range traces {
			if durableBy(calls, value, deadline) {
				copies++
			}
		}
		return copies
	}
	for _, w := range writes {
		if copies := copiesBy(w.value, w.answered); copies < 2 {
			t.Errorf("%s was answered when it was on %d of 3 disks", w.value, copies)
		}
		if copies := copiesBy(w.value, w.sent.Add(syncDelay/2)); copies > 0 {
			t.Errorf("the check would pass an early answer: it finds %s on %d disks before any sync could end", w.value, copies)
		}
	}
}
