package etcd

import (
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// blobBytes is how much of a snapshot goes in one message. The limit on backups at once bounds their memory.
const blobBytes = 256 << 10

// Snapshot sends a file that etcd's own tools restore.
func (maintenanceService) Snapshot(_ *pb.SnapshotRequest, stream pb.Maintenance_SnapshotServer) error {
	c := callOf(stream.Context())
	admin, p := c.service.Admin(c.caller, "backup")
	if p != nil {
		return c.explain(p)
	}
	backup, p := admin.Backup()
	if p != nil {
		return c.explain(p)
	}
	defer backup.Close()
	ctx, end := c.service.Lasting(stream.Context(), c.caller, false)
	defer end()
	spool, err := backup.SpoolForEtcd(ctx)
	if err == nil {
		defer spool.Close()
	}
	for blob, sent := make([]byte, blobBytes), int64(0); err == nil && ctx.Err() == nil; {
		if sent == spool.Size {
			c.config.NoteBackup()
			return nil
		}
		blob = blob[:min(blobBytes, spool.Size-sent)]
		if _, err = io.ReadFull(spool, blob); err == nil {
			sent += int64(len(blob))
			if err := stream.Send(&pb.SnapshotResponse{Header: c.header(spool.Revision), RemainingBytes: uint64(spool.Size - sent), Blob: blob}); err != nil {
				return err
			}
		}
	}
	if ctx.Err() != nil {
		return c.explainEnd(ctx, stream.Context())
	}
	return c.explain(service.ProblemOf(err))
}
