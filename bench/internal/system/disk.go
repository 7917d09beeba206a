package system

import (
	"context"
	"errors"
	"os"
	"syscall"
)

// diskBytes is the size of the file that a Disk writes round and round.
const diskBytes = 4 << 20

// A Disk is the least that a durable write can cost: one record into blocks
// that are already allocated, and one fdatasync. It serves one caller.
type Disk struct {
	file   *os.File
	record []byte
	offset int64
}

// OpenDisk prepares a file beside the clusters' data.
func (w *Workshop) OpenDisk(recordBytes int) (*Disk, error) {
	file, err := os.CreateTemp(w.dir, "disk-")
	if err != nil {
		return nil, err
	}
	d := &Disk{file: file, record: make([]byte, recordBytes)}
	_, err = file.Write(make([]byte, diskBytes))
	if err := errors.Join(err, file.Sync()); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Commit makes one record durable.
func (d *Disk) Commit(context.Context) error {
	if _, err := d.file.WriteAt(d.record, d.offset); err != nil {
		return err
	}
	d.offset = (d.offset + int64(len(d.record))) % diskBytes
	return syscall.Fdatasync(int(d.file.Fd()))
}

// Close deletes the file.
func (d *Disk) Close() {
	_ = d.file.Close()
	_ = os.Remove(d.file.Name())
}
