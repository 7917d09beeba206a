package system

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/latchkey-kv/latchkey/bench/internal/proc"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// Backup downloads a backup from the first node, in place of the last one.
func (l *Latchkey) Backup(ctx context.Context) (path string, err error) {
	body, err := l.HTTP[0].Open(ctx, http.MethodGet, "/v1/backup", nil)
	if err != nil {
		return "", err
	}
	return l.save(body)
}

func (l *Latchkey) save(body io.ReadCloser) (path string, err error) {
	defer body.Close()
	file, err := os.Create(filepath.Join(l.dir, "backup"))
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, body)
	return file.Name(), errors.Join(err, file.Close())
}

// EtcdSnapshot saves what `etcdctl snapshot save` would.
func (l *Latchkey) EtcdSnapshot(ctx context.Context) (path string, err error) {
	body, err := l.etcd[0].client.Snapshot(ctx)
	if err != nil {
		return "", err
	}
	return l.save(body)
}

// Archive returns the arguments with which Restore reads the archive of a cluster that is Archived.
func (l *Latchkey) Archive() []string {
	return []string{"--from", filepath.Join(l.dir, "archive"), "--identity", filepath.Join(l.dir, "archive.key")}
}

func (l *Latchkey) archive(settings localcluster.Settings) error {
	key, err := age.GenerateHybridIdentity()
	if err != nil {
		return err
	}
	settings["backup.to"], settings["backup.recipients"] = l.Archive()[1], []string{key.Recipient().String()}
	return os.WriteFile(l.Archive()[3], []byte(key.String()), 0o600)
}

// Restore runs `latchkey restore`, and returns the one-node cluster that it
// makes, not yet started, with the command's peak memory.
func (w *Workshop) Restore(ctx context.Context, source ...string) (*Latchkey, proc.Memory, error) {
	l, err := w.layOut(ctx, Setup{Nodes: 1})
	if err != nil {
		return nil, proc.Memory{}, err
	}
	var peak proc.Memory
	command, err := proc.Start(l.dir, l.binary, append([]string{"restore", "--data-dir", l.Nodes[0].DataDir}, source...)...)
	if err == nil {
		peak, err = proc.Peak([]int{command.PID()}, func() error { return command.Wait(ctx) })
	}
	if err != nil {
		l.Close()
		return nil, proc.Memory{}, err
	}
	return l, peak, nil
}
