//go:build unix

package server

import (
	"math"
	"syscall"
)

// fileLimit returns how many files the process may open. Go has raised that to the
// hard limit.
func fileLimit() int64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int64(min(limit.Cur, math.MaxInt32))
}
