//go:build unix

package client

import (
	"errors"
	"syscall"
)

// hungUp reports whether the node closed an idle connection. A write that was
// sent on it would have an unknown outcome for no reason.
func (c *conn) hungUp() (closed bool) {
	raw, err := c.socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			var next [1]byte
			_, err := syscall.Read(int(fd), next[:])
			closed = !errors.Is(err, syscall.EAGAIN)
		})
	}
	return closed || err != nil
}
