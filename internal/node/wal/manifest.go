package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

const (
	manifestName  = "manifest"
	segmentSuffix = ".wal"

	// Segments start small, so that a new log opens quickly, and double a few
	// times, so that a busy one seldom changes files: from 512 KiB to 8 MiB.
	firstSegmentBytes = 512 << 10
	segmentDoublings  = 4
)

// In version 1 all records are plain. Open saves the manifest before any append, so a
// release that knows no others refuses the log, and does not take them for a torn tail.
var manifestFormat = datadir.Format{Magic: "latchkey log\n", Version: 2}

// segmentID numbers segments from 1. A recycled file takes a new number.
type segmentID uint64

// A manifest states what an undamaged log contains.
type manifest struct {
	Salt              uint64
	FirstSegmentBytes int64
	// Segments Oldest to Newest exist at their full size. The newest ones may
	// hold no batch yet.
	Oldest, Newest segmentID
	// First is the oldest batch that is kept. Every batch from there to Durable was
	// synced; later ones may have been.
	First, Durable Seq
}

func (m manifest) mark(id segmentID) mark { return ^mark(m.Salt ^ uint64(id)) }

func (m manifest) segmentBytes(id segmentID) int64 {
	return m.FirstSegmentBytes << min(id-1, segmentDoublings)
}

// directory is where a log's files are.
type directory struct {
	path string
	// datasync is replaced by tests, to stand for a failing disk.
	datasync func(*os.File) error
}

func (d directory) manifestPath() string { return filepath.Join(d.path, manifestName) }

func (d directory) segmentPath(id segmentID) string {
	return filepath.Join(d.path, fmt.Sprintf("%016x%s", uint64(id), segmentSuffix))
}

// segments lists the segment files that are present, in order.
func (d directory) segments() ([]segmentID, error) {
	entries, err := os.ReadDir(d.path)
	var ids []segmentID
	for _, entry := range entries {
		id, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), segmentSuffix), 16, 64)
		if err == nil && entry.Name() == filepath.Base(d.segmentPath(segmentID(id))) {
			ids = append(ids, segmentID(id))
		}
	}
	return ids, err
}

func (d directory) writeManifest(m manifest) error {
	file, err := os.OpenFile(d.manifestPath(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(d.writeDurably(file, manifestFormat.Encode(m), 0), file.Close())
}

// zeroSegment creates a segment. Blocks that are merely reserved, as by
// fallocate, would cost a metadata update when first written.
func (d directory) zeroSegment(id segmentID, size int64) error {
	file, err := os.OpenFile(d.segmentPath(id), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(d.zero(file, 0, size), file.Close())
}

func (d directory) zero(file *os.File, from, to int64) (err error) {
	// Small syncs keep the disk's queue short for the appends that go on meanwhile.
	const syncEveryBytes = 512 << 10
	for at := from; at < to && err == nil; {
		var n int
		n, err = file.WriteAt(zeros[:min(to-at, int64(len(zeros)))], at)
		at += int64(n)
		if err == nil && ((at-from)%syncEveryBytes == 0 || at == to) {
			err = d.datasync(file)
		}
	}
	return err
}

func (d directory) writeDurably(file *os.File, data []byte, offset int64) error {
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return d.datasync(file)
}
