package cli

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/cli/reconcile"
)

func newHistoryCommand() *cobra.Command {
	var prefix bool
	var before client.Revision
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
		var options []client.ReadOption
		if r.Flags().Changed("before") {
			options = append(options, client.Before(before))
		}
		return printEach(r, history(r.Context(), args[0], options...), limit, func(u client.Update) error { return printUpdate(r, u) })
	})
	cmd.Flags().BoolVar(&prefix, "prefix", false, "all keys that begin with KEY")
	numberVar(cmd, &before, "before", 0, "begin with the last update before this revision")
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

func newRollbackCommand() *cobra.Command {
	var g change
	var prefix bool
	var to client.Revision
	cmd := newRemote(&cobra.Command{
		Use:   "rollback KEY --to REVISION",
		Short: "Make a key, or all with a prefix, as they were at a revision",
		Long: `Make a key, or all with a prefix, as they were at a revision. Keys made since are deleted.

This is a new update, which can be rolled back in turn. Changes that fit one transaction
are atomic. If they do not, it says so, and can be run again.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		key := args[0]
		switch {
		case !r.Flags().Changed("to"):
			return usageError("give the revision to go back to with --to; 'latchkey history' shows them")
		case key == "":
			return usageError("KEY is empty; name a key or, with --prefix, the text that the keys begin with")
		}
		list := func(options ...client.ReadOption) iter.Seq2[client.Item, error] {
			if prefix {
				return c.List(r.Context(), key, options...)
			}
			return only(key, c.List(r.Context(), key, options...))
		}
		target, err := reconcile.ReadTarget(entriesOf(list(client.AtRevision(to))))
		if err != nil {
			return err
		}
		defer target.Close()
		g.remote = r
		err = g.run(c, target, func(string) iter.Seq2[client.Item, error] { return list() }, &key)
		if err == nil && !prefix && target.Len()+g.total+g.report.Skipped == 0 {
			r.warn(fmt.Sprintf("there is no key %.64q, now or at that revision; for the keys that begin with it, add --prefix", key))
		}
		return err
	})
	cmd.Flags().BoolVar(&prefix, "prefix", false, "all keys that begin with KEY")
	numberVar(cmd, &to, "to", 0, "the revision to go back to")
	g.addFlags(cmd)
	return cmd
}

// only narrows the list of a prefix to the key of that very name, which comes first.
// A Get would not show its TTL or its lock.
func only(key string, items iter.Seq2[client.Item, error]) iter.Seq2[client.Item, error] {
	return func(yield func(client.Item, error) bool) {
		for item, err := range items {
			if err != nil || item.Key == key {
				yield(item, err)
			}
			return
		}
	}
}

func entriesOf(items iter.Seq2[client.Item, error]) dump.Entries {
	return func(yield func(dump.Entry, error) bool) {
		for item, err := range items {
			if !yield(dump.Entry{Key: item.Key, Value: item.Value, TTL: item.TTL, Tied: item.Lock != ""}, err) {
				return
			}
		}
	}
}
