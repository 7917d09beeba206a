package timerslack

import (
	"syscall"
	"time"
)

// slack is far below every timeout of the protocol. Twice this is how long a thread that
// blocks on the disk may keep its share of the processors from other goroutines.
const slack = 400 * time.Microsecond

// Widen lets Linux end the sleeps of this process's threads a little late. It fails, and
// changes nothing, in a program that was built with cgo.
func Widen() error {
	if _, _, errno := syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(slack), 0); errno != 0 {
		return errno
	}
	return nil
}
