package wal

import (
	"errors"
	"os"
	"syscall"
)

// datasync flushes a file's data without waiting for its timestamps.
func datasync(file *os.File) error {
	for {
		err := syscall.Fdatasync(int(file.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &os.PathError{Op: "fdatasync", Path: file.Name(), Err: err}
		}
	}
}
