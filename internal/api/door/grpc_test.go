package door_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/latchkey-kv/latchkey/internal/api/door"
)

const (
	callBytes = 20 << 10
	// freeBytes is the largest message that is not charged, without its head.
	freeBytes = 8<<10 - 5
)

// A line is both ends of a gRPC connection. The test reads at the server's end itself.
type line struct {
	*house
	client, server net.Conn
	// idleBytes is the charge for the connection alone, and readBytes the size of each read.
	idleBytes int
	readBytes int
}

func newGRPCHouse(t *testing.T, secure bool) *house {
	h := newHouse(t, secure)
	h.withGRPC = true
	return h
}

func (h *house) dialGRPC() *line {
	l := &line{house: h, client: h.dial("h2"), readBytes: 4 << 10}
	h.send(l.client, http2.ClientPreface)
	var err error
	l.server, err = h.grpc.Accept()
	h.must(err)
	h.t.Cleanup(func() { l.server.Close() })
	h.must(l.server.SetReadDeadline(time.Now().Add(patience)))
	h.must(l.take(len(http2.ClientPreface)))
	l.idleBytes = h.ConnectionBytes.Used()
	return l
}

func (l *line) take(n int) error {
	buffer := make([]byte, l.readBytes)
	for n > 0 {
		read, err := l.server.Read(buffer[:min(n, len(buffer))])
		if err != nil {
			return err
		}
		n -= read
	}
	return nil
}

// pass sends a frame to the server, and returns the error of its reading.
func (l *line) pass(write func(*http2.Framer) error) error {
	var frame bytes.Buffer
	l.must(write(http2.NewFramer(&frame, nil)))
	l.send(l.client, frame.String())
	return l.take(frame.Len())
}

func headers(id uint32, last bool) func(*http2.Framer) error {
	return func(f *http2.Framer) error {
		return f.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: []byte("fields"), EndHeaders: true, EndStream: last})
	}
}

func reset(id uint32) func(*http2.Framer) error {
	return func(f *http2.Framer) error { return f.WriteRSTStream(id, http2.ErrCodeCancel) }
}

func (l *line) data(id uint32, data []byte) error {
	for part := range slices.Chunk(data, 10000) {
		if err := l.pass(func(f *http2.Framer) error { return f.WriteData(id, false, part) }); err != nil {
			return err
		}
	}
	return nil
}

func message(size int) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), make([]byte, size)...)
}

func (l *line) charged(when string, small, large int) {
	l.t.Helper()
	if got, gotLarge := l.ConnectionBytes.Used()-l.idleBytes, l.ArrivingBytes.Used(); got != small || gotLarge != large {
		l.t.Fatalf("%s, %d and %d bytes are charged; want %d and %d", when, got, gotLarge, small, large)
	}
}

func TestAGRPCStreamIsChargedFromItsFirstFrameToItsLast(t *testing.T) {
	for _, readBytes := range []int{1, 7, 1 << 20} {
		t.Run(fmt.Sprint("reads of ", readBytes), func(t *testing.T) {
			l := newGRPCHouse(t, readBytes == 7).open().dialGRPC()
			l.readBytes = readBytes
			for _, id := range []uint32{1, 3, 5, 7} {
				l.must(l.pass(headers(id, false)))
			}
			l.must(l.data(1, message(freeBytes)))
			l.charged("with small requests", 4*callBytes, 0)
			l.must(l.data(3, message(1 << 20)[:5+freeBytes+15000]))
			l.charged("with the start of a large one", 4*callBytes, 15000)

			answer := http2.NewFramer(l.server, nil)
			l.must(errors.Join(headers(1, false)(answer), answer.WriteData(1, false, message(100))))
			l.charged("during an answer", 4*callBytes, 15000)
			l.must(errors.Join(headers(1, true)(answer), reset(5)(answer)))
			l.charged("after the server has ended two", 2*callBytes, 15000)
			l.must(errors.Join(l.pass(reset(3)), l.pass(reset(3)), l.pass(headers(1, true)), l.data(1, message(20000))))
			l.charged("after a cancellation, and frames that came too late", callBytes, 0)
		})
	}
}

func TestMessagesThatAHandlerMayNotHaveReadStayCharged(t *testing.T) {
	l := newGRPCHouse(t, false).open().dialGRPC()
	l.must(l.pass(headers(1, false)))
	l.must(l.data(1, slices.Concat(message(freeBytes+10000), message(0))))
	l.charged("after a large message", callBytes+5+freeBytes+10000, 10000)
	l.must(l.data(1, bytes.Repeat(message(10), 10000)))
	l.charged("after many small ones", callBytes+door.GRPCWindowBytes, 10000)
}

func TestStalledGRPCMessagesKeepNoSmallRequestOut(t *testing.T) {
	h := newGRPCHouse(t, false)
	h.ArrivingBytes.Size = 50000
	stalled, other := h.open().dialGRPC(), h.dialGRPC()
	h.must(errors.Join(stalled.pass(headers(1, false)), stalled.data(1, message(1 << 20)[:5+freeBytes+50000])))
	h.must(errors.Join(other.pass(headers(1, false)), other.data(1, message(freeBytes)), other.pass(headers(3, false))))
	h.expect(h.dial(), small, "200")
	if other.data(3, message(3*freeBytes)) == nil {
		t.Error("a large message is read without memory")
	}
}

func TestAGRPCClientIsDroppedOnlyWhileItStallsInALargeMessage(t *testing.T) {
	h := newGRPCHouse(t, false)
	h.timeout = 500 * time.Millisecond
	whole, stalled := h.open().dialGRPC(), h.dialGRPC()
	h.must(errors.Join(whole.pass(headers(1, false)), whole.data(1, message(9000))))
	h.must(errors.Join(stalled.pass(headers(1, false)), stalled.data(1, message(30000)[:20000])))
	if _, err := stalled.client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the stalled client got %v", err)
	}
	h.must(whole.pass(headers(3, false)))
}

func TestAGRPCConnectionEndsIfItCannotBeCharged(t *testing.T) {
	for name, write := range map[string]func(*http2.Framer) error{
		"a stream too many": headers(3, false),
		"padding":           func(f *http2.Framer) error { return f.WriteDataPadded(1, false, message(1), []byte{0}) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newGRPCHouse(t, false).open().dialGRPC()
			l.must(l.pass(headers(1, false)))
			rest := l.ConnectionBytes.Loan("")
			rest.Hold(l.ConnectionBytes.Size - l.ConnectionBytes.Used())
			defer rest.Repay()
			if err := l.pass(write); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("got the error %v", err)
			}
		})
	}
}
