package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/internal/cli/job"
	"github.com/latchkey-kv/latchkey/internal/command"
)

const (
	lockNameVariable  = "LATCHKEY_LOCK_NAME"
	lockTokenVariable = "LATCHKEY_LOCK_TOKEN"
	// maxGrace bounds the time between TERM and KILL.
	maxGrace = 5 * time.Second
)

// The lock command's own exit statuses. The last two are the shell's.
const (
	exitBusy      = 75
	exitLost      = 76
	exitCannotRun = 126
	exitNoCommand = 127
)

// A guard runs one command under one lock.
type guard struct {
	*remote
	name, owner string
	ttl, wait   time.Duration
	shared      bool
	limit       int
	signals     chan os.Signal
	// outcome is how the command ended, or the wait if a signal ended that.
	outcome job.Outcome
}

func newLockCommand() *cobra.Command {
	var g guard
	cmd := newRemote(&cobra.Command{
		Use:   "lock NAME -- COMMAND [ARGUMENT...]",
		Short: "Run a command while holding a lock",
		Long: `Run a command while holding a lock, with LATCHKEY_LOCK_NAME and LATCHKEY_LOCK_TOKEN set.

The exit status is the command's; 75 if the lock is busy; or 76 if it was lost.
If it cannot be renewed, the command's process group gets TERM, and then KILL,
before the lock can pass to anyone else. The lock is kept until the whole group
is gone, background processes included; start a daemon with setsid to leave it.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give the lock's name, then --, then the command: latchkey lock nightly -- ./job.sh")
			}
			return nil
		},
	}, func(r *remote, c *client.Client, args []string) error {
		g.remote, g.name, g.owner = r, args[0], cmp.Or(g.owner, ownLabel())
		if err := g.check(); err != nil {
			return err
		}
		err := g.run(c, args[1:])
		c.Close() // It waits until an abandoned place in the queue is given up.
		g.outcome.PassOnInterrupt()
		return err
	})
	duration.Var(cmd.Flags(), &g.ttl, "ttl", 15*time.Second, "how long the lock outlives this process if it dies")
	duration.Var(cmd.Flags(), &g.wait, "wait", 0, "how long to wait for a busy lock (default: not at all)")
	cmd.Flags().StringVar(&g.owner, "owner", "", "a label that others see (default: HOST:PID)")
	cmd.Flags().BoolVar(&g.shared, "shared", false, "run beside other --shared commands, as a reader")
	cmd.Flags().IntVar(&g.limit, "limit", 1, "let up to so many commands run at once; all must give the same number")
	cobra.CheckErr(cmd.Flags().MarkHidden("json")) // The output is the command's.
	return cmd
}

func (g *guard) check() error {
	switch {
	case g.wait < 0:
		return fmt.Errorf("--wait is %v; give a positive duration, or leave it out not to wait", g.wait)
	case g.limit < 1 || g.limit > command.MaxHolders:
		return fmt.Errorf("--limit is %d; give a number from 1 to %d", g.limit, command.MaxHolders)
	case g.shared && g.Flags().Changed("limit"):
		return errors.New("--shared and --limit do not go together; give --shared for readers, or --limit for a semaphore")
	case len(g.owner) > command.MaxOwnerBytes || !utf8.ValidString(g.owner):
		return fmt.Errorf("--owner is %.64q; give at most %d bytes of UTF-8", g.owner, command.MaxOwnerBytes)
	}
	return checkTTL(g.ttl)
}

func (g *guard) run(c *client.Client, argv []string) error {
	program, err := job.Find(argv)
	if err != nil {
		return cannotRun(err)
	}
	g.signals = catchSignals()
	defer signal.Stop(g.signals)

	lock, err := g.acquire(c)
	if err != nil {
		return err
	}
	program.Env = []string{lockNameVariable + "=" + g.name, fmt.Sprintf("%s=%d", lockTokenVariable, lock.Token())}
	err = g.supervise(program, lock)

	// If the cluster is out of reach, the TTL will do what the release cannot.
	ctx, cancel := context.WithTimeout(context.Background(), min(g.timeout, max(time.Until(lock.Expiry()), time.Second)))
	defer cancel()
	if lost := lock.Unlock(ctx); errors.Is(lost, client.ErrLockLost) {
		return exitError{exitLost, lost}
	} else if lost != nil {
		g.warn(fmt.Sprintf("%s\nThe lock may stay taken for up to %v", strings.TrimPrefix(lost.Error(), "latchkey: "), g.ttl))
	}
	return err
}

func (g *guard) grace() time.Duration { return min(g.ttl/4, maxGrace) }

// acquire waits for the lock. After a signal it fails, even if the lock came too.
func (g *guard) acquire(c *client.Client) (*client.Lock, error) {
	ctx, cancel := context.WithCancel(g.Context())
	defer cancel()
	options := []client.LockOption{client.LockTTL(g.ttl), client.MaxWait(g.wait), client.Owner(g.owner), client.Grace(g.grace())}
	if g.shared {
		options = append(options, client.Shared())
	} else if g.limit > 1 {
		options = append(options, client.Limit(g.limit))
	}
	var lock *client.Lock
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		lock, err = c.Lock(ctx, g.name, options...)
	}()
	var interrupt os.Signal
	select {
	case interrupt = <-g.signals:
		cancel()
		<-done
	case <-done:
		if len(g.signals) > 0 {
			interrupt = <-g.signals
		} else if ctx.Err() != nil {
			interrupt = os.Interrupt
		}
	}
	if interrupt != nil {
		if err == nil {
			_ = lock.Unlock(ctx) // If this fails, the lock expires.
		}
		g.outcome = job.Signalled(interrupt.(syscall.Signal))
		g.warn("interrupted; the command was not started")
		return nil, exitError{status: g.outcome.Status}
	}
	if refusal, refused := errors.AsType[*client.Error](err); refused && errors.Is(refusal, client.ErrLockHeld) {
		return nil, exitError{exitBusy, fmt.Errorf("the lock %q is held by %q; try later, or queue for longer with --wait", g.name, refusal.Holder.Owner)}
	} else if err != nil {
		return nil, exitError{exitFailed, err}
	}
	return lock, nil
}

// supervise runs the command to its end, or to the lock's.
func (g *guard) supervise(program job.Command, lock *client.Lock) (err error) {
	if err := context.Cause(lock.Context()); err != nil {
		return exitError{exitLost, err}
	}
	g.outcome, err = job.Job{
		Command:    program,
		Signals:    g.signals,
		WholeGroup: true,
		Grace:      func() time.Duration { return min(g.grace(), time.Until(lock.Expiry())) },
		Warn:       g.warn,
	}.Run(lock.Context())
	if err != nil {
		return cannotRun(err)
	}
	return exitError{status: g.outcome.Status} // If the lock was lost, Unlock says so.
}

// ownLabel tells others which process holds a lock.
func ownLabel() string {
	host, _ := os.Hostname() // It is only for a label.
	return host + ":" + strconv.Itoa(os.Getpid())
}

// catchSignals takes the signals that a wrapper passes on to its command.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(s) { // Under nohup the command inherits that.
			signal.Notify(signals, s)
		}
	}
	return signals
}

func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{exitNoCommand, err}
	}
	return exitError{exitCannotRun, err}
}
