package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/prometheus/procfs/blockdevice"
	"golang.org/x/sys/unix"
)

// DeviceWrites returns the bytes that all processes have written to the block device under a path.
func DeviceWrites(path string) (uint64, error) {
	const sectorBytes = 512
	var file unix.Stat_t
	devices, err := blockdevice.NewDefaultFS()
	if err := errors.Join(err, unix.Stat(path, &file)); err != nil {
		return 0, err
	}
	all, err := devices.ProcDiskstats()
	for _, d := range all {
		if unix.Mkdev(d.MajorNumber, d.MinorNumber) == file.Dev {
			return d.WriteSectors * sectorBytes, nil
		}
	}
	return 0, errors.Join(err, fmt.Errorf("%s is on no block device; choose another -dir", path))
}

// Evict drops the files under dir from the page cache. No process may have them mapped.
func Evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
	})
}
