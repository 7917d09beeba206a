package cli

import (
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func newListCommand() *cobra.Command {
	var consistency, separator string
	var keysOnly bool
	var at kv.Moment
	var limit int
	cmd := newRemote(&cobra.Command{
		Use:               "list [PREFIX]",
		Short:             "Print keys and their values, one a line, with a tab between",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		options, err := r.atRevision(c, at)
		if err != nil {
			return err
		}
		options = append(options, client.WithConsistency(client.Consistency(consistency)))
		if keysOnly {
			options = append(options, client.KeysOnly())
		}
		if separator != "" {
			options = append(options, client.Separator(separator))
		}
		return printEach(r, c.List(r.Context(), strings.Join(args, ""), options...), limit, func(item client.Item) error {
			entry := itemOf(item)
			switch {
			case item.Folder:
				return r.print(struct {
					dump.KeyJSON
					Folder bool `json:"folder"`
				}{entry.KeyJSON, true}, "%s\n", printable(item.Key))
			case keysOnly:
				entry.ValueJSON, entry.Size = dump.ValueJSON{}, &item.Size
				return r.print(entry, "%s\n", printable(item.Key))
			}
			return r.print(entry, "%s\t%s\n", printable(item.Key), printable(string(item.Value)))
		})
	})
	addConsistencyFlag(cmd, &consistency)
	addRevisionFlag(cmd, &at)
	cmd.Flags().BoolVar(&keysOnly, "keys-only", false, "leave the values out")
	cmd.Flags().StringVar(&separator, "separator", "", "fold the keys that have this after PREFIX into folders")
	numberVar(cmd, &limit, "limit", 0, "stop after this many lines (default: all)")
	return cmd
}

// printEach prints the items up to a limit, or all if that is zero.
func printEach[T any](r *remote, items iter.Seq2[T, error], limit int, printOne func(T) error) error {
	return r.buffered(func() error {
		printed := 0
		for item, err := range items {
			if err == nil {
				err = printOne(item)
			}
			printed++
			if err != nil || printed == limit {
				return err
			}
		}
		return nil
	})
}

func addRevisionFlag(cmd *cobra.Command, at *kv.Moment) {
	cmd.Flags().Var(at, "revision", "read the data as it was then")
}

// atRevision returns the option that --revision stands for, if that is given.
func (r *remote) atRevision(c *client.Client, at kv.Moment) ([]client.ReadOption, error) {
	if !r.Flags().Changed("revision") {
		return nil, nil
	}
	revision, err := r.resolve(c, at)
	return []client.ReadOption{client.AtRevision(revision)}, err
}

// resolve returns the revision that a moment names, and says which if that is a time.
func (r *remote) resolve(c *client.Client, m kv.Moment) (client.Revision, error) {
	if !m.Timed() {
		return client.Revision(m.Revision), nil
	}
	revision, err := c.RevisionAt(r.Context(), m.Time)
	if err == nil {
		r.warn(fmt.Sprintf("%s is revision %d", m.Time.UTC().Format(time.RFC3339), revision))
	}
	return revision, err
}
