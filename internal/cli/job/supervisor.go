package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// When a command ends after a signal, the rest of its group has termAfter to
	// finish by itself, then gets TERM, and at killAfter gets KILL.
	termAfter = 2 * time.Second
	killAfter = 5 * time.Second
	// pollEvery paces the checks for what no signal announces: that a group is empty,
	// and that the shell has brought this process to the foreground.
	pollEvery = 10 * time.Millisecond
	// lingerPoll takes its place while background processes run on, which may be for days.
	lingerPoll = 100 * time.Millisecond
)

// A supervisor follows one process group from its start to its end.
type supervisor struct {
	wholeGroup bool
	warn       func(string)
	terminal   *terminal
	sentinel   *sentinel
	// group is the id of the command's process, and so of its group.
	group int

	// exit is set once the command itself has ended.
	exit *syscall.WaitStatus
	// forwarded is the last request to stop that came by way of this process, and
	// overheard the last that reached the group from anywhere.
	forwarded, overheard syscall.Signal
	// termAt and killAt are set once the whole group has to go. They only move closer.
	termAt, killAt time.Time
	sentTerm       bool
	// wantsTerminal is set while the group is stopped for using the terminal.
	wantsTerminal bool

	warnedOfTerminal, warnedOfUser bool
}

func (s *supervisor) start(command Command) (err error) {
	adoptOrphans()
	// Ctrl-Z would stop either this process or the job, and leave the other going.
	// The job inherits this.
	signal.Ignore(syscall.SIGTSTP)
	// A pager later in the pipeline shares this process's group. If it uses the
	// terminal while the job has it, this process must keep running. The job must not
	// inherit that, so until it has started the signals are caught, not ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTIN, syscall.SIGTTOU)

	attributes := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attributes)
	s.terminal.lendAtStart(attributes)
	s.group, err = command.start(attributes)
	// The sentinel does inherit it. Stopped between fork and exec, it would hang this process.
	signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	if err == nil {
		s.sentinel = postSentinel(s.group, s.group)
	}
	return err
}

// collect takes the news of every child that has exited or stopped.
func (s *supervisor) collect() {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil) // It fails when no child is left.
		switch {
		case pid <= 0:
			return
		case status.Stopped():
			// The kernel stops the whole group when any member uses the terminal.
			if cause := status.StopSignal(); cause == syscall.SIGTTIN || cause == syscall.SIGTTOU {
				s.wantsTerminal = true
			}
		case pid == s.group:
			s.commandEnded(status)
		default:
			s.sentinel.noteExit(pid, status)
		}
	}
}

func (s *supervisor) commandEnded(status syscall.WaitStatus) {
	s.exit = &status
	// A sentinel inside the group would keep it from ever being empty.
	s.overheard = s.sentinel.dismiss()
	if status.Signaled() || s.forwarded != 0 || s.overheard != 0 {
		s.stopWithin(termAfter, killAfter)
	}
	if s.finished() {
		return
	}
	s.sentinel = postSentinel(s.group, 0)
	if !s.stopping() {
		s.terminal.takeBack(s.group) // Background processes ignore Ctrl-C, so this process must get it.
	}
}

func (s *supervisor) forward(received syscall.Signal) {
	s.send(received)
	if !asksToStop(received) {
		return
	}
	s.forwarded = received
	s.send(syscall.SIGCONT) // A stopped process acts on no signal but KILL.
	if s.exit != nil {
		s.stopWithin(termAfter, killAfter)
	}
}

func asksToStop(s syscall.Signal) bool {
	return s == syscall.SIGHUP || s == syscall.SIGINT || s == syscall.SIGQUIT || s == syscall.SIGTERM
}

// stopWithin sets the times for TERM and KILL, unless they are sooner already.
func (s *supervisor) stopWithin(term, kill time.Duration) {
	sooner := func(set time.Time, d time.Duration) time.Time {
		if at := time.Now().Add(d); set.IsZero() || at.Before(set) {
			return at
		}
		return set
	}
	s.termAt, s.killAt = sooner(s.termAt, term), sooner(s.killAt, kill)
}

func (s *supervisor) stopping() bool { return !s.killAt.IsZero() }

func (s *supervisor) finished() bool {
	return s.exit != nil && (!s.stopping() && !s.wholeGroup || !s.alive())
}

// poll returns when to look again, or nil if only a signal can change anything.
func (s *supervisor) poll() <-chan time.Time {
	if s.stopping() || s.wantsTerminal {
		return time.After(pollEvery)
	}
	if s.exit != nil {
		return time.After(lingerPoll)
	}
	return nil
}

// advance does whatever has become due.
func (s *supervisor) advance() {
	if s.wantsTerminal {
		s.offerTerminal()
	}
	if !s.stopping() {
		return
	}
	if !s.sentTerm && time.Until(s.termAt) <= 0 {
		s.send(syscall.SIGTERM)
		s.send(syscall.SIGCONT)
	}
	if time.Until(s.killAt) < pollEvery { // The next poll would be late.
		s.send(syscall.SIGKILL)
		if s.exit == nil {
			_ = syscall.Kill(s.group, syscall.SIGKILL) // In case the command has left its own group.
		}
	}
}

func (s *supervisor) offerTerminal() {
	if s.terminal.lendTo(s.group) {
		s.wantsTerminal = false
		s.send(syscall.SIGCONT)
	} else if !s.warnedOfTerminal && s.terminal != nil {
		s.warnedOfTerminal = true
		s.warn("the command is stopped until it can use the terminal; bring it to the foreground with fg, or end it with kill")
	}
}

// send signals the group. That succeeds if any one member gets the signal, be it
// only the sentinel, so the command's own process is tested apart.
func (s *supervisor) send(sent syscall.Signal) {
	s.sentTerm = s.sentTerm || sent == syscall.SIGTERM
	s.warnIfRefused(syscall.Kill(-s.group, sent))
	if s.exit == nil {
		s.warnIfRefused(syscall.Kill(s.group, 0))
	}
}

// alive reports whether the group has members, whoever they belong to.
func (s *supervisor) alive() bool {
	err := syscall.Kill(-s.group, 0)
	if s.stopping() {
		s.warnIfRefused(err)
	}
	return !errors.Is(err, syscall.ESRCH)
}

func (s *supervisor) warnIfRefused(err error) {
	if errors.Is(err, syscall.EPERM) && !s.warnedOfUser {
		s.warnedOfUser = true
		s.warn(fmt.Sprintf("the command cannot be stopped, because it runs as another user, and is still running; "+
			"end it as that user with 'kill -- -%d', and run latchkey as that user next time", s.group))
	}
}

func (s *supervisor) outcome() Outcome {
	o := Outcome{Status: s.exit.ExitStatus()}
	heard := s.overheard
	if s.exit.Signaled() {
		o = Signalled(s.exit.Signal())
		heard = cmp.Or(heard, s.exit.Signal()) // The sentinel may not have been there yet.
	}
	if s.terminal.isLent() && heard != s.forwarded && (heard == syscall.SIGINT || heard == syscall.SIGQUIT) {
		o.typed = heard
	}
	o.interrupted = o.Status == Signalled(syscall.SIGINT).Status && (o.typed == syscall.SIGINT || s.forwarded == syscall.SIGINT)
	return o
}
