package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

type itemJSON struct {
	dump.KeyJSON
	dump.ValueJSON
	Revision client.Revision `json:"revision"`
	Size     *int            `json:"size,omitempty"`
	TTL      float64         `json:"ttl,omitempty"`
	TTLLeft  float64         `json:"ttl_left,omitempty"`
	Lock     string          `json:"lock,omitempty"`
	Lease    string          `json:"lease,omitempty"`
}

func itemOf(item client.Item) itemJSON {
	return itemJSON{dump.KeyOf(item.Key), dump.ValueOf(item.Value), item.Revision, nil, item.TTL.Seconds(), item.TTLLeft.Seconds(), item.Lock, item.Lease}
}

var consistencies = []string{string(client.Lease), string(client.Quorum), string(client.Stale)}

func addConsistencyFlag(cmd *cobra.Command, to *string) {
	cmd.Flags().StringVar(to, "consistency", string(client.Quorum), "lease, quorum or stale")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("consistency", cobra.FixedCompletions(consistencies, cobra.ShellCompDirectiveNoFileComp)))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(consistencies, *to) {
			return fmt.Errorf("--consistency is %.64q; give lease, quorum or stale", *to)
		}
		return nil
	}
}

func newGetCommand() *cobra.Command {
	var consistency string
	var at kv.Moment
	cmd := newRemote(&cobra.Command{
		Use:               "get KEY",
		Short:             "Print a key's value",
		Long:              "Print a key's value: byte for byte, unless the output is a terminal. Exits 3 if the key is absent.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		options, err := r.atRevision(c, at)
		if err != nil {
			return err
		}
		item, err := c.Get(r.Context(), args[0], append(options, client.WithConsistency(client.Consistency(consistency)))...)
		if errors.Is(err, client.ErrNotFound) {
			return exitError{exitNotFound, fmt.Errorf("there is no key %q", args[0])}
		} else if err != nil {
			return err
		}
		text := string(item.Value)
		if onTerminal(r.OutOrStdout()) {
			text = printableLines(strings.TrimSuffix(text, "\n")) + "\n"
		}
		return r.print(itemOf(item), "%s", text)
	})
	addConsistencyFlag(cmd, &consistency)
	addRevisionFlag(cmd, &at)
	return cmd
}

// conditions are the flags that the writing commands share.
type conditions struct {
	revision client.Revision
	fenced   bool
}

func (c *conditions) addFlags(cmd *cobra.Command) {
	numberVar(cmd, &c.revision, "if-revision", 0, "only if the key is at this revision, where 0 is absent; else exit 4")
	c.addFence(cmd)
}

func (c *conditions) addFence(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.fenced, "fenced", false, "only while the enclosing 'latchkey lock' holds its lock; else exit 4")
}

func (c *conditions) options(cmd *cobra.Command) (options []client.WriteOption, _ error) {
	if cmd.Flags().Changed("if-revision") {
		options = append(options, client.IfRevision(c.revision))
	}
	if c.fenced {
		name := os.Getenv(lockNameVariable)
		token, err := strconv.ParseUint(os.Getenv(lockTokenVariable), 10, 64)
		if name == "" || err != nil || token > maxNumber {
			return nil, usageError("--fenced needs %s and %s; run this under 'latchkey lock NAME --'", lockNameVariable, lockTokenVariable)
		}
		options = append(options, client.Fence(name, client.Revision(token)))
	}
	return options, nil
}

func newPutCommand() *cobra.Command {
	var when conditions
	var ttl string
	cmd := newRemote(&cobra.Command{
		Use:               "put KEY [VALUE]",
		Short:             "Set a key, to VALUE or else to standard input, and print its revision",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		options, err := when.options(r.Command)
		if err != nil {
			return err
		}
		if ttl == "lock" && when.fenced {
			options = append(options, client.UntilUnlocked())
		} else if ttl == "keep" {
			options = append(options, client.KeepTTL())
		} else if r.Flags().Changed("ttl") {
			d, err := duration.Parse(ttl)
			if err != nil {
				return usageError("--ttl is %q; give a duration with its unit, such as 30s or 7d, or 'keep', or 'lock' with --fenced", ttl)
			}
			if err := checkTTL(d); err != nil {
				return err
			}
			options = append(options, client.TTL(d))
		}
		value, err := valueFrom(r.Command, args[1:])
		if err != nil {
			return err
		}
		revision, err := c.Put(r.Context(), args[0], value, options...)
		if err != nil {
			return err
		}
		return r.print(itemJSON{KeyJSON: dump.KeyOf(args[0]), Revision: revision}, "%d\n", revision)
	})
	when.addFlags(cmd)
	cmd.Flags().StringVar(&ttl, "ttl", "", "delete the key after this long; 'keep': when it would have ended anyway; or, with --fenced, 'lock': when the lock ends")
	return cmd
}

func valueFrom(cmd *cobra.Command, args []string) ([]byte, error) {
	if len(args) > 0 {
		return []byte(args[0]), nil
	}
	return readInput(cmd, cmd.InOrStdin(), "value", command.MaxValueBytes)
}

// readInput reads all of standard input, by way of in.
func readInput(cmd *cobra.Command, in io.Reader, what string, maxBytes int64) ([]byte, error) {
	if onTerminal(cmd.InOrStdin()) {
		fmt.Fprintf(cmd.ErrOrStderr(), "Type the %s, and end it with Ctrl-D.\n", what)
	}
	content, err := interruptibly(cmd.Context(), func() ([]byte, error) { return io.ReadAll(io.LimitReader(in, maxBytes+1)) })
	if int64(len(content)) > maxBytes {
		return nil, fmt.Errorf("standard input has more than %v MiB, the limit for a %s; split it up", float64(maxBytes)/(1<<20), what)
	}
	return content, err
}

// interruptibly abandons read when ctx ends. A read of a pipe or a terminal cannot be
// interrupted, and Ctrl-C must work.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, errors.New("interrupted; nothing was written")
	case err := <-done:
		return result, err
	}
}

func newDeleteCommand() *cobra.Command {
	var when conditions
	var prefix bool
	cmd := newRemote(&cobra.Command{
		Use:               "delete KEY",
		Short:             "Delete a key, or all with a prefix, and print how many there were",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		options, err := when.options(r.Command)
		if err != nil {
			return err
		}
		remove := c.Delete
		if prefix {
			if args[0] == "" {
				return errors.New("--prefix with an empty KEY would delete every key; give the text that the keys begin with")
			}
			if r.Flags().Changed("if-revision") {
				return errors.New("--if-revision tests one key, and --prefix deletes many; give one of them")
			}
			remove = c.DeletePrefix
		}
		deletion, err := remove(r.Context(), args[0], options...)
		if err != nil {
			return err
		}
		return r.print(deletion, "%d\n", deletion.Count)
	})
	when.addFlags(cmd)
	cmd.Flags().BoolVar(&prefix, "prefix", false, "delete all keys that begin with KEY, in one update")
	return cmd
}
