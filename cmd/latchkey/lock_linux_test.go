package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

// onTerminal starts a line in a session of its own, on a new pseudo-terminal.
func (s *shell) onTerminal(line string) *process {
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	s.Cleanup(func() { master.Close() })
	check(s.T, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)))
	terminal := must(os.OpenFile(name, os.O_RDWR|syscall.O_NOCTTY, 0))
	defer terminal.Close()

	p := &process{T: s.T, cmd: s.command(line), stdin: master}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = terminal, terminal, terminal
	p.cmd.SysProcAttr, p.wait = &syscall.SysProcAttr{Setsid: true, Setctty: true}, p.cmd.Wait
	check(s.T, p.cmd.Start())
	go func() { _, _ = io.Copy(&p.out, master) }() // It ends in an error when the session does.
	return p
}

func TestLockLendsTheTerminal(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	p := sh.onTerminal(`latchkey lock l -- sh -c 'echo ready; read a; echo "inner $a"; read b'; echo "status $?"; read c; echo "outer $c"`)
	for _, step := range [][2]string{{"ready", "\x1aone\n"}, {"inner one", "\x03"}, {"status 130", "two\n"}} {
		p.awaitOutput(step[0])
		must(io.WriteString(p.stdin, step[1]))
	}
	p.awaitOutput("outer two")
	p.exits(0)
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
	must(sh.client.Put(t.Context(), "a", []byte("x\x1b[2J\ny")))
	p := sh.onTerminal(`latchkey get a && latchkey bench --workloads add --callers 1 --duration 300ms`)
	p.awaitOutput(`x\x1b[2J` + "\r\ny\r\n")
	p.awaitOutput("% |")
	p.exits(0)
}

func TestKilledWrapperTakesItsCommandAlong(t *testing.T) {
	t.Parallel()
	sh := newShell(t, testcluster.Start(t, 1).URL(0))
	holder := sh.start(`latchkey lock l --ttl 1s -- sh -c 'echo $$; exec sleep 60'`)
	holder.awaitOutput("\n")
	holder.signal(syscall.SIGKILL)
	eventually(t, "the command is gone", func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(holder.out.String()) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
	sh.says(`latchkey lock l --wait 20s -- true`, 0)
}
