package node

import (
	"errors"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/store"
)

// Restore fills a new data directory from a backup, and returns its revision:
// the higher one to which moveOn takes the backup's. A cluster founded on it has a
// new id. After a failure no node starts on the directory, until a Restore succeeds.
//
// Founders may be restored to different revisions. Their history is cut off there,
// so all but the highest copy a snapshot of it, as an empty founder does.
func Restore(dataDir string, backup store.Source, moveOn store.MoveOn, quotaBytes int64) (revision kv.Revision, err error) {
	dir, err := datadir.Open(dataDir)
	if err != nil {
		return 0, err
	}
	d := &disk{dir: dir, roomBytes: quotaBytes}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := dir.BeginRestore(); err != nil {
		return 0, err
	}
	err = d.initialize(func(disk kv.Disk) (err error) {
		revision, err = backup.Load(disk, moveOn)
		return err
	})
	return revision, err
}
