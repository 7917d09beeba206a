package link

import (
	"fmt"
	"net"
	"sync"
	"syscall"
)

const (
	// maxQueuedBytes bounds what may wait for one slow peer.
	maxQueuedBytes = 256 << 20
	// chunkBytes is the least size of a piece of the queue. Pieces let the
	// queue grow without being copied, and small frames share a system call.
	chunkBytes = 64 << 10
	// maxIdleBytes bounds the staging buffer that is kept between frames.
	maxIdleBytes = 1 << 20
)

var errOverflow = fmt.Errorf("the peer is too slow: more than %d MiB wait to be sent", maxQueuedBytes>>20)

// An outbox writes to a socket without ever waiting for it. It lies beneath
// TLS, so that encrypted links take the same short path as plain ones.
type outbox struct {
	tcp *net.TCPConn
	raw syscall.RawConn
	// writeStaged is bound once, since a closure for each frame would allocate.
	writeStaged func(fd uintptr) bool

	mu     sync.Mutex
	work   sync.Cond
	staged []byte // Written since the last flush.
	taken  int    // How much of staged the kernel took.
	chunks [][]byte
	// queuedBytes includes the chunk that run is writing. While it is zero,
	// nothing can be overtaken, and flush may write to the socket itself.
	queuedBytes int
	shut        bool
}

func newOutbox(tcp *net.TCPConn) (*outbox, error) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	o := &outbox{tcp: tcp, raw: raw}
	o.work.L = &o.mu
	o.writeStaged = func(fd uintptr) bool {
		n, _ := syscall.Write(int(fd), o.staged)
		o.taken = max(n, 0)
		return true // Do not wait for room.
	}
	return o, nil
}

// Write stages p for the next flush.
func (o *outbox) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queuedBytes+len(o.staged)+len(p) > maxQueuedBytes {
		return 0, errOverflow
	}
	if !o.shut {
		o.staged = append(o.staged, p...)
	}
	return len(p), nil
}

// flush gives the kernel as much as it takes at once, and queues the rest.
func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.taken = 0
	if o.queuedBytes == 0 && len(o.staged) > 0 {
		_ = o.raw.Write(o.writeStaged) // If the error lasts, run meets it too.
	}
	if rest := o.staged[o.taken:]; len(rest) > 0 {
		o.enqueue(rest)
	}
	o.staged = o.staged[:0]
	if cap(o.staged) > maxIdleBytes {
		o.staged = nil
	}
}

func (o *outbox) enqueue(p []byte) {
	o.queuedBytes += len(p)
	if last := len(o.chunks) - 1; last >= 0 {
		fits := min(len(p), cap(o.chunks[last])-len(o.chunks[last]))
		o.chunks[last], p = append(o.chunks[last], p[:fits]...), p[fits:]
	}
	if len(p) > 0 {
		o.chunks = append(o.chunks, append(make([]byte, 0, max(len(p), chunkBytes)), p...))
	}
	o.work.Signal()
}

// close drops later writes, and lets run end once the queue is empty.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.shut, o.staged = true, nil
	o.work.Signal()
}

// run writes the queue out. It leaves a broken socket for the reader to
// report, which may still have the peer's last frames to deliver.
func (o *outbox) run() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.chunks) > 0 || !o.shut {
		if len(o.chunks) == 0 {
			o.work.Wait()
			continue
		}
		chunk := o.chunks[0]
		o.chunks[0], o.chunks = nil, o.chunks[1:]
		o.mu.Unlock()
		_, err := o.tcp.Write(chunk)
		o.mu.Lock()
		o.queuedBytes -= len(chunk)
		if err != nil {
			o.shut, o.staged, o.chunks, o.queuedBytes = true, nil, nil, 0
		}
	}
	_ = o.tcp.CloseWrite()
}
