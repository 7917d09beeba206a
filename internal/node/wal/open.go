package wal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// Open passes each batch of the log in dir to replay, in order, and returns the
// log ready for appends. The batches are replay's to keep, and are durable once
// Open has succeeded. An error from replay ends Open and is returned wrapped.
//
// If there is no log, Open makes one if create is set, and otherwise reports
// damage. It drops a torn last batch. For any other loss it returns datadir.ErrDamaged
// and changes nothing. The caller keeps other processes out of dir.
func Open(dir string, create bool, replay func(seq Seq, batch []byte) error) (*Log, error) {
	d := directory{path: dir, datasync: datasync}
	if create {
		if err := d.create(firstSegmentBytes); err != nil {
			return nil, err
		}
	}
	return d.open(replay)
}

// create makes an empty log unless there is one, or the remains of one. The
// manifest comes last, so an interrupted attempt is simply made again.
func (d directory) create(segmentBytes int64) error {
	if err := datadir.MakeDir(d.path); err != nil {
		return err
	}
	ids, err := d.segments()
	if err != nil {
		return err
	}
	old, err := os.ReadFile(d.manifestPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(bytes.Trim(old, "\x00")) > 0 || slices.ContainsFunc(ids, func(id segmentID) bool { return id > 1 }) {
		return nil
	}
	if err := d.zeroSegment(1, segmentBytes); err != nil {
		return err
	}
	if err := datadir.SyncDir(d.path); err != nil {
		return err
	}
	var salt [8]byte
	rand.Read(salt[:])
	return d.writeManifest(manifest{
		Salt:              binary.LittleEndian.Uint64(salt[:]),
		FirstSegmentBytes: segmentBytes,
		Oldest:            1,
		Newest:            1,
		First:             1,
	})
}

func (d directory) open(replay func(Seq, []byte) error) (*Log, error) {
	data, err := os.ReadFile(d.manifestPath())
	if err != nil {
		return nil, missingIsDamage(d.manifestPath(), err)
	}
	var m manifest
	if err := manifestFormat.Decode(d.manifestPath(), data, &m); err != nil {
		return nil, err
	}
	c, r := &chain{dir: d, layout: m, manifest: m}, newReader(m, replay)
	c.live, err = d.readSegments(r, m, m.Durable)
	if err != nil {
		return nil, err
	}
	unlisted, err := d.unlisted(m)
	if err != nil {
		return nil, err
	}
	return resume(c, r, unlisted)
}

// readSegments reads those that m lists, which must have every batch up to durable.
func (d directory) readSegments(r *reader, m manifest, durable Seq) (segments []segment, _ error) {
	for id := m.Oldest; id <= m.Newest; id++ {
		s, err := d.readSegment(r, m, id)
		if err != nil {
			return nil, err
		}
		segments = append(segments, s)
	}
	if r.next <= durable {
		cause := fmt.Sprintf("batch %d was stored but cannot be read at byte %d", r.next, r.end.offset)
		if r.end.id < m.Newest {
			cause += ", nor at the start of " + d.segmentPath(r.end.id+1)
		}
		return nil, datadir.Damaged(d.segmentPath(r.end.id), cause)
	}
	return segments, nil
}

func missingIsDamage(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return datadir.Damaged(path, "it is missing")
	}
	return err
}

func (d directory) readSegment(r *reader, m manifest, id segmentID) (segment, error) {
	path := d.segmentPath(id)
	file, err := os.Open(path)
	if err != nil {
		return segment{}, missingIsDamage(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return segment{}, err
	}
	if want := m.segmentBytes(id); info.Size() < want {
		return segment{}, datadir.Damaged(path, fmt.Sprintf("it is cut short at %d of %d bytes", info.Size(), want))
	}
	s := segment{id: id, first: r.next, bytes: info.Size()}
	err = r.read(id, m.mark(id), file, info.Size())
	if stray, ok := errors.AsType[strayError](err); ok {
		if stray.at.offset == 0 {
			path = d.segmentPath(r.end.id) // The gap is at the end of an earlier segment.
		}
		return segment{}, datadir.Damaged(path, fmt.Sprintf("batch %d cannot be read, though %v", r.next, stray))
	}
	if spoiled, ok := errors.AsType[spoiledError](err); ok {
		return segment{}, datadir.Damaged(path, spoiled.Error())
	}
	if err != nil {
		return segment{}, fmt.Errorf("replay %s: %w", path, err)
	}
	if r.end.id != id {
		s.first = 0
	}
	return s, nil
}

// unlisted returns the segments that were trimmed, or not yet fully prepared,
// when the log was last open.
func (d directory) unlisted(m manifest) ([]segment, error) {
	ids, err := d.segments()
	if err != nil {
		return nil, err
	}
	var segments []segment
	for _, id := range ids {
		if id >= m.Oldest && id <= m.Newest {
			continue
		}
		s, used, err := d.peek(id, m.mark(id))
		if err != nil {
			return nil, err
		}
		if id > m.Newest {
			if used {
				return nil, datadir.Damaged(d.manifestPath(), "it is older than "+d.segmentPath(id))
			}
			s.bytes = 0 // Its zeros may never have reached the disk: do not recycle it.
		}
		segments = append(segments, s)
	}
	return segments, nil
}

// peek reports whether a batch was ever written to a segment.
func (d directory) peek(id segmentID, m mark) (s segment, used bool, err error) {
	file, err := os.Open(d.segmentPath(id))
	if err != nil {
		return segment{}, false, err
	}
	defer file.Close()
	var sector [sectorBytes]byte
	if _, err := file.ReadAt(sector[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return segment{}, false, err
	}
	_, used = decodeHeader(sector[:], m)
	size, err := file.Seek(0, io.SeekEnd)
	return segment{id: id, bytes: size}, used, err
}

// resume readies a log that has been read to its end.
func resume(c *chain, r *reader, unlisted []segment) (*Log, error) {
	file, err := c.prepare(r.end.id)
	if err != nil {
		return nil, err
	}
	c.durable.Store(uint64(r.next - 1))
	if err := settle(c, r, file, unlisted); err != nil {
		_ = file.Close()
		return nil, err
	}
	l := &Log{chain: c, file: file, id: r.end.id, offset: r.end.offset, next: r.next, failed: true, spare: make(chan spare, 1)}
	go l.prepareSpare(l.id + 1)
	return l, nil
}

// settle writes again what the last process may have left only in the page
// cache, where it reads well but would not outlive a power loss.
func settle(c *chain, r *reader, tail *os.File, unlisted []segment) error {
	if r.next-1 > c.manifest.Durable && r.last.id == r.end.id {
		record := io.NewSectionReader(tail, r.last.offset, r.end.offset-r.last.offset)
		if _, err := io.Copy(io.NewOffsetWriter(tail, r.last.offset), record); err != nil {
			return err
		}
		if err := c.dir.datasync(tail); err != nil {
			return err
		}
	}
	if err := c.save(c.manifest); err != nil {
		return err
	}
	if err := datadir.SyncDir(c.dir.path); err != nil {
		return err
	}
	return c.retire(unlisted)
}
