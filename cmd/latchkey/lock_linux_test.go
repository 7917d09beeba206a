package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// onTerminal starts a line in a session of its own, on a new pseudo-terminal.
func (s *shell) onTerminal(line string) *process {
	master := testkit.Value(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	s.Cleanup(func() { master.Close() })
	check(s.T, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", testkit.Value(unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)))
	terminal := testkit.Value(os.OpenFile(name, os.O_RDWR|syscall.O_NOCTTY, 0))
	defer terminal.Close()

	p := &process{T: s.T, cmd: s.command(line), stdin: master}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = terminal, terminal, terminal
	p.cmd.SysProcAttr, p.wait = &syscall.SysProcAttr{Setsid: true, Setctty: true}, p.cmd.Wait
	check(s.T, p.cmd.Start())
	go func() { _, _ = io.Copy(&p.out, master) }() // It ends in an error when the session does.
	return p
}

// converse waits for each even phrase, and types the one after it.
func (p *process) converse(phrases ...string) {
	p.Helper()
	for i, phrase := range phrases {
		if i%2 == 0 {
			p.awaitOutput(phrase)
		} else {
			testkit.Value(io.WriteString(p.stdin, phrase))
		}
	}
}

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
	// bash is an interactive shell, whose prompt shows the last status.
	bash = `PS1='<$?>' HISTFILE= exec bash --norc --noediting -i`
	// awaitSentinel begins a job that must not get ahead of the wrapper's other child.
	awaitSentinel = `for try in $(seq 1000); do
		for p in $(cat /proc/$PPID/task/*/children); do grep -qs sentinel /proc/$p/cmdline && break 2; done
		sleep 0.01
	done; `
)

func TestLockLendsTheTerminal(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	for _, input := range []string{"", "echo piped | "} {
		p := sh.onTerminal(input + `latchkey lock l -- sh -c 'echo ready; a=$(head -1 /dev/tty); echo "inner $a"'; read b; echo "outer $b"`)
		p.converse("ready", "one\n", "inner one", "two\n", "outer two")
		p.exits(0)
	}
	p := sh.onTerminal(`latchkey lock l -- sh -c 'echo ready; read a; echo "inner $a"'`)
	p.converse("ready", ctrlZ+"one\n", "inner one")
	p.exits(0)
}

func TestCtrlCEndsWhatFollowsTheLock(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"command line": `latchkey lock l -- sh job; touch next`,
		"piped input":  `true | latchkey lock l -- sh job; touch next`,
		"sh script":    `sh -c 'latchkey lock l -- sh job; touch next'`,
		"bash script":  `bash -c 'latchkey lock l -- sh job; touch next'`,
		"caught":       `sh -c 'latchkey lock l -- sh catcher; touch next'`,
		"waiting":      `latchkey lock busy --wait 1m -- true; touch next`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t, testcluster.Start(t, 1).URL(0))
			testkit.Value(sh.client.Lock(t.Context(), "busy"))
			sh.write("job", `echo ready; exec sleep 20`)
			sh.write("catcher", awaitSentinel+`trap 'exit 130' INT; echo ready; read line`)
			p := sh.onTerminal(bash)
			p.converse("<0>", line+"\n")
			if name == "waiting" {
				sh.awaitWaiters("busy", 1)
			} else {
				p.awaitOutput("ready")
			}
			p.converse("", ctrlC, "<130>", "exit 0\n")
			p.exits(0)
			sh.says(`[ ! -e next ] && latchkey lock l -- true`, 0)
			sh.awaitWaiters("busy", 0)
		})
	}
}

func TestABackgroundJobThatNeedsTheTerminal(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.write("job", `read a </dev/tty; echo "inner $a"`)
	for _, ending := range [][]string{{"fg\none\n", "inner one", "exit\n"}, {"kill %1; wait %1; exit $(($? - 143))\n"}} {
		p := sh.onTerminal(bash)
		p.converse("<0>", "latchkey lock l -- sh job &\n")
		p.converse(append([]string{"with fg"}, ending...)...)
		p.exits(0)
	}
	sh.says(`latchkey lock l -- true`, 0)
}

func TestAJobOfAnotherUserKeepsTheLock(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("setpriv"); (err != nil || os.Getuid() != 0) && os.Getenv("CI") == "true" {
		t.Fatal("needs root and setpriv")
	} else if err != nil || os.Getuid() != 0 {
		t.Skip("needs root and setpriv")
	}
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	const nobody = `setpriv --reuid 65534 sh -c "echo ready; read line <&3"`
	for _, job := range []string{nobody, `sh -c '` + nobody + ` & wait'`} {
		// Without that capability, root may not signal other users.
		holder := sh.start(`setpriv --bounding-set -kill --inh-caps -kill latchkey lock l -- ` + job + ` 3<&0`)
		holder.awaitOutput("ready")
		holder.signal(syscall.SIGTERM)
		eventually(t, "it warns", func() bool { return strings.Contains(holder.errors.String(), "cannot be stopped") })
		sh.says(`latchkey lock l -- true`, 75)
		testkit.Value(io.WriteString(holder.stdin, "\n"))
		sh.says(`latchkey lock l --wait 20s -- true`, 0)
	}
}

// The kernel sends these signals to a whole background group, when a pager in it
// uses the terminal.
func TestAPagerCannotStopTheWrapper(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	wrapper := sh.command(`exec latchkey lock l -- sh -c 'kill -TTIN $PPID; kill -TTOU $PPID'`)
	wrapper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // An orphaned group is never stopped.
	check(t, wrapper.Run())
}

func TestTerminalOutput(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	testkit.Value(sh.client.Put(t.Context(), "a", []byte("x\x1b[2J\ny")))
	p := sh.onTerminal(`latchkey get a && latchkey bench --workloads add --callers 1 --duration 300ms`)
	p.awaitOutput(`x\x1b[2J` + "\r\ny\r\n")
	p.awaitOutput("% |")
	p.exits(0)
}

func TestKilledWrapperTakesItsGroupAlong(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	sh.write("job", awaitSentinel+`sleep 60 & echo $!; wait`)
	holder := sh.start(`latchkey lock l --ttl 1s -- sh job`)
	holder.awaitOutput("\n")
	holder.signal(syscall.SIGKILL)
	eventually(t, "the worker is gone", func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(holder.out.String()) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
	sh.says(`latchkey lock l --wait 20s -- true`, 0)
}
