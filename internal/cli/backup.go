package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/store"
)

func newBackupCommand() *cobra.Command {
	return newRemote(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent snapshot of a running cluster",
		Long:  "Save a consistent snapshot of a running cluster. FILE appears, or is replaced, only once the snapshot is whole, checked and on disk.",
		Args:  cobra.ExactArgs(1),
	}, func(r *remote, c *client.Client, args []string) error {
		path := args[0]
		if info, err := os.Stat(path); path == "" || path == "-" || err == nil && !info.Mode().IsRegular() {
			return usageError("%q is not a regular file; name the file that the backup is to become", path)
		}
		var backup *client.Backup
		err := replaceFile(path, func(file io.Writer) (err error) {
			backup, err = c.Backup(r.Context())
			if err != nil {
				return err
			}
			defer backup.Close()
			bar := newProgress(r.Command, "backing up", backup.Size, progressbar.OptionShowBytes(true))
			defer bar.Close()
			download := io.TeeReader(backup, io.MultiWriter(file, bar))
			_, err = store.Source{Name: "the download", Reader: download}.Verify()
			return err
		})
		if err != nil {
			return fmt.Errorf("%w\nNo backup was saved to %s", err, path)
		}
		return r.print(struct {
			File     string          `json:"file"`
			Revision client.Revision `json:"revision"`
			Bytes    int64           `json:"bytes"`
		}{path, backup.Revision, backup.Size}, "Saved revision %d to %s (%s).\n", backup.Revision, printable(path), sizeText(backup.Size))
	})
}

// replaceFile gives path the content that fill writes, durably, or else leaves it
// as it was. Only its owner can read the new file.
func replaceFile(path string, fill func(io.Writer) error) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".latchkey-*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return dir.Sync()
}
