package datadir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

var (
	// ErrDamaged reports a stored file that is missing or no longer holds what
	// was written to it.
	ErrDamaged = errors.New("damaged")
	// ErrNewer reports a file in a format that only a later release can read.
	ErrNewer = errors.New("written by a newer Latchkey")
)

// Damaged returns an error that wraps ErrDamaged and names the file, the cause
// and the cure.
func Damaged(path, cause string) error {
	return fmt.Errorf("%s is %w: %s; check the disk, then move the data directory aside and start the node "+
		"with an empty one to copy the data from the other nodes, or restore a backup if there are none",
		path, ErrDamaged, cause)
}

// A Format frames a small file as magic, version, body and checksum. The frame
// is the same in every version, so a flipped bit in the version is told apart
// from a newer format.
type Format struct {
	Magic   string
	Version uint32
}

// Encode frames body, a struct of fixed-size fields.
func (f Format) Encode(body any) []byte {
	data := binary.LittleEndian.AppendUint32([]byte(f.Magic), f.Version)
	data, err := binary.Append(data, binary.LittleEndian, body)
	if err != nil {
		panic(fmt.Sprintf("datadir: %T has no fixed size: %v", body, err))
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// Decode fills body in from data, the contents of the file at path. Its errors
// wrap ErrDamaged or ErrNewer.
func (f Format) Decode(path string, data []byte, body any) error {
	const versionBytes = 4
	if len(data) < len(f.Magic)+versionBytes+crc32.Size {
		return Damaged(path, fmt.Sprintf("it is cut short at %d bytes", len(data)))
	}
	data, sum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	if crc32.ChecksumIEEE(data) != binary.LittleEndian.Uint32(sum) {
		return Damaged(path, "its checksum does not match")
	}
	data, ok := bytes.CutPrefix(data, []byte(f.Magic))
	if !ok {
		return Damaged(path, "it holds another kind of file")
	}
	version, data := binary.LittleEndian.Uint32(data), data[versionBytes:]
	if version > f.Version {
		return fmt.Errorf("%s was %w: it has format %d and this release reads format %d; run the newer release",
			path, ErrNewer, version, f.Version)
	}
	n, err := binary.Decode(data, binary.LittleEndian, body)
	if err != nil || n != len(data) {
		return Damaged(path, fmt.Sprintf("its length does not fit format %d", version))
	}
	return nil
}
