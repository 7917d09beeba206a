package system

import (
	"bytes"
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	chunkBytes     = 64 << 10
	chunksInFlight = 256
)

// A delayProxy forwards TCP connections, and holds each byte back for a fixed
// time in either direction. Like a long wire, it carries many chunks at once.
type delayProxy struct {
	addr   string
	cancel context.CancelFunc
	work   sync.WaitGroup
}

func startDelayProxy(listen, target string, delay time.Duration) (*delayProxy, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	p := &delayProxy{addr: listener.Addr().String(), cancel: cancel}
	p.work.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			p.carry(ctx, near, far, delay)
			p.carry(ctx, far, near, delay)
		}
	})
	return p, nil
}

func (p *delayProxy) carry(ctx context.Context, from, to net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	wire := make(chan chunk, chunksInFlight)
	p.work.Go(func() {
		defer close(wire)
		defer context.AfterFunc(ctx, func() { _ = from.Close() })()
		buffer := make([]byte, chunkBytes)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			wire <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	})
	p.work.Go(func() {
		defer to.Close()
		for c := range wire {
			sleepUntil(c.due)
			_, _ = to.Write(c.data) // The reader of that side sees the failure too.
		}
	})
}

// sleepUntil avoids Go's timers, which can be a whole millisecond late.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		span := syscall.NsecToTimespec(int64(left))
		_ = syscall.Nanosleep(&span, nil) // After a signal, sleep for the rest.
	}
}

func (p *delayProxy) close() {
	p.cancel()
	p.work.Wait()
}
