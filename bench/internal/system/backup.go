package system

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/latchkey-kv/latchkey/bench/internal/proc"
)

// Backup downloads a backup from the first node, in place of the last one.
func (l *Latchkey) Backup(ctx context.Context) (path string, err error) {
	body, err := l.HTTP[0].Open(ctx, http.MethodGet, "/v1/backup", nil)
	if err != nil {
		return "", err
	}
	defer body.Close()
	file, err := os.Create(filepath.Join(l.dir, "backup"))
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, body)
	return file.Name(), errors.Join(err, file.Close())
}

// Restore runs `latchkey restore`, and returns the one-node cluster that it
// makes, not yet started, with the command's peak memory.
func (w *Workshop) Restore(ctx context.Context, backup string) (*Latchkey, proc.Memory, error) {
	l, err := w.layOut(ctx, Setup{Nodes: 1})
	if err != nil {
		return nil, proc.Memory{}, err
	}
	var peak proc.Memory
	command, err := proc.Start(l.dir, l.binary, "restore", backup, "--data-dir", l.Nodes[0].DataDir)
	if err == nil {
		peak, err = proc.Peak([]int{command.PID()}, func() error { return command.Wait(ctx) })
	}
	if err != nil {
		l.Close()
		return nil, proc.Memory{}, err
	}
	return l, peak, nil
}
