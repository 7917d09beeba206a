package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"

	"github.com/latchkey-kv/latchkey/internal/archive/etcdfile"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// fromEtcd restores etcd's snapshot. That is not read in order, so the content of a pipe, whose size is zero, is copied first.
func (r *restoration) fromEtcd(in, content io.Reader, size int64, bar *progressbar.ProgressBar) (err error) {
	file, _ := in.(*os.File)
	if size == 0 {
		if file, err = scratchFile(); err != nil {
			return err
		}
		defer file.Close()
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
		if size, err = io.Copy(file, content); err != nil {
			return err
		}
	}
	bar.ChangeMax64(2 * size)
	bar.Reset()
	return r.fill(func(disk kv.Disk) (kv.Revision, error) {
		if err := store.Create(disk); err != nil {
			return 0, err
		}
		rebuilt, err := store.NewRebuild(disk)
		if err != nil {
			return 0, err
		}
		defer rebuilt.Close()
		found, err := etcdfile.Read(r.cmd.Context(), r.source, file, rebuilt, bar)
		if err != nil {
			return 0, err
		}
		r.Etcd, r.notes = &found, append(r.notes, fmt.Sprintf("It is etcd's snapshot of revision %d. Keys: %d, leases: %d, users: %d, roles: %d.",
			found.Revision, found.Keys, found.Leases, found.Users, found.Roles))
		if found.Closed {
			r.notes = append(r.notes, "Its authentication was on, so every caller must sign in.")
		}
		return rebuilt.Finish(func(kv.Revision, kv.Rules) (kv.Revision, error) {
			byClock, err := r.moveOn(found.Revision, kv.NewRules)
			return afterEtcd(found.Revision, byClock), err
		})
	})
}
