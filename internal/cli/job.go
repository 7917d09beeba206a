package cli

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A job is a command in a process group of its own, so that it can be stopped
// with all its children.
type job struct {
	command *exec.Cmd
	exited  chan struct{}
	// terminal is set while the job has the foreground in this process's place.
	terminal *os.File
}

func startJob(command *exec.Cmd) (*job, error) {
	j := &job{command: command, exited: make(chan struct{})}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.WaitDelay = time.Second
	dieWithParent(command.SysProcAttr)
	if stdin, isFile := command.Stdin.(*os.File); isFile && inForeground(stdin) {
		// Only the foreground group may read the terminal.
		j.terminal, command.SysProcAttr.Foreground, command.SysProcAttr.Ctty = stdin, true, int(stdin.Fd())
	}
	// Ctrl-Z would stop either the renewals or the job, and leave the other going.
	// The job inherits this.
	signal.Ignore(syscall.SIGTSTP)
	// A pager later in the pipeline shares this process's group, which goes to the
	// background. Its use of the terminal must not stop the renewals. The job must not
	// inherit that, so until it has started the signals are caught, not ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTIN, syscall.SIGTTOU)
	defer signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)

	started := make(chan error)
	go func() {
		runtime.LockOSThread() // To the kernel, the parent is this thread.
		defer runtime.UnlockOSThread()
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait() // The status is in ProcessState.
			close(j.exited)
		}
	}()
	if err := <-started; err != nil {
		j.returnTerminal()
		return nil, err
	}
	return j, nil
}

func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

func (j *job) returnTerminal() {
	if j.terminal != nil {
		signal.Ignore(syscall.SIGTTOU)                                                       // Or asking from the background would stop us.
		_ = unix.IoctlSetPointerInt(int(j.terminal.Fd()), unix.TIOCSPGRP, syscall.Getpgrp()) // It may have hung up.
	}
}

// signal reports whether any of the group was left to get s.
func (j *job) signal(s syscall.Signal) bool { return syscall.Kill(-j.command.Process.Pid, s) == nil }

// stop sends the group TERM, and KILL if any of it outlasts the grace.
func (j *job) stop(grace time.Duration) {
	j.signal(syscall.SIGTERM)
	j.signal(syscall.SIGCONT)
	for deadline := time.Now().Add(grace); j.signal(0); time.Sleep(min(time.Until(deadline), 10*time.Millisecond)) {
		if !time.Now().Before(deadline) {
			j.signal(syscall.SIGKILL)
			break
		}
	}
	_ = j.command.Process.Kill() // In case it has left its own group.
	<-j.exited
}

// status returns the job's exit status as a shell gives it.
func (j *job) status() int {
	status := j.command.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return exitSignalled + int(status.Signal())
	}
	return status.ExitStatus()
}
