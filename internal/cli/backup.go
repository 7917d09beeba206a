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
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/store"
)

// standardStream is the name of a file that stands for standard input or output.
const standardStream = "-"

// A savedBackup is what the backup command reports.
type savedBackup struct {
	File     string          `json:"file"`
	Revision client.Revision `json:"revision"`
	Bytes    int64           `json:"bytes"`
	*survivor
}

// A survivor is what a stopped node knew of its cluster.
type survivor struct {
	Epoch       cluster.Epoch    `json:"epoch"`
	Members     []cluster.NodeID `json:"members"`
	Unconfirmed int              `json:"unconfirmed"`
}

func newBackupCommand() *cobra.Command {
	var dataDir string
	cmd := newRemote(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent snapshot of a running cluster, or all that a stopped node has",
		Long: `Save a consistent snapshot of a running cluster or, with --data-dir, all that a stopped node has.

FILE appears, or is replaced, only once the snapshot is whole, checked and on disk.
A FILE of - is standard output.`,
		Args: cobra.ExactArgs(1),
	}, func(r *remote, c *client.Client, args []string) error {
		saved := savedBackup{File: args[0]}
		fill := func(w io.Writer) error { return saved.download(r, c, w) }
		if r.Flags().Changed("data-dir") {
			if saved.File != standardStream && liesWithin(saved.File, dataDir) {
				return usageError("%q lies in the data directory, where it could replace the node's own files; save it elsewhere", saved.File)
			}
			fill = func(w io.Writer) error { return saved.salvage(dataDir, w) }
		}
		if err := saved.write(r, fill); err != nil {
			return err
		}
		return r.print(saved, "Saved revision %d to %s (%s).\n%s", saved.Revision, saved.place(), sizeText(saved.Bytes), saved.caveat())
	})
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "read this directory of a stopped node, and ask no cluster")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))
	return cmd
}

// liesWithin reports whether a file, which need not exist, is in a directory or below it.
func liesWithin(file, dir string) bool {
	outer, missing := os.Stat(dir)
	parent, _ := filepath.Split(file)
	var below os.FileInfo
	// The system follows each "..", since to clean the path would misread a symbolic link.
	for path := parent + "."; missing == nil; path += "/.." {
		info, err := os.Stat(path)
		if err != nil || os.SameFile(info, below) {
			return false
		} else if os.SameFile(info, outer) {
			return true
		}
		below = info
	}
	return false
}

func (b *savedBackup) place() string {
	if b.File == standardStream {
		return "standard output"
	}
	return printable(b.File)
}

// write sends the backup that fill makes to its place.
func (b *savedBackup) write(r *remote, fill func(io.Writer) error) (err error) {
	info, missing := os.Stat(b.File)
	switch out := r.OutOrStdout(); {
	case b.File == standardStream && onTerminal(out):
		return usageError("a backup is not for a terminal; pipe it to a program, or name a file")
	case b.File == standardStream:
		r.SetOut(r.ErrOrStderr()) // For the report.
		err = fill(out)
	case b.File == "" || missing == nil && !info.Mode().IsRegular():
		return usageError("%q is not a regular file; name the file that the backup is to become, or - for standard output", b.File)
	default:
		err = replaceFile(b.File, fill)
	}
	if err != nil {
		return fmt.Errorf("%w\nNo backup was saved to %s", err, b.place())
	}
	return nil
}

func (b *savedBackup) download(r *remote, c *client.Client, w io.Writer) error {
	backup, err := c.Backup(r.Context())
	if err != nil {
		return err
	}
	defer backup.Close()
	b.Revision, b.Bytes = backup.Revision, backup.Size
	bar := newProgress(r.Command, "backing up", backup.Size, progressbar.OptionShowBytes(true))
	defer bar.Close()
	_, err = store.Source{Name: "the download", Reader: io.TeeReader(backup, io.MultiWriter(w, bar))}.Verify()
	return err
}

func (b *savedBackup) salvage(dataDir string, w io.Writer) error {
	counted := countingWriter{to: w}
	found, err := node.Salvage(dataDir, &counted)
	if err != nil {
		return err
	}
	b.Revision, b.Bytes = client.Revision(found.Revision), counted.bytes
	b.survivor = &survivor{found.Epoch, found.View.IDs(), found.Unconfirmed}
	return nil
}

type countingWriter struct {
	to    io.Writer
	bytes int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.bytes += int64(n)
	return n, err
}

// caveat says how the backup of a stopped node may differ from what clients were told.
func (s *survivor) caveat() string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf(`This is one node's copy. It reaches epoch %d, and was last in a view with the nodes %v.
  - It lacks whatever the others wrote after it last heard from them.
  - It may lack that epoch's last acknowledged writes, if only the others had them on disk.
  - Updates from its log that it had not yet seen confirmed: %d. They are included, though their clients may have had no answer.
If several nodes survive, followers included, restore the backup with the highest revision if it has no
unconfirmed updates. Otherwise take the highest epoch, and within that the highest revision.
`, s.Epoch, s.Members, s.Unconfirmed)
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
