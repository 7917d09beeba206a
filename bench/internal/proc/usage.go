package proc

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const sampleInterval = 50 * time.Millisecond

// CPU returns the processor time that the processes have used between them.
// One that has exited counts for nothing.
func CPU(pids ...int) time.Duration {
	var total time.Duration
	for _, pid := range pids {
		// The clock of clock_getcpuclockid(3). The 10 ms ticks in /proc are too
		// coarse for an idle node.
		var used unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|2), &used) == nil {
			total += time.Duration(used.Nano())
		}
	}
	return total
}

// Memory is what a process has resident, in bytes.
type Memory struct {
	Anon uint64 `json:"rss_anon_bytes"` // Heap and stacks.
	RSS  uint64 `json:"rss_bytes"`      // Those and mapped files, which the kernel can take back.
}

// Max returns the larger of each figure.
func (m Memory) Max(other Memory) Memory {
	return Memory{Anon: max(m.Anon, other.Anon), RSS: max(m.RSS, other.RSS)}
}

// Resident returns a process's memory, which is zero once it has exited.
func Resident(pid int) Memory {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Memory{}
	}
	status, err := process.NewStatus()
	if err != nil {
		return Memory{}
	}
	return Memory{Anon: status.RssAnon, RSS: status.VmRSS}
}

// Peak returns the most memory that any one of the processes was seen to hold
// while work ran. It samples, since the kernel keeps no high-water mark of RssAnon.
func Peak(pids []int, work func() error) (Memory, error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	var peak Memory
	for {
		for _, pid := range pids {
			peak = peak.Max(Resident(pid))
		}
		select {
		case err := <-done:
			return peak, err
		case <-time.After(sampleInterval):
		}
	}
}
