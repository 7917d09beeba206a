package dump

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/latchkey-kv/latchkey/internal/command"
)

// A Tree is a directory with a file for each key. Neither a name nor a symbolic link
// leads out of it.
type Tree struct {
	root *os.Root
	// made is the directory of the last file written.
	made string
	// written has the files that hold a key. Two names can lead to one file: by a link, or
	// where the file system ignores letter case or the form of an accent.
	written map[fileID]bool
}

type fileID struct{ device, inode uint64 }

// OpenTree opens a directory that exists.
func OpenTree(dir string) (*Tree, error) {
	root, err := os.OpenRoot(dir)
	return &Tree{root: root, written: map[fileID]bool{}}, err
}

// Close releases the directory.
func (t *Tree) Close() error { return t.root.Close() }

// isGit reports whether a name is git's own. Its files are no keys, and to write them
// would let the author of a key run commands in a checkout.
func isGit(name string) bool { return strings.EqualFold(name, ".git") }

// Read yields each file under its path.
func (t *Tree) Read() Entries {
	return entries(func(yield func(Entry) bool) error {
		return fs.WalkDir(t.root.FS(), ".", func(name string, found fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case isGit(found.Name()) && found.IsDir():
				return fs.SkipDir
			case isGit(found.Name()), found.IsDir():
				return nil
			}
			value, err := t.readFile(name)
			if err != nil {
				return fmt.Errorf("the file %q: %w", name, withoutPath(err))
			}
			if !yield(Entry{Key: name, Value: value}) {
				return fs.SkipAll
			}
			return nil
		})
	})
}

func (t *Tree) readFile(name string) ([]byte, error) {
	switch info, err := t.root.Stat(name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is neither a regular file nor a link to one; move it out of the directory")
	case info.Size() > command.MaxValueBytes:
		return nil, fmt.Errorf("it has %d bytes, and a value may have %d; split it up", info.Size(), command.MaxValueBytes)
	}
	return t.root.ReadFile(name)
}

// ErrNoFile reports a key whose name cannot be a file's, at least in this tree.
var ErrNoFile = errors.New("cannot be a file")

// Write makes or replaces a file, which only its owner can read.
func (t *Tree) Write(name string, value []byte) (err error) {
	if name == "." || !fs.ValidPath(name) || strings.ContainsRune(name, 0) || slices.ContainsFunc(strings.Split(name, "/"), isGit) {
		return fmt.Errorf(`%w: its name must be UTF-8 without NUL, with no part that is empty, ".", ".." or ".git"`, ErrNoFile)
	}
	if dir := path.Dir(name); dir != t.made {
		t.made, err = dir, t.root.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = t.writeFile(name, value)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EROFS), errors.Is(err, fs.ErrPermission):
		return err // The next key would fare no better.
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, fs.ErrExist):
		err = errors.New("one of its directories is a file")
	}
	t.made = ""
	return fmt.Errorf("%w: %w", ErrNoFile, withoutPath(err))
}

func (t *Tree) writeFile(name string, value []byte) (err error) {
	file, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	id := fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is signed on macOS.
	if t.written[id] {
		return errors.New("its name leads to the file of an earlier key, by a link or because the file system takes the two names for one")
	}
	t.written[id] = true
	if err := file.Truncate(0); err != nil {
		return err
	}
	_, err = file.Write(value)
	return err
}

func withoutPath(err error) error {
	if ofPath, ok := errors.AsType[*fs.PathError](err); ok {
		return ofPath.Err
	}
	return err
}
