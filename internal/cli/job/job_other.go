//go:build !linux

package job

import "syscall"

// dieWithParent does nothing: macOS has no such signal, and relies on the sentinel.
func dieWithParent(*syscall.SysProcAttr) {}

// adoptOrphans does nothing: launchd collects them.
func adoptOrphans() {}
