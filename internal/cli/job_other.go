//go:build !linux

package cli

import "syscall"

// dieWithParent does nothing: macOS has no such signal.
func dieWithParent(*syscall.SysProcAttr) {}
