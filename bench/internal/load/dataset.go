package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
)

const (
	// A value is its key's number, a stamp that names the write, and filler.
	headerBytes = 16

	preloadCallers       = 1024
	preloadInFlightBytes = 8 << 20
)

// A Dataset is a numbered set of keys whose values can be checked on sight.
type Dataset struct {
	Prefix string
	Keys   int
	filler []byte // Random, so that no system gains by compressing it.
}

// NewDataset describes keys with values of at least 16 bytes. Datasets with the
// same prefix and value size agree on the keys that they share.
func NewDataset(prefix string, keys, valueBytes int) Dataset {
	filler := make([]byte, valueBytes-headerBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(filler) // It never fails.
	return Dataset{Prefix: prefix, Keys: keys, filler: filler}
}

// Key returns the name of key i. Names are of one length and sort by number.
func (d Dataset) Key(i int) string {
	const pad = 1_000_000_000
	return d.Prefix + strconv.Itoa(pad + i)[1:]
}

// Value returns a value for key i, reusing buffer.
func (d Dataset) Value(buffer []byte, i int, stamp uint64) []byte {
	buffer = binary.BigEndian.AppendUint64(buffer[:0], uint64(i))
	buffer = binary.BigEndian.AppendUint64(buffer, stamp)
	return append(buffer, d.filler...)
}

// Noise returns a value of the dataset's size that has nothing in common with any other.
func (d Dataset) Noise() []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], rand.Uint64())
	value := make([]byte, headerBytes+len(d.filler))
	_, _ = rand.NewChaCha8(seed).Read(value) // It never fails.
	return value
}

// read returns the stamp of key i, or an error if its value was never written there.
func (d Dataset) read(ctx context.Context, conn Conn, i int) (stamp uint64, err error) {
	value, err := conn.Get(ctx, d.Key(i))
	if err != nil {
		return 0, err
	}
	if len(value) < headerBytes || binary.BigEndian.Uint64(value) != uint64(i) || !bytes.Equal(value[headerBytes:], d.filler) {
		return 0, fmt.Errorf("%s holds %d bytes that were never written to it", d.Key(i), len(value))
	}
	return binary.BigEndian.Uint64(value[8:]), nil
}

// Callers returns how many callers write the dataset fastest.
func (d Dataset) Callers() int {
	return min(preloadCallers, preloadInFlightBytes/(headerBytes+len(d.filler)))
}

// Preload writes the keys from number first on.
func (d Dataset) Preload(ctx context.Context, target Target, first int) error {
	return Each(ctx, first, d.Keys, d.Callers(), func(ctx context.Context, i int) error {
		return target.Conns[i%len(target.Conns)].Put(ctx, d.Key(i), d.Value(nil, i, 0))
	})
}

// Check reads a hundred keys, evenly spaced from the last one down.
func (d Dataset) Check(ctx context.Context, conn Conn) error {
	for i := d.Keys - 1; i >= 0; i -= max(1, d.Keys/100) {
		if _, err := d.read(ctx, conn, i); err != nil {
			return err
		}
	}
	return nil
}
