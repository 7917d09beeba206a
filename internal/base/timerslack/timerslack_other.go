//go:build !linux

package timerslack

import "errors"

// Widen changes nothing outside Linux.
func Widen() error { return errors.ErrUnsupported }
