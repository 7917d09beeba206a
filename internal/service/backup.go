package service

import (
	"context"
	"io"
	"os"

	"github.com/latchkey-kv/latchkey/internal/archive/etcdfile"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/store"
)

// SpoolForEtcd is Spool in the format of etcd's snapshots. It gives up when ctx ends.
func (b Backup) SpoolForEtcd(ctx context.Context) (*node.Spool, error) {
	return b.s.node.Spool(func(cut *store.Cut, file io.Writer) error { return etcdfile.Write(ctx, cut, file.(*os.File)) })
}
