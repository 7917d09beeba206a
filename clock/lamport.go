package clock

// Time is a reading of a Lamport clock. If one stamped event can have caused
// another, its Time is lower.
type Time uint64

// Lamport is a logical clock. The zero value is ready to use.
type Lamport struct{ now Time }

// Now returns the latest time that the clock has given out or witnessed.
func (c *Lamport) Now() Time { return c.now }

// Tick stamps a new event, later than everything that the clock knows of.
func (c *Lamport) Tick() Time {
	c.now++
	return c.now
}

// Witness takes note of a time from elsewhere, so that every later Tick
// exceeds it.
func (c *Lamport) Witness(t Time) { c.now = max(c.now, t) }
