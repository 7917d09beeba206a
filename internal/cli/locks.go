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
	Holders []holderJSON    `json:"holders"`
	Mode    string          `json:"mode,omitempty"`
	Limit   int             `json:"limit,omitempty"`
	Waiters []client.Waiter `json:"waiters"`
}

type holderJSON struct {
	Owner   string          `json:"owner"`
	Token   client.Revision `json:"token"`
	TTL     float64         `json:"ttl"`
	TTLLeft float64         `json:"ttl_left"`
}

func lockOf(lock client.LockInfo) lockJSON {
	j := lockJSON{Name: lock.Name, Limit: lock.Limit, Waiters: lock.Waiters}
	for _, h := range lock.Holders {
		j.Holders = append(j.Holders, holderJSON{h.Owner, h.Token, h.TTL.Seconds(), h.TTLLeft.Seconds()})
	}
	if len(j.Holders) > 0 {
		j.Holder = j.Holders[0]
	}
	if lock.Shared {
		j.Mode = "shared"
	}
	return j
}

// printHolders prints a lock as one JSON object, or as a line for each holder.
func (r *remote) printHolders(lock client.LockInfo, line func(client.Holder) string) error {
	var text strings.Builder
	for _, h := range lock.Holders {
		fmt.Fprintln(&text, line(h))
	}
	return r.print(lockOf(lock), "%s", &text)
}

func newLocksCommand() *cobra.Command {
	return newRemote(&cobra.Command{
		Use:               "locks [PREFIX]",
		Short:             "Print each holder's lock, owner, token and time left, and the number of waiters",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		for lock, err := range c.ListLocks(r.Context(), strings.Join(args, "")) {
			if err == nil {
				err = r.printHolders(lock, func(h client.Holder) string {
					return fmt.Sprintf("%s\t%s\t%d\t%v\t%d waiting", printable(lock.Name), printable(h.Owner), h.Token, h.TTLLeft, len(lock.Waiters))
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func newUnlockCommand() *cobra.Command {
	var only uint64
	cmd := newRemote(&cobra.Command{
		Use:   "unlock NAME",
		Short: "Take a lock from its holders",
		Long: `Take a lock from its holders, and pass it to the next in line. Exits 3 if it is free.

A holder finds out at its next renewal, and may work on until then. Only its fenced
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
		var taken []client.Holder
		for _, h := range lock.Holders {
			if r.Flags().Changed("holder") && h.Token != client.Revision(only) {
				continue
			}
			err := c.Release(r.Context(), lock.Name, h.Token)
			if err == nil {
				taken = append(taken, h)
			} else if !errors.Is(err, client.ErrLockLost) {
				return err
			}
		}
		if taken == nil {
			return exitError{exitRefused, errors.New("that holder has let go of the lock, and nothing was changed; see who has it now with 'latchkey locks'")}
		}
		lock.Holders = taken
		return r.printHolders(lock, func(h client.Holder) string {
			return fmt.Sprintf("Took %s from %q, whose token was %d.", printable(lock.Name), h.Owner, h.Token)
		})
	})
	cmd.Flags().Uint64Var(&only, "holder", 0, "take it only from the holder with this fencing `token`")
	return cmd
}
