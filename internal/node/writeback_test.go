package node

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// A slowFile takes a second for each sync, and fails the first.
type slowFile struct {
	*os.File
	onDisk atomic.Int64
}

func (f *slowFile) Sync() error {
	info, err := f.Stat()
	time.Sleep(time.Second)
	if err == nil && f.onDisk.Swap(info.Size()) == 0 {
		return syscall.EIO
	}
	return err
}

func TestASpoolStaysCloseToItsDisk(t *testing.T) {
	const recordBytes = 64 << 10
	synctest.Test(t, func(t *testing.T) {
		file := &slowFile{File: testkit.Value(os.CreateTemp(t.TempDir(), ""))}
		defer file.Close()
		behind := &writeBack{file: file}
		for size := int64(0); size < 8*writeBackBytes; size += recordBytes {
			testkit.Must(t, file.Truncate(size))
			behind.step()
			if ahead := size - file.onDisk.Load(); ahead > 2*(writeBackBytes+stepsPerLook*recordBytes) {
				t.Fatalf("it is %d bytes ahead", ahead)
			}
		}
		if err := behind.wait(); !errors.Is(err, syscall.EIO) {
			t.Errorf("a failed sync is reported as %v", err)
		}
	})
}
