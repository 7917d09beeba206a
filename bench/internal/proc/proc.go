// Package proc starts processes and reads what they cost, on Linux.
package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	logName      = "output.log"
	logTailBytes = 1500
	pollInterval = 10 * time.Millisecond
)

// A Process is a child whose output goes to a file in its working directory.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // Set before exited is closed.
}

// Start runs a program in dir, which it creates.
func Start(dir, program string, args ...string) (*Process, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(dir, logName), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	// The user's settings would beat the config files written for this run.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "LATCHKEY_") })
	// Ctrl-C reaches the benchmark alone, and no child outlives it even if it is killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill ends the process, if it still runs, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Wait returns once the process has exited, and kills it if ctx ends first.
func (p *Process) Wait(ctx context.Context) error {
	defer context.AfterFunc(ctx, p.Kill)()
	<-p.exited
	if p.err != nil {
		return p.explain(p.err)
	}
	return nil
}

// Await polls until ready succeeds, the process exits or the limit passes.
func (p *Process) Await(ctx context.Context, limit time.Duration, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.explain(fmt.Errorf("exited with %s", p.cmd.ProcessState))
		case <-ctx.Done():
			return p.explain(fmt.Errorf("not ready within %s: %w", limit, err))
		case <-time.After(pollInterval):
		}
	}
}

// explain quotes the end of the log, which is deleted with the run's directory.
func (p *Process) explain(err error) error {
	log, _ := os.ReadFile(filepath.Join(p.cmd.Dir, logName))
	return fmt.Errorf("%s: %w; its last output:\n%s", p.cmd, err, log[max(0, len(log)-logTailBytes):])
}
