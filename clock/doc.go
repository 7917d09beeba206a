// Package clock holds the two clocks by which Latchkey's nodes order events.
// Both are plain values: they read no hardware, start no goroutine, and are not
// safe for concurrent use.
//
// [Lamport] is a counter that captures cause and effect. A node ticks it to
// stamp an event, sends it with every message, and witnesses the time on every
// message that it receives. If one event can have influenced another, its stamp
// is lower. Updates are applied in this order, so data rests on this clock alone.
//
// [Synchronized] measures real time, and agrees with the other nodes' to within
// about one message delay. It consults the wall clock once, at its creation.
// From then on it runs at the rate of the monotonic clock, and jumps ahead
// whenever a peer proves that it is behind. It never steps back, so the group
// follows whichever of its clocks leads. That makes it a common scale for
// ordering requests and not a calendar: one node that starts an hour fast moves
// all the others an hour ahead.
package clock
