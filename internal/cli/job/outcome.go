package job

import (
	"os/signal"
	"syscall"
	"time"
)

// An Outcome is how a job ended.
type Outcome struct {
	// Status is the exit status, as a shell gives it.
	Status int
	// typed is the signal of a Ctrl-C or Ctrl-\ that only the job got, since it had
	// the terminal.
	typed syscall.Signal
	// interrupted is set if INT ended the job.
	interrupted bool
}

// Signalled returns the outcome of a job that a signal has ended.
func Signalled(s syscall.Signal) Outcome {
	return Outcome{Status: 128 + int(s), interrupted: s == syscall.SIGINT}
}

// PassOnInterrupt lets Ctrl-C end the script or the command line that started this
// process. It may end the process, so it comes after all clearing up.
//
// A shell gives up only if it got INT itself, and if its child died of INT: a child
// that exits, even with 130, is taken to have dealt with it.
func (o Outcome) PassOnInterrupt() {
	t := openTerminal()
	defer t.close()
	dies := o.interrupted && t.inForeground()
	if dies {
		signal.Reset(syscall.SIGINT)
	} else if o.typed != 0 {
		signal.Ignore(o.typed)
	}
	if o.typed != 0 {
		_ = syscall.Kill(0, o.typed) // This group would have got it from the terminal.
	}
	if dies {
		_ = syscall.Kill(syscall.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // Another thread may be the one to take the signal.
	}
}
