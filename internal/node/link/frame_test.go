package link

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec/allocs"
)

func framed(t testing.TB, kind frameKind, payload []byte) []byte {
	var out bytes.Buffer
	must(t, writeFrame(bufio.NewWriter(&out), kind, payload))
	return out.Bytes()
}

func unframe(data []byte) (frameKind, []byte, error) {
	return readFrame(bufio.NewReader(bytes.NewReader(data)), MaxFrameBytes)
}

func TestADamagedFrameIsNeitherDeliveredNorACleanEnd(t *testing.T) {
	frame := framed(t, kindData, []byte("payload"))
	for bit := range 8 * len(frame) {
		flipped := slices.Clone(frame)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, data := range [][]byte{flipped, frame[:max(1, bit/8)]} {
			if _, _, err := unframe(data); err == nil || errors.Is(err, io.EOF) {
				t.Errorf("%x gave %v", data, err)
			}
		}
	}
}

func TestAFullOutboxRefuses(t *testing.T) {
	o := &outbox{queuedBytes: maxQueuedBytes - 1}
	if _, err := o.Write([]byte("xy")); !errors.Is(err, errOverflow) {
		t.Errorf("got %v", err)
	}
}

func FuzzReadFrame(f *testing.F) {
	f.Add(framed(f, kindData, []byte("payload")))
	f.Add(framed(f, kindPing, nil))
	f.Add([]byte{1, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		took := allocs.Bytes(func() {
			if kind, payload, err := unframe(data); err == nil && !bytes.HasPrefix(data, framed(t, kind, payload)) {
				t.Errorf("read a frame that is not there: %d, %x", kind, payload)
			}
		})
		if took > MaxFrameBytes+1<<20 {
			t.Errorf("took %d bytes", took)
		}
	})
}
