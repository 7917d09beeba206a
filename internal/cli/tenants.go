package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/bytesize"
	"github.com/latchkey-kv/latchkey/internal/base/duration"
)

// newGroup returns a command that only has others beneath it.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	var uses []string
	for _, c := range commands {
		uses = append(uses, fmt.Sprintf("'latchkey %s %s'", name, c.Use))
	}
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return usageError("say %s or %s", strings.Join(uses[:len(uses)-1], ", "), uses[len(uses)-1])
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// named returns a command that takes one name.
func named(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions}
}

// printItems prints a list: as JSON, or as a table with a line of tab-separated cells for each item.
func printItems[T any](r *remote, items []T, heading string, line func(T) string) error {
	if r.json {
		return printJSON(r.OutOrStdout(), struct {
			Items []T `json:"items"`
		}{items})
	}
	table := tabwriter.NewWriter(r.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, heading)
	for _, item := range items {
		fmt.Fprintln(table, line(item))
	}
	return table.Flush()
}

func newTokenCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "Show the names, grants and expiries of the tokens, those of the config too", Args: cobra.NoArgs}
	return newGroup("token", "Create, list and revoke the tokens that the cluster holds",
		newTokenCreateCommand(),
		newRemote(list, func(r *remote, c *client.Client, _ []string) error {
			tokens, err := c.Tokens(r.Context())
			if err != nil {
				return err
			}
			return printItems(r, tokens, "NAME\tSOURCE\tEXPIRES\tGRANTS", tokenLine)
		}),
		newRemote(named("revoke NAME", "End a token, and its watches, on every node"), func(r *remote, c *client.Client, args []string) error {
			if err := c.RevokeToken(r.Context(), args[0]); err != nil {
				return err
			}
			return r.print(map[string]string{"revoked": args[0]}, "Revoked %s.\n", printable(args[0]))
		}),
	)
}

func newTokenCreateCommand() *cobra.Command {
	var terms client.TokenTerms
	var prefixes, readPrefixes []string
	cmd := newRemote(named("create NAME", "Make a token, and print its secret this once"), func(r *remote, c *client.Client, args []string) error {
		for i, prefix := range append(prefixes, readPrefixes...) {
			terms.Grants = append(terms.Grants, client.Grant{Prefix: prefix, ReadOnly: i >= len(prefixes)})
		}
		if terms.Unlimited == (terms.Grants != nil) {
			return usageError("say what the token may do: give --prefix or --read-prefix, or else --unlimited")
		}
		if r.Flags().Changed("expires") && terms.Expires < time.Second {
			return usageError("--expires is %v; give 1s or more, such as 90d", terms.Expires)
		}
		secret, err := c.CreateToken(r.Context(), args[0], terms)
		if err != nil {
			return err
		}
		return r.print(map[string]string{"name": args[0], "token": secret}, "%s\n", secret)
	})
	flags := cmd.Flags()
	flags.StringArrayVar(&prefixes, "prefix", nil, "a `prefix` of the keys and locks that it may read and write; may be repeated")
	flags.StringArrayVar(&readPrefixes, "read-prefix", nil, "a `prefix` that it may only read; may be repeated")
	flags.BoolVar(&terms.Unlimited, "unlimited", false, "let it do everything, and manage the cluster")
	duration.Var(flags, &terms.Expires, "expires", 0, "how long it lasts, if not for good")
	return cmd
}

func tokenLine(t client.Token) string {
	source, expires, grants := t.Source, "never", []string{}
	if t.Shadowed {
		source += " (the config wins)"
	}
	if !t.Expires.IsZero() {
		if expires = t.Expires.Format(time.RFC3339); t.Expires.Before(time.Now()) {
			expires += " (expired)"
		}
	}
	for _, g := range t.Grants {
		switch {
		case t.Unlimited:
			grants = []string{"unlimited"}
		case g.ReadOnly:
			grants = append(grants, "read "+strconv.Quote(g.Prefix))
		default:
			grants = append(grants, "write "+strconv.Quote(g.Prefix))
		}
	}
	for _, role := range t.Roles {
		grants = append(grants, "role "+printable(role))
	}
	return strings.Join([]string{printable(cmp.Or(t.Name, "-")), source, expires, cmp.Or(strings.Join(grants, ", "), "none")}, "\t")
}

func newQuotaCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "Show the quotas, and how much of each is used", Args: cobra.NoArgs}
	return newGroup("quota", "Bound the bytes and the keys under a prefix",
		newQuotaSetCommand(),
		newRemote(list, func(r *remote, c *client.Client, _ []string) error {
			quotas, err := c.Quotas(r.Context())
			if err != nil {
				return err
			}
			return printItems(r, quotas, "PREFIX\tBYTES\tKEYS", func(q client.Quota) string {
				return printable(q.Prefix) + "\t" + useText(q.Bytes, q.MaxBytes) + "\t" + useText(q.Keys, q.MaxKeys)
			})
		}),
		newRemote(named("delete PREFIX", "Lift the quota of a prefix, and keep its keys"), func(r *remote, c *client.Client, args []string) error {
			if err := c.DeleteQuota(r.Context(), args[0]); err != nil {
				return err
			}
			return r.print(map[string]string{"deleted": args[0]}, "Lifted the quota of %s.\n", printable(args[0]))
		}),
	)
}

func newQuotaSetCommand() *cobra.Command {
	var size string
	var keys int64
	cmd := newRemote(named("set PREFIX", "Set or replace the quota of a prefix"), func(r *remote, c *client.Client, args []string) error {
		bytes, err := bytesize.Parse(size)
		switch {
		case r.Flags().Changed("bytes") && (err != nil || bytes < 1):
			return usageError("--bytes is %q; give a size above zero, such as 1GiB", size)
		case r.Flags().Changed("keys") && keys < 1:
			return usageError("--keys is %d; give 1 or more", keys)
		case bytes == 0 && keys == 0:
			return usageError("a quota needs a limit; give --bytes, --keys or both")
		}
		q, err := c.SetQuota(r.Context(), args[0], int64(bytes), keys)
		if err != nil {
			return err
		}
		return r.print(q, "%s holds %s bytes, in %s keys.\n", printable(q.Prefix), useText(q.Bytes, q.MaxBytes), useText(q.Keys, q.MaxKeys))
	})
	cmd.Flags().StringVar(&size, "bytes", "", "the `size` that its keys and values may have, such as 1GiB")
	cmd.Flags().Int64Var(&keys, "keys", 0, "how many keys it may have")
	return cmd
}

func useText(used, most int64) string {
	if most == 0 {
		return strconv.FormatInt(used, 10)
	}
	return fmt.Sprintf("%d of %d", used, most)
}
