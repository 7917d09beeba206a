//go:build !unix

package client

import "time"

// hungUp guesses whether the node closed an idle connection, since this system
// has no cheap way to look. A wrong "no" costs a retry.
func (c *conn) hungUp() bool { return time.Since(c.idleSince) > time.Second }
