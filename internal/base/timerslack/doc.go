// Package timerslack makes Go's runtime wake less often. While threads block in system
// calls, as a node's do at every sync, its monitor thread sleeps for only 20 µs at a time.
// On a virtual machine those timers take a tenth to a quarter of the processor time of a write.
package timerslack
