// Package datadir guards a node's data directory: one process uses it at a
// time, it belongs to one node, and a lost file never passes for a first start.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// ErrLocked reports a directory that is already open.
var ErrLocked = errors.New("in use by another process")

const (
	identityName = "identity"
	draftSuffix  = ".new"
	tempName     = "tmp"
	// restoringName is an empty file that marks a restore as begun. It means
	// nothing once the directory is initialized.
	restoringName = "restoring"
)

var identityFormat = Format{Magic: "latchkey identity\n", Version: 1}

type identity struct {
	Dir         cluster.DirID
	Node        cluster.NodeID // Zero until assigned.
	Initialized bool
}

// A Dir is an open data directory. It is safe for concurrent use.
type Dir struct {
	path string
	// handle holds the lock. It is on the directory itself, so there is no lock
	// file to go stale or to be deleted under a running node.
	handle *os.File

	mu       sync.Mutex
	identity identity
}

// Open locks the directory at path, creating it if need be, and empties its
// temporary files. It fails at once with ErrLocked, ErrDamaged or ErrNewer.
func Open(path string) (*Dir, error) {
	if err := MakeDir(path); err != nil {
		return nil, unusable(path, err)
	}
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, unusable(path, err)
	}
	d := &Dir{path: path, handle: handle}
	if err := d.open(); err != nil {
		_ = handle.Close()
		return nil, err
	}
	return d, nil
}

func unusable(path string, err error) error {
	return fmt.Errorf("cannot use %s as the data directory: %w; set node.data_dir to a writable directory", path, err)
}

func (d *Dir) open() error {
	switch err := syscall.Flock(int(d.handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return fmt.Errorf("data directory %s is %w; stop that one, or give this node its own node.data_dir", d.path, ErrLocked)
	case err != nil:
		return unusable(d.path, os.NewSyscallError("flock", err))
	}
	if err := d.identify(); err != nil {
		return err
	}
	// Only now is the directory known to be ours to delete from.
	if err := errors.Join(os.RemoveAll(d.Path(tempName)), os.Mkdir(d.Path(tempName), 0o700)); err != nil {
		return unusable(d.path, err)
	}
	return nil
}

// identify reads the identity, or draws one if the directory is unused.
func (d *Dir) identify() error {
	path := d.Path(identityName)
	data, err := os.ReadFile(path)
	if err == nil {
		return identityFormat.Decode(path, data, &d.identity)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return unusable(d.path, err)
	}
	names, err := d.handle.Readdirnames(0)
	if err != nil {
		return unusable(d.path, err)
	}
	for _, name := range names {
		// A new volume or an interrupted first start may have left these.
		if name != "lost+found" && !strings.HasPrefix(name, ".") && name != identityName+draftSuffix {
			return fmt.Errorf("%w (if this never was a data directory, set node.data_dir to an empty one)",
				Damaged(path, fmt.Sprintf("it is missing, yet the directory holds %q", name)))
		}
	}
	if err := d.save(identity{Dir: 1 + rand.N[cluster.DirID](math.MaxUint64)}); err != nil {
		return unusable(d.path, err)
	}
	return nil
}

func (d *Dir) save(next identity) error {
	if next == d.identity {
		return nil
	}
	if err := replaceFile(d.Path(identityName), identityFormat.Encode(next)); err != nil {
		return err
	}
	d.identity = next
	return nil
}

// ID returns the random, nonzero id that the directory drew at its first use.
func (d *Dir) ID() cluster.DirID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Dir
}

// Assign records that the directory belongs to a node, and refuses any other
// node from then on: the promises stored here bind only the one that made them.
// It refuses every node while a restore is unfinished.
func (d *Dir) Assign(node cluster.NodeID) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.identity
	if _, err := os.Stat(d.Path(restoringName)); err == nil && !next.Initialized {
		return fmt.Errorf("data directory %s is half restored: a restore into it did not finish; "+
			"run latchkey restore again, or remove the directory to start without that backup", d.path)
	}
	if next.Node != 0 && next.Node != node {
		return fmt.Errorf("data directory %s belongs to node %d, not node %d; set node.id to %[2]d, or give node %[3]d its own node.data_dir",
			d.path, next.Node, node)
	}
	next.Node = node
	return d.save(next)
}

// BeginRestore keeps nodes out until MarkInitialized. One would take the directory
// for a new one, and found an empty cluster that issues old fencing tokens again.
func (d *Dir) BeginRestore() error {
	if !d.Fresh() {
		return fmt.Errorf("%s already holds a node's data; move it aside, or name an empty directory", d.path)
	}
	return replaceFile(d.Path(restoringName), nil)
}

// Fresh reports whether MarkInitialized has never succeeded here. A node
// creates its files only while Fresh; later, a missing or empty one is damage.
func (d *Dir) Fresh() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.identity.Initialized
}

// MarkInitialized records that the node has created and synced its files.
func (d *Dir) MarkInitialized() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	// The files' names must be durable before the mark that vouches for them.
	if err := d.Sync(); err != nil {
		return err
	}
	next := d.identity
	next.Initialized = true
	if err := d.save(next); err != nil {
		return err
	}
	_ = os.Remove(d.Path(restoringName)) // If it stays, it is ignored.
	return nil
}

// Path returns the path of a file in the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Sync makes durable the files created, renamed and removed in the directory.
func (d *Dir) Sync() error { return d.handle.Sync() }

// TempFile creates a file, named as by os.CreateTemp, that can be renamed into
// the directory. If it is not, the next Open removes it.
func (d *Dir) TempFile(pattern string) (*os.File, error) {
	return os.CreateTemp(d.Path(tempName), pattern)
}

// Close releases the directory. Closing alone would leave the lock to a child that is between fork and exec.
func (d *Dir) Close() error {
	return errors.Join(syscall.Flock(int(d.handle.Fd()), syscall.LOCK_UN), d.handle.Close())
}
