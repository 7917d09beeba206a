package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
)

type lockJSON struct {
	Name    string          `json:"name"`
	Holder  holderJSON      `json:"holder"`
	Waiters []client.Waiter `json:"waiters"`
}

type holderJSON struct {
	Owner   string          `json:"owner"`
	Token   client.Revision `json:"token"`
	TTL     float64         `json:"ttl"`
	TTLLeft float64         `json:"ttl_left"`
}

func lockOf(lock client.LockInfo) lockJSON {
	h := lock.Holder
	return lockJSON{lock.Name, holderJSON{h.Owner, h.Token, h.TTL.Seconds(), h.TTLLeft.Seconds()}, lock.Waiters}
}

func newLocksCommand() *cobra.Command {
	return newRemote(&cobra.Command{
		Use:               "locks [PREFIX]",
		Short:             "Print each held lock's name, owner, token, time left and number of waiters",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		for lock, err := range c.ListLocks(r.Context(), strings.Join(args, "")) {
			if h := lock.Holder; err == nil {
				err = r.print(lockOf(lock), "%s\t%s\t%d\t%v\t%d waiting\n", printable(lock.Name), printable(h.Owner), h.Token, h.TTLLeft, len(lock.Waiters))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func newUnlockCommand() *cobra.Command {
	return newRemote(&cobra.Command{
		Use:   "unlock NAME",
		Short: "Take a lock from its holder",
		Long: `Take a lock from its holder, and pass it to the next in line. Exits 3 if it is free.

The holder finds out at its next renewal, and may work on until then. Only its fenced
writes are refused at once.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		lock, err := c.InspectLock(r.Context(), args[0])
		if errors.Is(err, client.ErrNotFound) {
			return exitError{exitNotFound, fmt.Errorf("nobody holds the lock %q", args[0])}
		} else if err != nil {
			return err
		}
		err = c.Release(r.Context(), lock.Name, lock.Holder.Token)
		if errors.Is(err, client.ErrLockLost) {
			return exitError{exitRefused, fmt.Errorf("%q let go of the lock meanwhile, and nothing was changed; see who has it now with 'latchkey locks'", lock.Holder.Owner)}
		} else if err != nil {
			return err
		}
		return r.print(lockOf(lock), "Took %s from %q, whose token was %d.\n", printable(lock.Name), lock.Holder.Owner, lock.Holder.Token)
	})
}
