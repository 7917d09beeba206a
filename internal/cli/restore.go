package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/archive"
	"github.com/latchkey-kv/latchkey/internal/archive/etcdfile"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/server"
	"github.com/latchkey-kv/latchkey/store"
)

// A restoration is the restore command, and what it reports.
type restoration struct {
	cmd     *cobra.Command
	config  server.Config
	archive archiveSource
	to      kv.Moment
	ticks   uint64
	// source says what was restored, and notes what else its user should know.
	source string
	notes  []string

	DataDir  string      `json:"data_dir"`
	Revision kv.Revision `json:"revision"`
	// Restored is the last update that came from an archive, and Digest that of the data.
	Restored *archive.Point `json:"restored,omitempty"`
	Digest   string         `json:"digest,omitempty"`
	// Etcd is what etcd's snapshot held.
	Etcd *etcdfile.Contents `json:"etcd,omitempty"`
	// Tokens names those that the cluster held, and etcd's users.
	Tokens []string `json:"tokens,omitempty"`
}

func newRestoreCommand() *cobra.Command {
	var r restoration
	var configFile string
	var asJSON bool
	r.cmd = &cobra.Command{
		Use:   "restore {FILE | --from PLACE}",
		Short: "Fill an empty data directory from a backup or an archive, to found a new cluster",
		Long: `Fill an empty data directory from a backup or an archive, to found a new cluster. No node need run.
FILE may also be from 'etcdctl snapshot save'. A FILE of - is standard input.

Revisions move far ahead, so that no fencing token is issued twice, and watchers of
the old cluster are told to start again. How far is taken from this machine's clock,
which must be right. Stop the old cluster first.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.run(configPath(configFile), args); err != nil && cmd.Context().Err() != nil {
				return errors.New("interrupted; nothing was restored, and no node starts on the directory until a restore finishes")
			} else if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), r)
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), `Restored %s into %s, at revision %d. %sNext:
  1. Make sure that no node of the old cluster runs.
  2. On the other founding nodes, restore the same or leave the data directory empty.
  3. Start all cluster.size nodes as you usually do. They found a new cluster.
`, printable(r.source), printable(r.DataDir), r.Revision, strings.Join(append(r.notes, ""), "\n"))
			return err
		},
	}
	flags := r.cmd.Flags()
	flags.StringVar(&configFile, "config", "", "the node's config file, which names its data directory (default $"+configVariable+")")
	flags.StringVar(&r.DataDir, "data-dir", "", "the data directory, in place of the config's")
	r.archive.addFlags(r.cmd)
	flags.Var(&r.to, "to", "how far to restore the archive, if not to its latest update")
	flags.Uint64Var(&r.ticks, "skip-ticks", 0, "move on by at least this many Lamport ticks, even if the clock gives fewer")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	cobra.CheckErr(r.cmd.MarkFlagDirname("data-dir"))
	return r.cmd
}

func (r *restoration) run(configFile string, files []string) error {
	archived, err := r.archive.given("to")
	switch {
	case err != nil:
		return err
	case archived == (len(files) > 0):
		return usageError("name either a FILE, or an archive with --from\nUsage: %s", r.cmd.UseLine())
	case r.cmd.Flags().Changed("skip-ticks") && (r.ticks < minSkipTicks || r.ticks > maxRestoredTime):
		return usageError("--skip-ticks is %d; give from %d (2^40) to %d", r.ticks, uint64(minSkipTicks), maxRestoredTime)
	}
	if r.config, err = restoreConfig(r.cmd, configFile, r.DataDir); err != nil {
		return err
	}
	r.DataDir = r.config.Node.DataDir
	if archived {
		return r.fromArchive()
	}
	return r.fromFile(files[0])
}

// restoreConfig returns the settings of the node whose directory is to be filled.
func restoreConfig(cmd *cobra.Command, path, dataDir string) (config server.Config, err error) {
	switch {
	case path != "":
		warnOfUnknownVariables(newLogger(cmd.ErrOrStderr(), server.DefaultConfig()))
		config, err = server.LoadConfig(path, nil)
	case dataDir != "":
		config = server.DefaultConfig()
	default:
		err = usageError("name the directory to fill, with --data-dir or with the node's --config")
	}
	config.Node.DataDir = cmp.Or(dataDir, config.Node.DataDir)
	return config, err
}

func (r *restoration) moveOn(backup kv.Revision, rules kv.Rules) (kv.Revision, error) {
	return restoredRevision(backup, rules, time.Now(), clock.Time(r.ticks))
}

func (r *restoration) fill(load func(kv.Disk) (kv.Revision, error)) error {
	return node.Restore(r.DataDir, r.config.Storage.Quota, func(disk kv.Disk) (err error) {
		if r.Revision, err = load(disk); err != nil {
			return err
		}
		return r.noteTokens(disk)
	})
}

func (r *restoration) fromFile(path string) error {
	in, size, err := openInput(r.cmd, path)
	if err != nil {
		return err
	}
	defer in.Close()
	bar := newProgress(r.cmd, "restoring", size, progressbar.OptionShowBytes(true))
	defer bar.Close()
	r.source = inputName(path)
	content := bufio.NewReader(progressReader{r.cmd.Context(), in, bar})
	if head, _ := content.Peek(etcdfile.HeadBytes); etcdfile.Is(head) { // If it fails, so will the next read.
		return r.fromEtcd(in, content, size, bar)
	}
	backup := store.Source{Name: r.source, Reader: content}
	return r.fill(func(disk kv.Disk) (kv.Revision, error) { return backup.Load(disk, r.moveOn) })
}

func (r *restoration) fromArchive() error {
	from, to, err := r.archive.open(r.to)
	if err != nil {
		return err
	}
	return r.fill(func(disk kv.Disk) (kv.Revision, error) {
		rebuilt, at, err := r.archive.rebuild(from, disk, to)
		if err != nil {
			return 0, err
		}
		defer rebuilt.Close()
		r.source, r.Restored, r.Digest = "cluster "+from.Cluster().String(), &at, rebuilt.Store().Usage().Digest.String()
		r.notes = append(r.notes, fmt.Sprintf("The data is as of %v, with the digest %s.", at, r.Digest))
		if at.Revision == from.Latest() {
			r.notes = append(r.notes, "The archive ends there. Check that time, since nothing shows whether a newer object is missing.")
		}
		return rebuilt.Finish(r.moveOn)
	})
}

// openInput opens a file or standard input. The size of a pipe is zero.
func openInput(cmd *cobra.Command, path string) (_ io.ReadCloser, size int64, _ error) {
	if path == standardStream && onTerminal(cmd.InOrStdin()) {
		return nil, 0, usageError("standard input is a terminal; pipe the data in, or name a file")
	} else if path == standardStream {
		return io.NopCloser(cmd.InOrStdin()), 0, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	file, err := os.Open(path)
	return file, info.Size(), err
}

func inputName(path string) string {
	if path == standardStream {
		return "standard input"
	}
	return path
}

// A progressReader moves a bar as it is read, and fails once its context ends.
type progressReader struct {
	ctx  context.Context
	from io.Reader
	bar  *progressbar.ProgressBar
}

func (r progressReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(p)
	_ = r.bar.Add(n) // A pipe has no size to measure against.
	return n, err
}
