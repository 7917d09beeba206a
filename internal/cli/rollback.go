package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/cli/reconcile"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A rollback's own writes may push its revision out of the history. So one that takes
// several transactions keeps its target in a file, from before its first write until after
// its last, and a repeat falls back on that.
type rollback struct {
	change
	client  *client.Client
	key     string
	prefix  bool
	to      client.Revision
	archive archiveSource
	moment  kv.Moment
}

func newRollbackCommand() *cobra.Command {
	var b rollback
	cmd := newRemote(&cobra.Command{
		Use:   "rollback KEY --to REVISION",
		Short: "Make a key, or all with a prefix, as they were at a revision",
		Long: `Make a key, or all with a prefix, as they were at a revision. Keys made since are deleted.
Keys that are or were tied to a lock or a lease are left alone. --dry-run shows each
key's present value after a -, and the one that it would get after a +.

This is a new update, which can be rolled back in turn. Changes that fit one transaction
are atomic. If they do not, it says so, and can be run again on this machine, even once
the revision has left the history.

With --from, the keys come from an archive, which is read into a temporary copy in $TMPDIR.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		b.remote, b.client, b.key = r, c, args[0]
		archived, err := b.archive.given()
		switch {
		case err != nil:
			return err
		case !r.Flags().Changed("to"):
			return usageError("give the revision to go back to with --to; 'latchkey history' shows them")
		case b.key == "":
			return usageError("KEY is empty; name a key or, with --prefix, the text that the keys begin with")
		case archived:
			return b.fromArchive()
		}
		if b.to, err = r.resolve(c, b.moment); err != nil {
			return err
		}
		return b.rollBack()
	})
	cmd.Flags().BoolVar(&b.prefix, "prefix", false, "all keys that begin with KEY")
	cmd.Flags().Var(&b.moment, "to", "how far to go back")
	b.archive.addFlags(cmd)
	b.addFlags(cmd)
	return cmd
}

func (b *rollback) rollBack() error {
	path, err := b.copyPath()
	if err != nil {
		return err
	}
	target, err := b.read(path)
	if err != nil {
		return err
	}
	defer target.Close()
	b.beforeSplit = func() error {
		if err := replaceFile(path, target.Save); err != nil {
			return fmt.Errorf("keeping a copy of revision %d: %w; set TMPDIR to a directory with room for it\nNothing was written", b.to, err)
		}
		b.warn(fmt.Sprintf("revision %d is kept in %s until the rollback is finished", b.to, path))
		return nil
	}
	if err := b.reach(target); err != nil || b.dryRun {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		b.warn(err.Error())
	}
	return nil
}

// fromArchive keeps no copy of its target, since the archive is one.
func (b *rollback) fromArchive() error {
	span := kv.Data.Key(b.key).Only()
	if b.prefix {
		span = span.From.AsPrefix()
	}
	target, err := b.archive.target(span, b.moment)
	if err != nil {
		return err
	}
	defer target.Close()
	return b.reach(target)
}

func (b *rollback) reach(target *reconcile.Target) error {
	values := &preview{remote: b.remote, list: func() iter.Seq2[client.Item, error] { return b.list() }}
	defer values.close()
	b.show = values.show
	err := b.run(b.client, target, func(string) iter.Seq2[client.Item, error] { return b.list() }, &b.key)
	if err == nil && !b.prefix && target.Len()+b.total+b.report.Skipped == 0 {
		b.warn(fmt.Sprintf("there is no key %.64q, now or at that revision; for the keys that begin with it, add --prefix", b.key))
	}
	return err
}

// copyPath is the same for each run of one rollback, by one user.
func (b *rollback) copyPath() (string, error) {
	status, err := b.client.Status(b.Context())
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %t %d", os.Geteuid(), status.ClusterID, b.key, b.prefix, b.to))
	return filepath.Join(os.TempDir(), fmt.Sprintf("latchkey-rollback-%x", sum[:8])), err
}

func (b *rollback) read(copyPath string) (*reconcile.Target, error) {
	target, err := reconcile.ReadTarget(entriesOf(b.list(client.AtRevision(b.to))))
	if !errors.Is(err, client.ErrHistoryGone) {
		return target, err
	}
	// Other users can make files there too.
	saved, missing := os.OpenFile(copyPath, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if missing != nil {
		return nil, err
	}
	defer saved.Close()
	if info, unknown := saved.Stat(); unknown != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return nil, err
	}
	b.warn(fmt.Sprintf("revision %d has left the history, so this goes on from the copy in %s", b.to, copyPath))
	return reconcile.ReadTarget(reconcile.Saved(saved))
}

func (b *rollback) list(options ...client.ReadOption) iter.Seq2[client.Item, error] {
	items := b.client.List(b.Context(), b.key, options...)
	if b.prefix {
		return items
	}
	return reconcile.Only(b.key, items)
}

func entriesOf(items iter.Seq2[client.Item, error]) dump.Entries {
	return func(yield func(dump.Entry, error) bool) {
		for item, err := range items {
			if !yield(dump.Entry{Key: item.Key, Value: item.Value, TTL: item.TTL, Tied: item.Tied()}, err) {
				return
			}
		}
	}
}
