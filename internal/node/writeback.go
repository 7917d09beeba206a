package node

import (
	"cmp"
	"os"
	"sync"
)

const (
	// writeBackBytes is how much a spool grows between two syncs. Its size is read once in stepsPerLook records.
	writeBackBytes = 16 << 20
	stepsPerLook   = 16
)

// A writeBack keeps the writer of a spool from running ahead of the disk. The kernel would
// else gather gigabytes, and write them all at once, while the log's syncs wait for seconds.
type writeBack struct {
	file interface {
		Stat() (os.FileInfo, error)
		Sync() error
	}
	steps int
	// synced is the file's size when the last sync began. One is under way at most.
	synced  int64
	syncing sync.WaitGroup
	err     error
}

func (w *writeBack) step() {
	if w.steps++; w.steps%stepsPerLook != 0 {
		return
	}
	if info, err := w.file.Stat(); err == nil && info.Size() >= w.synced+writeBackBytes {
		w.syncing.Wait()
		w.synced = info.Size()
		w.syncing.Go(func() { w.err = cmp.Or(w.err, w.file.Sync()) })
	}
}

func (w *writeBack) wait() error {
	w.syncing.Wait()
	return w.err
}
