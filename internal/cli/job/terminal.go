package job

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is this process's controlling terminal, or nil if it has none. Only the
// process group in its foreground may read it, and only that group gets Ctrl-C, so a
// job that needs it borrows the foreground from this process's group.
type terminal struct {
	fd   int
	lent bool
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd}
}

// foreground returns the group that has the terminal, or zero after a hang-up.
func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return group
}

func (t *terminal) inForeground() bool { return t != nil && t.foreground() == syscall.Getpgrp() }

func (t *terminal) isLent() bool { return t != nil && t.lent }

// lendAtStart has a job begin in the foreground, unless it is part of a pipeline.
// There another command may need the terminal, so the job gets it only on demand.
func (t *terminal) lendAtStart(attributes *syscall.SysProcAttr) {
	if t.inForeground() && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		t.lent = true
		attributes.Foreground, attributes.Ctty = true, t.fd
	}
}

// lendTo reports whether the group has the foreground afterwards. That can be lent
// only while this process's own group has it.
func (t *terminal) lendTo(group int) bool {
	if t.inForeground() && unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil {
		t.lent = true
	}
	return t != nil && t.foreground() == group
}

// takeBack ends the loan to a group, unless a shell has taken the terminal meanwhile.
// The caller ignores TTOU, or asking from the background would stop it.
func (t *terminal) takeBack(from int) {
	if !t.isLent() {
		return
	}
	if holder := t.foreground(); holder == from || errors.Is(syscall.Kill(-holder, 0), syscall.ESRCH) {
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, syscall.Getpgrp()) // It may have hung up.
		_ = syscall.Kill(0, syscall.SIGCONT)                                 // A pager may have been stopped for want of it.
	}
}

func (t *terminal) close() {
	if t != nil {
		_ = unix.Close(t.fd) // Nothing was written.
	}
}
