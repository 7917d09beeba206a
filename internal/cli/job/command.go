package job

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

const shell = "/bin/sh"

// A Command is a program that has been found, with its arguments. It shares this
// process's standard input, output and error.
type Command struct {
	path string
	argv []string
	// Env is added to this process's environment.
	Env []string
}

// Find looks argv[0] up as a shell does.
func Find(argv []string) (Command, error) {
	path, err := exec.LookPath(argv[0])
	if errors.Is(err, exec.ErrDot) { // The user has put "." in PATH.
		err = nil
	}
	return Command{path: path, argv: argv}, err
}

// start returns the new process's id. As in execvp, a file that the kernel cannot
// run is taken for a shell script.
func (c Command) start(attributes *syscall.SysProcAttr) (int, error) {
	run := func(path string, argv []string) (int, error) {
		return spawn(&exec.Cmd{
			Path: path, Args: argv, Env: append(os.Environ(), c.Env...), SysProcAttr: attributes,
			Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		})
	}
	pid, err := run(c.path, c.argv)
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return run(shell, slices.Concat([]string{shell, "--", c.path}, c.argv[1:]))
	case errors.Is(err, syscall.ENOENT): // Find has seen the file itself.
		return 0, fmt.Errorf("%w; check the interpreter on its #! line, and that its lines do not end in CRLF", err)
	}
	return pid, err
}

// spawn starts a process that the caller collects with wait4, which unlike
// exec.Cmd.Wait also tells when it stops.
func spawn(cmd *exec.Cmd) (int, error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	pid := cmd.Process.Pid
	return pid, cmd.Process.Release()
}
