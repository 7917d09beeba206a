package job

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// sentinelScript waits for a line, and exits with the number of the last signal
// that asked it to stop. If its input ends first, it kills the group $1. A trap
// makes read fail just as the end of input does; "again" tells them apart.
const sentinelScript = `heard=0
for n in 1 2 3 15; do trap "heard=$n again=1" $n; done
trap '' USR1 USR2 ALRM
while again=; ! read -r line; do
	[ "$again" ] || { kill -s KILL -- "-$1"; exit; }
done
exit $heard`

// A sentinel is a small process that does two things which this one cannot. It kills
// the job's group if this process is killed. And from inside the group it overhears
// signals, such as that of Ctrl-C, which the command may catch and not show.
//
// A nil sentinel does neither: a job still runs on a system that has no shell.
type sentinel struct {
	pid int
	// lifeline is the other end of its input. Only this process has it open.
	lifeline *os.File
	exit     *syscall.WaitStatus
}

// postSentinel starts a sentinel over the group guarded. It joins the group home or,
// if that is zero, makes its own.
func postSentinel(guarded, home int) *sentinel {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer input.Close()
	pid, err := spawn(&exec.Cmd{
		Path: shell, Args: []string{"sh", "-c", sentinelScript, "latchkey-sentinel", strconv.Itoa(guarded)},
		Env: []string{}, Stdin: input, SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pgid: home},
	})
	if err != nil {
		lifeline.Close()
		return nil
	}
	return &sentinel{pid: pid, lifeline: lifeline}
}

// noteExit is told of each child that has been collected.
func (s *sentinel) noteExit(pid int, status syscall.WaitStatus) {
	if s != nil && pid == s.pid {
		s.exit = &status
	}
}

// dismiss ends the sentinel, if it is still there, and returns the request to stop
// that it overheard, or zero.
func (s *sentinel) dismiss() syscall.Signal {
	if s == nil {
		return 0
	}
	defer s.lifeline.Close()
	_, _ = s.lifeline.WriteString("\n") // It fails if the sentinel is gone.
	for s.exit == nil {
		_ = syscall.Kill(s.pid, syscall.SIGCONT) // It may have been stopped with its group.
		var status syscall.WaitStatus
		_, err := syscall.Wait4(s.pid, &status, syscall.WUNTRACED, nil)
		if !errors.Is(err, syscall.EINTR) && !status.Stopped() {
			s.exit = &status
		}
	}
	heard := syscall.Signal(s.exit.ExitStatus())
	if s.exit.Signaled() { // Its traps were not set yet.
		heard = s.exit.Signal()
	}
	if !asksToStop(heard) {
		return 0
	}
	return heard
}
