package service

import (
	"context"
	"os"

	"github.com/latchkey-kv/latchkey/internal/archive/etcdfile"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

// A Backup is leave to copy the data, which is at least at Revision.
type Backup struct {
	Revision kv.Revision
	s        *Service
	place    *budget.Loan
}

// Backup waits until the store is up to date. The caller closes the result.
func (a Admin) Backup() (Backup, *Problem) {
	place := a.s.limits.Backups.Loan(a.caller.Name)
	p := a.s.enter(a.caller, &place, node.Quorum)
	a.s.record(audit.Notable, a.caller, "backup", "", p)
	if p != nil {
		return Backup{}, p
	}
	return Backup{a.s.node.Store().Revision(), a.s, &place}, nil
}

// Spool writes the backup to a file, so a stalled download holds no part of the store.
func (b Backup) Spool() (*node.Spool, error) {
	return b.s.node.Spool(func(cut *store.Cut, file *os.File) error { return cut.WriteBackup(file) })
}

// SpoolForEtcd is Spool in the format of etcd's snapshots. It gives up when ctx ends.
func (b Backup) SpoolForEtcd(ctx context.Context) (*node.Spool, error) {
	return b.s.node.Spool(func(cut *store.Cut, file *os.File) error { return etcdfile.Write(ctx, cut, file) })
}

// Close makes room for another backup.
func (b Backup) Close() { b.place.Repay() }
