//go:build !linux

package wal

import "os"

// datasync flushes a file. On macOS only the F_FULLFSYNC behind Sync empties
// the drive's cache.
func datasync(file *os.File) error { return file.Sync() }
