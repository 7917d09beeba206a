package timerslack

import (
	"errors"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// The runtime's monitor is such a thread.
func TestAThreadThatWasAlreadyRunningGetsTheSlack(t *testing.T) {
	slacks := make(chan time.Duration)
	widened := make(chan struct{})
	defer close(widened)
	go func() {
		runtime.LockOSThread()
		for more := true; more; _, more = <-widened {
			own, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0)
			slacks <- time.Duration(own)
		}
	}()
	before := <-slacks
	if err := Widen(); errors.Is(err, syscall.ENOTSUP) {
		t.Skip("this test was built with cgo, as it is under the race detector")
	} else if err != nil {
		t.Fatal(err)
	}
	widened <- struct{}{}
	if after := <-slacks; after != slack {
		t.Errorf("its slack went from %v to %v, want %v", before, after, slack)
	}
}
