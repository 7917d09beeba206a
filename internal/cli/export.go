package cli

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func newExportCommand() *cobra.Command {
	var dir string
	var at kv.Moment
	cmd := newRemote(&cobra.Command{
		Use:   "export [PREFIX]",
		Short: "Print all keys with a prefix as JSON lines, or write them as files",
		Long: `Print all keys with a prefix as JSON lines, which import reads. All are of one revision.
Each line but the last has "more":true, so an export that broke off does not look whole.

With --dir, write a file for each key instead, named by what follows PREFIX. A key that
cannot be a file is named, and makes the exit status 1. Keys that are tied to a lock or
a lease are left out.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		prefix := strings.Join(args, "")
		options, err := r.atRevision(c, at)
		if err != nil {
			return err
		}
		items := c.List(r.Context(), prefix, options...)
		if r.Flags().Changed("dir") {
			return exportTree(r, items, dir, prefix)
		}
		return r.buffered(func() error { return exportLines(r, items) })
	})
	cmd.Flags().StringVar(&dir, "dir", "", "write a tree of files in this directory, which is made if need be")
	addRevisionFlag(cmd, &at)
	cobra.CheckErr(cmd.MarkFlagDirname("dir"))
	return cmd
}

func incomplete(err error) error { return fmt.Errorf("%w\nThe export is incomplete", err) }

// exportLines holds each line back until it is known whether more follow.
func exportLines(r *remote, items iter.Seq2[client.Item, error]) error {
	var held *itemJSON
	release := func(more bool) error {
		if held == nil {
			return nil
		}
		return printJSON(r.OutOrStdout(), struct {
			*itemJSON
			More bool `json:"more,omitempty"`
		}{held, more})
	}
	for item, err := range items {
		if err := cmp.Or(release(true), err); err != nil {
			return incomplete(err)
		}
		item.TTLLeft = 0 // So that two exports of one revision are equal.
		held = new(itemOf(item))
	}
	return release(false)
}

func exportTree(r *remote, items iter.Seq2[client.Item, error], dir, prefix string) error {
	if err := checkTree(dir, prefix); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	tree, err := dump.OpenTree(dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	var report struct {
		Files    int             `json:"files"`
		Skipped  int             `json:"skipped"`
		Revision client.Revision `json:"revision,omitempty"`
	}
	omitted, passing := 0, 0
	for item, err := range items {
		if err != nil {
			return incomplete(err)
		}
		if item.Tied() {
			report.Skipped++
			continue
		}
		err = tree.Write(strings.TrimPrefix(item.Key, prefix), item.Value)
		if errors.Is(err, dump.ErrNoFile) {
			omitted++
			r.warn(fmt.Sprintf("the key %q %v", item.Key, err))
			continue
		} else if err != nil {
			return err
		}
		if item.TTL > 0 {
			passing++
		}
		report.Files, report.Revision = report.Files+1, item.AsOf
	}
	if report.Skipped > 0 {
		r.warn(fmt.Sprintf("keys that are tied to a lock or a lease are left alone, since a file would outlive that: %d", report.Skipped))
	}
	if passing > 0 {
		r.warn(fmt.Sprintf("some keys lose their TTL, which a file cannot hold: %d", passing))
	}
	if err := r.print(report, "Files written to %s: %d.\n", printable(dir), report.Files); err != nil || omitted == 0 {
		return err
	}
	return fmt.Errorf("keys left out: %d; without --dir, export holds every key", omitted)
}
