//go:build !unix

package server

import "math"

// fileLimit returns how many files the process may open, which only Unix limits.
func fileLimit() int64 { return math.MaxInt32 }
