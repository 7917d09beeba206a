package cli

import (
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
)

func newListCommand() *cobra.Command {
	var consistency, separator string
	var keysOnly bool
	var at client.Revision
	var limit int
	cmd := newRemote(&cobra.Command{
		Use:               "list [PREFIX]",
		Short:             "Print keys and their values, one a line, with a tab between",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		options := append(r.atRevision(at), client.WithConsistency(client.Consistency(consistency)))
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

func addRevisionFlag(cmd *cobra.Command, at *client.Revision) {
	numberVar(cmd, at, "revision", 0, "read the data as it was at this revision")
}

// atRevision returns the option that --revision stands for, if that is given.
func (r *remote) atRevision(at client.Revision) []client.ReadOption {
	if !r.Flags().Changed("revision") {
		return nil
	}
	return []client.ReadOption{client.AtRevision(at)}
}
