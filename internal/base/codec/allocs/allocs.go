// Package allocs lets tests bound the memory that a decoder takes.
package allocs

import "runtime"

// Bytes returns how much the process allocates while f runs.
func Bytes(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}
