package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/latchkey-kv/latchkey/internal/wire"
)

// MaxFrameBytes is the size of the largest frame.
const MaxFrameBytes = wire.MaxFrameBytes

// A frame is its kind (1 byte), the length of its payload (4), the CRC-32C of
// the payload seeded with the kind (4), and the payload.
const headerBytes = 9

type frameKind uint8

const (
	kindData    frameKind = iota + 1 // A handler's frame, or a piece of a snapshot.
	kindHello                        // A hello.
	kindVerdict                      // A verdict.
	kindCluster                      // The cluster id that the sender has taken since its hello.
	kindPing                         // Asks for a pong; in a snapshot, shows that the source lives.
	kindPong                         // Answers the oldest unanswered ping.
	kindEnd                          // The snapshot is complete.
	kindFailed                       // The snapshot is not; the payload says why.
)

var (
	errFrameTooLarge = errors.New("frame is too large")
	errChecksum      = errors.New("frame was damaged on the way: wrong checksum")
	errUnexpected    = errors.New("unexpected frame")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(kind frameKind, payload []byte) uint32 {
	return crc32.Update(uint32(kind), castagnoli, payload)
}

// writeFrame writes one frame and flushes w.
func writeFrame(w *bufio.Writer, kind frameKind, payload []byte) error {
	if len(payload) > MaxFrameBytes {
		return fmt.Errorf("%w: %d bytes, of at most %d", errFrameTooLarge, len(payload), MaxFrameBytes)
	}
	header := append(w.AvailableBuffer(), byte(kind))
	header = binary.BigEndian.AppendUint32(header, uint32(len(payload)))
	header = binary.BigEndian.AppendUint32(header, checksum(kind, payload))
	// A bufio.Writer keeps its first error for Flush.
	_, _ = w.Write(header)
	_, _ = w.Write(payload)
	return w.Flush()
}

// readFrame reads one frame into a new slice of at most maxBytes. It returns
// io.EOF only between frames.
func readFrame(r *bufio.Reader, maxBytes uint32) (frameKind, []byte, error) {
	header, err := r.Peek(headerBytes)
	if err != nil {
		if len(header) > 0 {
			err = cutShort(err)
		}
		return 0, nil, err
	}
	kind := frameKind(header[0])
	size, sum := binary.BigEndian.Uint32(header[1:]), binary.BigEndian.Uint32(header[5:])
	if size > maxBytes {
		return 0, nil, fmt.Errorf("%w: %d bytes, of at most %d", errFrameTooLarge, size, maxBytes)
	}
	_, _ = r.Discard(headerBytes) // Cannot fail after Peek.
	payload := make([]byte, size)
	if _, err := io.ReadFull(r, payload); err != nil {
		return 0, nil, cutShort(err)
	}
	if checksum(kind, payload) != sum {
		return 0, nil, errChecksum
	}
	return kind, payload, nil
}

// cutShort keeps an early end of input from passing for a clean one.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
