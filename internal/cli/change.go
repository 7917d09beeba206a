package cli

import (
	"bufio"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/cli/reconcile"
)

// maxDiffs is how often a change is worked out while other clients overtake it.
const maxDiffs = 5

// A change is what import and rollback share: it brings keys to a target, and reports.
type change struct {
	*remote
	dryRun bool
	when   conditions

	// show prints one change of a dry run.
	show func(reconcile.Change) error
	// beforeSplit, if set, is called before a change that takes several transactions.
	beforeSplit func() error
	// afterwards, if set, is called once all changes are made.
	afterwards func() error

	report changeReport
	// total and written count the keys of the diff that is being carried out.
	total, written int
	// shown is when progress was last printed. It is zero unless the diff is split.
	shown time.Time
}

type changeReport struct {
	Created   int             `json:"created"`
	Updated   int             `json:"updated"`
	Deleted   int             `json:"deleted"`
	Unchanged int             `json:"unchanged"`
	Skipped   int             `json:"skipped"`
	Revision  client.Revision `json:"revision,omitempty"`
	DryRun    bool            `json:"dry_run,omitempty"`
}

func (g *change) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&g.dryRun, "dry-run", false, "print each key that would change, and write nothing")
	g.when.addFence(cmd)
	g.show = g.showKey
}

// run takes the arguments of Target.Compare.
func (g *change) run(c *client.Client, target *reconcile.Target, list reconcile.Lister, prune *string) error {
	err := g.attempt(c, target, list, prune)
	for diffs := 1; errors.Is(err, reconcile.ErrOvertaken) && g.written == 0 && diffs < maxDiffs; diffs++ {
		err = g.attempt(c, target, list, prune)
	}
	switch {
	case errors.Is(err, reconcile.ErrOvertaken) && g.written == 0:
		return exitError{exitRefused, fmt.Errorf("%w, %d times over; nothing was written", err, maxDiffs)}
	case err != nil && g.written > 0:
		return fmt.Errorf("%w\nAt least %d of %d changes were made. Run the command again to make the rest", err, g.written, g.total)
	case err != nil:
		return err
	}
	if g.afterwards != nil && !g.dryRun {
		if err := g.afterwards(); err != nil {
			return err
		}
	}
	done := g.report
	if done.Skipped > 0 {
		g.warn(fmt.Sprintf("keys that are or were tied to a lock or a lease are left alone: %d", done.Skipped))
	}
	ending := ""
	if g.dryRun {
		ending = " This was a dry run, and nothing was written."
	} else if done.Revision != 0 {
		ending = fmt.Sprintf(" The revision is %d.", done.Revision)
	}
	return g.print(done, "%d created, %d updated, %d deleted, %d unchanged.%s\n", done.Created, done.Updated, done.Deleted, done.Unchanged, ending)
}

func (g *change) attempt(c *client.Client, target *reconcile.Target, list reconcile.Lister, prune *string) error {
	options, err := g.when.options(g.Command)
	if err != nil {
		return err
	}
	diff, err := target.Compare(list, prune)
	if err != nil {
		return err
	}
	defer diff.Close()
	g.total = diff.Changes()
	if g.dryRun {
		err = g.buffered(func() error { return diff.Each(g.show) })
	} else {
		err = diff.Apply(g.Context(), c, g, options...)
	}
	n := diff.Counts
	g.report = changeReport{n[reconcile.Create], n[reconcile.Update], n[reconcile.Delete], n[reconcile.Keep], n[reconcile.Skip], g.report.Revision, g.dryRun}
	return err
}

type actionJSON struct {
	Action string `json:"action"`
	dump.KeyJSON
}

func actionOf(c reconcile.Change) actionJSON { return actionJSON{c.Action.String(), dump.KeyOf(c.Key)} }

func (g *change) showKey(c reconcile.Change) error {
	return g.print(actionOf(c), "%v\t%s\n", c.Action, printable(c.Key))
}

func (g *change) Split() error {
	if g.beforeSplit != nil {
		if err := g.beforeSplit(); err != nil {
			return err
		}
	}
	g.warn(fmt.Sprintf("%d changes do not fit one transaction, so this is not atomic: readers will see a part of them. If it stops, run it again.", g.total))
	g.shown = time.Now()
	return nil
}

// Wrote shows progress in lines, which also suit the log of a job.
func (g *change) Wrote(keys int, at client.Revision) {
	g.written, g.report.Revision = g.written+keys, max(at, g.report.Revision)
	if !g.shown.IsZero() && (time.Since(g.shown) > 2*time.Second || g.written == g.total) {
		g.warn(fmt.Sprintf("%d of %d changes made (%d%%)", g.written, g.total, 100*g.written/g.total))
		g.shown = time.Now()
	}
}

// buffered gathers what write prints into large pieces.
func (r *remote) buffered(write func() error) error {
	direct := r.OutOrStdout()
	out := bufio.NewWriterSize(direct, 64<<10)
	r.SetOut(out)
	defer r.SetOut(direct)
	return errors.Join(write(), out.Flush())
}
