//go:build linux

package shaper

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	chunkBytes     = 64 << 10
	chunksInFlight = 256
	// packetBytes is how much a thin link delivers at a time.
	packetBytes = 1460
	// cutPoll is how often a cut link looks whether it has been mended.
	cutPoll = 5 * time.Millisecond
)

// A Shape is what one direction of a link does to its bytes. The zero Shape does nothing.
type Shape struct {
	Delay time.Duration
	// BitsPerSecond limits the rate, unless it is zero.
	BitsPerSecond int
	// Cut holds all bytes back and tells neither end, as lost packets do to TCP.
	Cut bool
}

// A proxy forwards TCP connections to one target.
type proxy struct {
	listener net.Listener
	work     sync.WaitGroup
}

// A router gives a new connection the shapes to follow, towards the target and back.
type router func(accepted net.Conn) (there, back func() Shape)

// startProxy serves until ctx ends.
func startProxy(ctx context.Context, listen, target string, route router) (*proxy, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	p := &proxy{listener: listener}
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
			there, back := route(near)
			p.carry(ctx, near, far, there)
			p.carry(ctx, far, near, back)
		}
	})
	return p, nil
}

// carry moves bytes one way. Like a long wire, it has many chunks under way at once.
// A failed write is left for the reader of that side to notice.
func (p *proxy) carry(ctx context.Context, from, to net.Conn, shape func() Shape) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	wire := make(chan chunk, chunksInFlight)
	var underWay atomic.Int32
	p.work.Go(func() {
		defer close(wire)
		defer from.Close()
		defer context.AfterFunc(ctx, func() { _ = from.Close() })()
		buffer := make([]byte, chunkBytes)
		for {
			n, err := from.Read(buffer)
			switch s := shape(); {
			case err != nil:
				return
			case s == Shape{} && underWay.Load() == 0: // A sound link should cost as little as can be.
				_, _ = to.Write(buffer[:n])
			default:
				underWay.Add(1)
				wire <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(s.Delay)}
			}
		}
	})
	p.work.Go(func() {
		defer to.Close()
		for c := range wire {
			sleepUntil(c.due)
			awaitMending(ctx, shape)
			deliver(ctx, to, c.data, shape)
			underWay.Add(-1)
		}
		awaitMending(ctx, shape) // The close is lost too.
	})
}

func awaitMending(ctx context.Context, shape func() Shape) {
	for shape().Cut && ctx.Err() == nil {
		time.Sleep(cutPoll)
	}
}

func deliver(ctx context.Context, to net.Conn, data []byte, shape func() Shape) {
	if shape().BitsPerSecond == 0 {
		_, _ = to.Write(data)
		return
	}
	for packet := range slices.Chunk(data, packetBytes) {
		if rate := shape().BitsPerSecond; rate > 0 && ctx.Err() == nil {
			sleepUntil(time.Now().Add(time.Duration(8*len(packet)) * time.Second / time.Duration(rate)))
		}
		_, _ = to.Write(packet)
	}
}

// sleepUntil avoids Go's timers, which can be a whole millisecond late.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		span := syscall.NsecToTimespec(int64(left))
		_ = syscall.Nanosleep(&span, nil) // After a signal, sleep for the rest.
	}
}
