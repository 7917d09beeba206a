package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/server"
	"github.com/latchkey-kv/latchkey/store"
)

func newRestoreCommand() *cobra.Command {
	var configFile, dataDir string
	var ticks uint64
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data directory from a backup, to found a new cluster",
		Long: `Fill an empty data directory from a backup, to found a new cluster. No node need run.
A FILE of - is standard input.

Revisions move far ahead, so that no fencing token is issued twice, and watchers of
the old cluster are told to start again. How far is taken from this machine's clock,
which must be right. Stop the old cluster first.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("skip-ticks") && (ticks < minSkipTicks || ticks > maxRestoredTime) {
				return usageError("--skip-ticks is %d; give from %d (2^40) to %d", ticks, uint64(minSkipTicks), maxRestoredTime)
			}
			config, err := restoreConfig(cmd, configPath(configFile), dataDir)
			if err != nil {
				return err
			}
			dir := config.Node.DataDir
			revision, err := restore(cmd, args[0], config, clock.Time(ticks))
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), struct {
					DataDir  string      `json:"data_dir"`
					Revision kv.Revision `json:"revision"`
				}{dir, revision})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), `Restored %s into %s, at revision %d. Next:
  1. Make sure that no node of the old cluster runs.
  2. On the other founding nodes, restore the same file or leave the data directory empty.
  3. Start all cluster.size nodes as you usually do. They found a new cluster.
`, printable(inputName(args[0])), printable(dir), revision)
			return err
		},
	}
	cmd.Flags().StringVar(&configFile, "config", "", "the node's config file, which names its data directory (default $"+configVariable+")")
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "the data directory, in place of the config's")
	cmd.Flags().Uint64Var(&ticks, "skip-ticks", 0, "move on by at least this many Lamport ticks, even if the clock gives fewer")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cobra.CheckErr(cmd.MarkFlagDirname("data-dir"))
	return cmd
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

func restore(cmd *cobra.Command, path string, config server.Config, skip clock.Time) (kv.Revision, error) {
	in, size, err := openInput(cmd, path)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	bar := newProgress(cmd, "restoring", size, progressbar.OptionShowBytes(true))
	defer bar.Close()
	source := store.Source{Name: inputName(path), Reader: progressReader{cmd.Context(), in, bar}}
	moveOn := func(backup kv.Revision, rules kv.Rules) (kv.Revision, error) {
		return restoredRevision(backup, rules, time.Now(), skip)
	}
	revision, err := node.Restore(config.Node.DataDir, source, moveOn, config.Storage.Quota)
	if err != nil && cmd.Context().Err() != nil {
		return 0, errors.New("interrupted; nothing was restored, and no node starts on the directory until a restore finishes")
	}
	return revision, err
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
