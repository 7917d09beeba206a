package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// SyncDir makes durable the files created, renamed and removed in a directory.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// MakeDir creates a private directory and its missing parents. Unlike those of
// os.MkdirAll, they survive a power loss.
func MakeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if err := MakeDir(parent); err != nil {
		return err
	}
	// Nodes that start together may race to create a common parent.
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}

// Replace gives a file in the directory new contents, all at once and durably.
func (d *Dir) Replace(name string, data []byte) error { return replaceFile(d.Path(name), data) }

// replaceFile leaves path with either its old contents or data, whenever the
// power fails.
func replaceFile(path string, data []byte) error {
	draft, err := os.OpenFile(path+draftSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}
