package node

import (
	"errors"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
)

// Restore makes a new data directory, whose store fill loads from a backup. A cluster founded
// on it has a new id. After a failure no node starts on the directory, until a Restore succeeds.
//
// Founders may be restored to different revisions. Their history is cut off there,
// so all but the highest copy a snapshot of it, as an empty founder does.
func Restore(dataDir string, quotaBytes int64, fill func(kv.Disk) error) (err error) {
	dir, err := datadir.Open(dataDir)
	if err != nil {
		return err
	}
	d := &disk{dir: dir, roomBytes: quotaBytes}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := dir.BeginRestore(); err != nil {
		return err
	}
	return d.initialize(fill)
}
