package place

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
)

// Unfinished ends the name of a file that is being written, or whose writer was killed.
const Unfinished = ".partial"

type directory string

func (d directory) Path(name string) string { return filepath.Join(string(d), name) }

func (d directory) MakeFolder(folder string) error {
	if err := os.MkdirAll(d.Path(folder), 0o750); err != nil {
		return err
	}
	for ; folder != "."; folder = filepath.Dir(folder) {
		if err := syncParent(d.Path(folder)); err != nil {
			return err
		}
	}
	return nil
}

func (d directory) Put(_ context.Context, name string, content io.Reader, _ int64) error {
	path := d.Path(name)
	file, err := os.OpenFile(path+Unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // The cause matters more.
		return err
	}
	return syncParent(path)
}

func syncParent(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (d directory) Get(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.Path(name))
}

func (d directory) List(_ context.Context, folder, above string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		files, err := os.ReadDir(d.Path(folder))
		for _, file := range files {
			if err != nil || file.Name() <= above {
				continue
			}
			if info, failed := file.Info(); failed != nil {
				err = unlessAbsent(failed)
			} else if !yield(Entry{file.Name(), info.Size()}, nil) {
				return
			}
		}
		if unlessAbsent(err) != nil {
			yield(Entry{}, err)
		}
	}
}

func (d directory) Delete(_ context.Context, names []string) error {
	for _, name := range names {
		if err := unlessAbsent(os.Remove(d.Path(name))); err != nil {
			return err
		}
	}
	return nil
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
