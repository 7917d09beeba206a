package link

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// A socket is a TCP connection as TLS and the frame codec see it. Its fields
// are set after the handshake, before a second goroutine uses it.
type socket struct {
	net.Conn
	// idle, unless zero, bounds each read and each write.
	idle time.Duration
	// out, if set, takes the writes.
	out *outbox
}

func (s *socket) Read(p []byte) (int, error) {
	if s.idle == 0 {
		return s.Conn.Read(p)
	}
	// The clock starts here, so a handler that blocks is not held against the peer.
	if err := s.SetReadDeadline(time.Now().Add(s.idle)); err != nil {
		return 0, err
	}
	n, err := s.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("nothing received for %v: %w", s.idle, os.ErrDeadlineExceeded)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.out != nil {
		return s.out.Write(p)
	}
	if s.idle != 0 {
		if err := s.SetWriteDeadline(time.Now().Add(s.idle)); err != nil {
			return 0, err
		}
	}
	return s.Conn.Write(p)
}
