package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/cli/job"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

const revisionVariable = "LATCHKEY_REVISION"

func newWatchCommand() *cobra.Command {
	var prefix, initial bool
	var settle time.Duration
	var after kv.Moment
	cmd := newRemote(&cobra.Command{
		Use:   "watch KEY [-- COMMAND [ARGUMENT...]]",
		Short: "Print the changes to a key, or to all with a prefix, until interrupted",
		Long: `Print the changes to a key, or to all with a prefix, until interrupted.

With a COMMAND, run that after each update instead, one run at a time. It gets the
update as JSON on standard input, and its revision in LATCHKEY_REVISION.

With --settle, a burst of updates counts as one, which has the last change to each key.
A burst ends when no update has come for that time, or after ten times as long.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); len(args) == 1 && dash != 1 || len(args) > 1 && dash == 1 {
				return nil
			}
			return errors.New("give one key and, to run a command, -- and then the command")
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		if args[0] == "" && !prefix {
			return errors.New("the key is empty; name one, or add --prefix to watch every key")
		}
		if settle < 0 || settle > time.Hour {
			return usageError("--settle takes a time of up to an hour, such as 1s")
		}
		handle := func(event client.Event) error { return printEvent(r, event) }
		if argv := args[1:]; len(argv) > 0 {
			if _, err := job.Find(argv); err != nil {
				return cannotRun(err)
			}
			handle = func(event client.Event) error { return runAfter(r, event, argv) }
		}
		var options []client.WatchOption
		if r.Flags().Changed("after") {
			if initial {
				return usageError("--initial and --after both say where to begin; give one of them")
			}
			revision, err := r.resolve(c, after)
			if err != nil {
				return err
			}
			options = append(options, client.After(revision))
		}
		if initial {
			options = append(options, client.Initial())
		}
		watch := c.Watch
		if prefix {
			watch = c.WatchPrefix
		}
		follow := func(ctx context.Context) events { return watch(ctx, args[0], options...) }
		updates := follow(r.Context())
		if settle > 0 {
			updates = settled(r.Context(), settle, follow)
		}
		for event, err := range updates {
			if err == nil {
				err = handle(event)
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
	cmd.Flags().Var(&after, "after", "begin after this point in the history, and not now")
	cmd.Flags().DurationVar(&settle, "settle", 0, "take updates that come within this time of each other as one")
	return cmd
}

type eventJSON struct {
	Revision client.Revision `json:"revision"`
	Changes  []changeJSON    `json:"changes"`
}

type changeJSON struct {
	Type string `json:"type"`
	dump.KeyJSON
	dump.ValueJSON
	Previous *itemJSON `json:"previous,omitempty"`
}

func eventOf(event client.Event) eventJSON {
	changes := []changeJSON{}
	for _, c := range event.Changes {
		changes = append(changes, changeOf(c))
	}
	return eventJSON{event.Revision, changes}
}

func changeOf(c client.Change) changeJSON {
	change := changeJSON{Type: "delete", KeyJSON: dump.KeyOf(c.Key)}
	if !c.Deleted {
		change.Type, change.ValueJSON = "put", dump.ValueOf(c.Value)
	}
	if c.Previous != nil {
		change.Previous = new(itemOf(*c.Previous))
	}
	return change
}

// changeText is a change as the fields of a line.
func changeText(c client.Change) string {
	if c.Deleted {
		return "delete\t" + printable(c.Key)
	}
	return "put\t" + printable(c.Key) + "\t" + printable(string(c.Value))
}

func printEvent(r *remote, event client.Event) error {
	var lines strings.Builder
	for _, c := range event.Changes {
		fmt.Fprintf(&lines, "%d\t%s\n", event.Revision, changeText(c))
	}
	return r.print(eventOf(event), "%s", lines.String())
}

// runAfter runs a command for one event. If that fails the watch goes on, since the
// next update may well mend what it failed on.
func runAfter(r *remote, event client.Event, argv []string) error {
	var input bytes.Buffer
	if err := printJSON(&input, eventOf(event)); err != nil {
		return err
	}
	run := exec.CommandContext(r.Context(), argv[0], argv[1:]...)
	run.Stdin, run.Stdout, run.Stderr = &input, r.OutOrStdout(), r.ErrOrStderr()
	run.Env = append(os.Environ(), fmt.Sprintf("%s=%d", revisionVariable, event.Revision))
	run.Cancel, run.WaitDelay = func() error { return run.Process.Signal(syscall.SIGTERM) }, maxGrace
	if err := run.Start(); err != nil {
		return cannotRun(err)
	}
	if err := run.Wait(); err != nil && r.Context().Err() == nil {
		r.warn(fmt.Sprintf("after revision %d the command failed: %v", event.Revision, err))
	}
	return nil
}
