// Package job runs a command in a process group of its own, so that it can be
// stopped with all its children, and hides that group from the user: signals, the
// terminal and Ctrl-C work as they would if the command had been run directly.
//
// A process runs at most one job, and has no other children meanwhile, since the
// job collects every child that exits.
package job

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// A Job is a command to run, and how to look after it.
type Job struct {
	Command
	// Signals are passed on to the group.
	Signals <-chan os.Signal
	// WholeGroup makes the job last as long as any process of its group.
	WholeGroup bool
	// Grace is asked, when Run's context ends, how long the group has from TERM to KILL.
	Grace func() time.Duration
	// Warn tells the user of something that only they can mend.
	Warn func(text string)
}

// Run runs the job. If the command exits undisturbed, its background processes
// are left to run, and Run waits for them only with WholeGroup. If ctx ends, or a signal
// asks the job to stop, Run returns only when the whole group is gone.
func (j Job) Run(ctx context.Context) (Outcome, error) {
	runtime.LockOSThread() // To the kernel, the command's parent is this thread.
	defer runtime.UnlockOSThread()
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	defer signal.Stop(children)

	s := supervisor{wholeGroup: j.WholeGroup, warn: j.Warn, terminal: openTerminal()}
	defer s.terminal.close()
	defer func() { s.terminal.takeBack(s.group) }()
	if err := s.start(j.Command); err != nil {
		return Outcome{}, err
	}
	ended := ctx.Done()
	for !s.finished() {
		select {
		case <-children:
			s.collect()
		case received := <-j.Signals:
			s.forward(received.(syscall.Signal))
		case <-ended:
			ended = nil
		case <-s.poll():
		}
		// What is ready besides must count before the job can be called finished.
		for len(j.Signals) > 0 {
			s.forward((<-j.Signals).(syscall.Signal))
		}
		if ctx.Err() != nil {
			s.stopWithin(0, j.Grace())
		}
		s.advance()
	}
	s.sentinel.dismiss()
	return s.outcome(), nil
}
