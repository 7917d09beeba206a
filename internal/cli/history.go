package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func newHistoryCommand() *cobra.Command {
	var prefix bool
	var before kv.Moment
	var limit int
	cmd := newRemote(&cobra.Command{
		Use:               "history KEY",
		Short:             "Print when a key changed, who changed it and to what, newest first",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		history := c.History
		if prefix {
			history = c.HistoryPrefix
		} else if args[0] == "" {
			return errors.New("the key is empty; name one, or add --prefix for every key")
		}
		var cut client.Cut
		options := []client.ReadOption{client.NoteCut(&cut)}
		if r.Flags().Changed("before") {
			revision, err := r.resolve(c, before)
			if err != nil {
				return err
			}
			if before.Timed() {
				revision++ // The last update made by then came before it.
			}
			options = append(options, client.Before(revision))
		}
		err := printEach(r, history(r.Context(), args[0], options...), limit, func(u client.Update) error { return printUpdate(r, u) })
		if cut.Oldest != 0 {
			r.warn(fmt.Sprintf("the history has been cut: any changes up to revision %d are gone; storage.history and storage.history_age set how much is kept", cut.Oldest))
		}
		return err
	})
	cmd.Flags().BoolVar(&prefix, "prefix", false, "all keys that begin with KEY")
	cmd.Flags().Var(&before, "before", "begin with the last update before then")
	numberVar(cmd, &limit, "limit", 0, "stop after this many updates (default: as far as the history goes)")
	return cmd
}

func printUpdate(r *remote, u client.Update) error {
	when, who := "-", cmp.Or(printable(u.By), "-")
	if !u.Time.IsZero() {
		when = u.Time.UTC().Format(time.RFC3339)
	}
	if u.Expired {
		who = "(expired)"
	}
	var lines strings.Builder
	for _, c := range u.Changes {
		fmt.Fprintf(&lines, "%d\t%s\t%s\t%s\n", u.Revision, when, who, changeText(c))
	}
	if u.Truncated {
		r.warn(fmt.Sprintf("revision %d changed more keys than are shown; 'latchkey list --revision %d' has them as they were", u.Revision, u.Revision-1))
	}
	return r.print(struct {
		eventJSON
		Time      time.Time `json:"time,omitzero"`
		By        string    `json:"by,omitempty"`
		Expired   bool      `json:"expired,omitempty"`
		Truncated bool      `json:"truncated,omitempty"`
	}{eventOf(client.Event{Revision: u.Revision, Changes: u.Changes}), u.Time, u.By, u.Expired, u.Truncated}, "%s", lines.String())
}
