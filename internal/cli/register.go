package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/internal/cli/job"
)

// A registrar keeps keys while one command runs.
type registrar struct {
	*remote
	ttl     time.Duration
	outcome job.Outcome
}

func newRegisterCommand() *cobra.Command {
	var g registrar
	cmd := newRemote(&cobra.Command{
		Use:   "register KEY VALUE [KEY VALUE...] -- COMMAND [ARGUMENT...]",
		Short: "Keep keys present while a command runs",
		Long: `Keep keys present while a command runs. They appear together, and go when it exits.

The command runs on through an outage, after which the keys are there again. The exit
status is the command's, or 75 if another live process has registered the lowest key.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash < 2 || dash%2 != 0 || dash == len(args) {
				return errors.New("give each key with its value, then --, then the command: latchkey register web/1 10.0.0.1:80 -- ./server")
			}
			return nil
		},
	}, func(r *remote, c *client.Client, args []string) error {
		keys := make(map[string][]byte)
		for i := 0; i < r.ArgsLenAtDash(); i += 2 {
			if _, repeated := keys[args[i]]; repeated {
				return usageError("the key %.64q is given twice; keep one", args[i])
			}
			keys[args[i]] = []byte(args[i+1])
		}
		if err := checkTTL(g.ttl); err != nil {
			return err
		}
		g.remote = r
		err := g.run(c, keys, args[r.ArgsLenAtDash():])
		c.Close() // It waits until an abandoned place in the queue is given up.
		g.outcome.PassOnInterrupt()
		return err
	})
	duration.Var(cmd.Flags(), &g.ttl, "ttl", 5*time.Second, "how long the keys outlive this process if it dies or is cut off")
	cobra.CheckErr(cmd.Flags().MarkHidden("json")) // The output is the command's.
	return cmd
}

func (g *registrar) run(c *client.Client, keys map[string][]byte, argv []string) error {
	program, err := job.Find(argv)
	if err != nil {
		return cannotRun(err)
	}
	// The wait outlasts the keys of an earlier run that was killed.
	kept, err := c.Register(g.Context(), keys, client.LockTTL(g.ttl), client.MaxWait(g.ttl+g.timeout), client.Owner(ownLabel()))
	if refusal, refused := errors.AsType[*client.Error](err); refused && errors.Is(refusal, client.ErrLockHeld) {
		return exitError{exitBusy, fmt.Errorf("the key is registered by %q; give each instance a key of its own", refusal.Holder.Owner)}
	} else if err != nil {
		return exitError{exitFailed, err}
	}
	defer g.deregister(kept)
	signals := catchSignals()
	defer signal.Stop(signals)
	if g.Context().Err() != nil {
		g.outcome = job.Signalled(syscall.SIGINT)
		return exitError{g.outcome.Status, errors.New("interrupted; the command was not started")}
	}

	// Nothing but a signal stops the command, so this context ends only after it.
	running, stop := context.WithCancel(context.Background())
	defer stop()
	go g.reportOutages(running, kept)
	g.outcome, err = job.Job{Command: program, Signals: signals, Warn: g.warn}.Run(running)
	if err != nil {
		return cannotRun(err)
	}
	return exitError{status: g.outcome.Status}
}

func (g *registrar) reportOutages(ctx context.Context, kept *client.Registration) {
	for failing, tick := false, time.Tick(g.ttl/3); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		err := kept.Err()
		if err != nil && !failing {
			g.warn("the keys may be gone; the command runs on, and they will be put back: " + reasonOf(err))
		} else if err == nil && failing {
			g.warn("the keys are in place again")
		}
		failing = err != nil
	}
}

func (g *registrar) deregister(kept *client.Registration) {
	ctx, cancel := context.WithTimeout(context.Background(), min(g.timeout, g.ttl))
	defer cancel()
	if err := kept.Deregister(ctx); err != nil {
		g.warn(fmt.Sprintf("%s\nThe keys may stay for up to %v", reasonOf(err), g.ttl))
	}
}
