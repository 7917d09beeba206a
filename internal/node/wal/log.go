package wal

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

var errClosed = fmt.Errorf("write-ahead log: %w", os.ErrClosed)

// Seq numbers batches, from 1 and without gaps.
type Seq uint64

// A Log is an open write-ahead log. It is safe for concurrent use.
type Log struct {
	chain *chain

	mu     sync.Mutex
	file   *os.File // Segment id, or nil once closed.
	id     segmentID
	offset int64
	next   Seq
	// failed means that an append which was never acknowledged may have left
	// some or all of its record at offset.
	failed  bool
	scratch [pieceBytes]byte
	// spare holds, or is about to get, the outcome of preparing segment id+1.
	spare chan spare
}

type spare struct {
	file *os.File
	err  error
}

// Append makes a batch durable and returns its number. It does not keep batch.
//
// After an error the number is not used up, and Append may be called again with
// any batch. Until one succeeds, a restart may or may not replay the failed one.
func (l *Log) Append(batch []byte) (Seq, error) {
	if len(batch) > MaxBatchBytes {
		return 0, fmt.Errorf("a batch of %d bytes is over the log's limit of %d", len(batch), MaxBatchBytes)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return 0, errClosed
	}
	size := recordBytes(len(batch))
	if err := l.makeRoom(size); err != nil {
		return 0, err
	}
	seq, end := l.next, l.offset+size
	if end > l.capacity() {
		l.chain.grow(l.id, end)
	}
	// A retry writes every byte again. Syncing again would prove nothing, since
	// the kernel marks pages clean when it fails to write them.
	if err := l.write(seq, batch); err != nil {
		l.failed = true
		return 0, err
	}
	l.offset, l.next = end, seq+1
	l.chain.durable.Store(uint64(seq))
	return seq, nil
}

func (l *Log) write(seq Seq, batch []byte) error {
	at := l.offset
	for piece := range encodeRecord(l.scratch[:], l.chain.layout.mark(l.id), seq, batch) {
		if _, err := l.file.WriteAt(piece, at); err != nil {
			return err
		}
		at += int64(len(piece))
	}
	return l.chain.dir.datasync(l.file)
}

func (l *Log) capacity() int64 { return l.chain.layout.segmentBytes(l.id) }

// makeRoom leaves offset at a place where a record may be written.
func (l *Log) makeRoom(bytes int64) error {
	// The retry may go to the next segment, and the failed record must not stay
	// behind to be replayed under the same number.
	if l.failed && l.offset < l.capacity() {
		if err := l.chain.dir.writeDurably(l.file, zeros[:sectorBytes], l.offset); err != nil {
			return err
		}
	}
	l.failed = false
	if l.offset == 0 || l.offset+bytes <= l.capacity() {
		return nil
	}
	return l.rotate()
}

func (l *Log) rotate() error {
	next := <-l.spare
	if next.err != nil {
		// The spare was prepared long ago, perhaps on a disk that has room again.
		next.file, next.err = l.chain.prepare(l.id + 1)
		if next.err != nil {
			l.spare <- next
			return next.err
		}
	}
	_ = l.file.Close() // Its batches are all synced.
	l.file, l.id, l.offset = next.file, l.id+1, 0
	l.chain.begin(l.id, l.next)
	go l.prepareSpare(l.id + 1)
	return nil
}

func (l *Log) prepareSpare(id segmentID) {
	file, err := l.chain.prepare(id)
	l.spare <- spare{file, err}
}

// Trim lets the batches before keep go. It drops whole segments, so a later
// replay starts at or before keep. Appends go on meanwhile.
func (l *Log) Trim(keep Seq) error { return l.chain.trim(keep) }

// Size returns the bytes that the segments take on disk, including those that
// wait to be used. It never waits for the disk.
func (l *Log) Size() int64 { return l.chain.size() }

// Close seals the log, so that not even the loss of whole sectors of its last batch
// is mistaken for a torn write.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return errClosed
	}
	if next := <-l.spare; next.err == nil {
		_ = next.file.Close() // Nothing was written to it.
	}
	err := errors.Join(l.chain.seal(), l.file.Close())
	l.file = nil
	return err
}
