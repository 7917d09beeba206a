package localcluster

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// A guard is a shell that leads the nodes' process group, and kills that group
// when its standard input ends. The kernel ends it however this process dies,
// so even SIGKILL leaves no node behind, frozen ones included.
//
// In a group of their own the nodes also miss the terminal's Ctrl-C, and their
// parent can stop them in good order.
type guard struct {
	shell    *exec.Cmd
	lifeline io.Closer
}

// The kernel sends SIGHUP to a group that loses its parent while a member is frozen.
const guardScript = `trap '' HUP INT TERM; read _; kill -KILL 0`

func startGuard() (*guard, error) {
	shell := exec.Command("/bin/sh", "-c", guardScript)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, fmt.Errorf("start the shell that cleans up after the nodes: %w", err)
	}
	return &guard{shell, lifeline}, nil
}

// adopt makes a command that has yet to start share the guard's fate.
func (g *guard) adopt(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.shell.Process.Pid}
}

func (g *guard) release() {
	_ = g.lifeline.Close()
	_ = g.shell.Wait() // It dies by its own signal.
}
