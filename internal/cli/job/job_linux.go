package job

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// adoptOrphans makes this process the parent of the job's orphans. The first process
// of a container may never collect them, and a dead process stays in its group until
// it is collected.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // If this fails, init collects them.
}
