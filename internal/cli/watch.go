package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
)

func newWatchCommand() *cobra.Command {
	var prefix, initial bool
	var after client.Revision
	cmd := newRemote(&cobra.Command{
		Use:               "watch KEY",
		Short:             "Print the changes to a key, or to all with a prefix, until interrupted",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		if args[0] == "" && !prefix {
			return errors.New("the key is empty; name one, or add --prefix to watch every key")
		}
		var options []client.WatchOption
		if r.Flags().Changed("after") {
			if initial {
				return usageError("--initial and --after both say where to begin; give one of them")
			}
			options = append(options, client.After(after))
		}
		if initial {
			options = append(options, client.Initial())
		}
		watch := c.Watch
		if prefix {
			watch = c.WatchPrefix
		}
		for event, err := range watch(r.Context(), args[0], options...) {
			if err == nil {
				err = printEvent(r, event)
			}
			if errors.Is(err, client.ErrHistoryGone) {
				return errors.New("the cluster's history does not hold the revision that this watch has to follow; start again with --initial, and without --after")
			}
			if err != nil && r.Context().Err() == nil {
				return err
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&prefix, "prefix", false, "watch all keys that begin with KEY")
	cmd.Flags().BoolVar(&initial, "initial", false, "begin with the present keys, as puts")
	numberVar(cmd, &after, "after", 0, "begin after this revision, and not now")
	return cmd
}

func printEvent(r *remote, event client.Event) error {
	type changeJSON struct {
		Type string `json:"type"`
		Key  string `json:"key"`
		valueJSON
	}
	changes := []changeJSON{}
	var lines strings.Builder
	for _, c := range event.Changes {
		if c.Deleted {
			changes = append(changes, changeJSON{Type: "delete", Key: c.Key})
			fmt.Fprintf(&lines, "%d\tdelete\t%s\n", event.Revision, printable(c.Key))
		} else {
			changes = append(changes, changeJSON{"put", c.Key, valueOf(c.Value)})
			fmt.Fprintf(&lines, "%d\tput\t%s\t%s\n", event.Revision, printable(c.Key), printable(string(c.Value)))
		}
	}
	return r.print(struct {
		Revision client.Revision `json:"revision"`
		Changes  []changeJSON    `json:"changes"`
	}{event.Revision, changes}, "%s", lines.String())
}
