package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/internal/cli/setup"
)

const namesUsage = "further `names` for each certificate, such as a load balancer's"

// initFlags are those that init shares with its subcommands.
type initFlags struct {
	dir   setup.Dir
	json  bool
	names []string
}

func newInitCommand() *cobra.Command {
	var f initFlags
	var list []string
	var etcd bool
	cmd := &cobra.Command{
		Use:   "init --hosts A,B,C --dir DIR",
		Short: "Write the certificates, secrets and configs of a new cluster",
		Long: `Write an authority, a secret and an admin token into a directory, and for each host a
folder with its config and all that this names. It overwrites nothing.

Keep the directory safe. The subcommands need the authority's key, which is in no host's folder.`,
		Example: "  latchkey init --hosts kv1.example.com,kv2.example.com,kv3.example.com --dir cluster",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var hosts []setup.Host
			var endpoints []string
			for _, text := range splitList(strings.Join(list, ",")) {
				host, err := setup.ParseHost(text)
				if err != nil {
					return usageError("--hosts: %w", err)
				}
				hosts, endpoints = append(hosts, host), append(endpoints, host.At(7001))
			}
			return f.write(cmd, func(names setup.Names) ([]string, error) { return f.dir.Found(hosts, names, etcd) }, fmt.Sprintf(
				"Copy each host's folder to /etc/latchkey on its machine, and start the node. Clients need:\n"+
					"  LATCHKEY_ENDPOINTS=%s\n  LATCHKEY_CA_FILE=%s\n  LATCHKEY_TOKEN, which is in %s",
				strings.Join(endpoints, ","), f.dir.Path(setup.AuthorityFile), f.dir.Path(setup.TokenFile)))
		},
	}
	cmd.Flags().StringArrayVar(&list, "hosts", nil, "the voters' DNS `names` or IP addresses, with commas between")
	cmd.Flags().StringArrayVar(&f.names, "names", nil, namesUsage)
	cmd.Flags().BoolVar(&etcd, "etcd", false, "serve etcd's API too, on port 2379")
	cmd.PersistentFlags().StringVar((*string)(&f.dir), "dir", "", "the `directory` for the cluster's files")
	cmd.PersistentFlags().BoolVar(&f.json, "json", false, "print JSON")
	cmd.AddCommand(f.newAddCommand(), &cobra.Command{
		Use:   "client NAME",
		Short: "Issue a client certificate, which stands for the token of that name",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.write(cmd, func(setup.Names) ([]string, error) { return f.dir.Client(args[0]) }, "Give every node an entry of auth.tokens with that name.")
		},
	}, &cobra.Command{
		Use:   "renew",
		Short: "Renew the certificates of all hosts and clients, for the same keys",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.write(cmd, func(setup.Names) ([]string, error) { return f.dir.Renew() }, "Copy each file over the one in use. No node needs a restart.")
		},
	})
	return cmd
}

func (f *initFlags) newAddCommand() *cobra.Command {
	var id uint16
	var follower bool
	cmd := &cobra.Command{
		Use:   "add HOST",
		Short: "Write the folder of a machine that joins a running cluster",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := setup.ParseHost(args[0])
			if err != nil {
				return exitError{exitUsage, err}
			}
			return f.write(cmd, func(names setup.Names) ([]string, error) { return f.dir.Add(host, names, int(id), follower) },
				"If you have changed auth.tokens or the secret on the other machines, change this folder alike.\n"+
					"Then copy it to /etc/latchkey on its machine, and start the node.")
		},
	}
	cmd.Flags().Uint16Var(&id, "id", 0, "the `id` of the node that it replaces (default a new one)")
	cmd.Flags().StringArrayVar(&f.names, "names", nil, namesUsage)
	cmd.Flags().BoolVar(&follower, "follower", false, "it serves clients and never votes")
	return cmd
}

// write runs a step, and prints the files that it has written and what to do next.
func (f *initFlags) write(cmd *cobra.Command, step func(setup.Names) ([]string, error), next string) error {
	if f.dir == "" {
		return usageError("name the directory for the cluster's files with --dir")
	}
	names, err := setup.ParseNames(splitList(strings.Join(f.names, ",")))
	if err != nil {
		return usageError("--names: %w", err)
	}
	files, err := step(names)
	if err != nil {
		return err
	}
	if f.json {
		return printJSON(cmd.OutOrStdout(), struct {
			Files []string `json:"files"`
		}{append([]string{}, files...)})
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), printableLines("Wrote:\n  "+strings.Join(files, "\n  ")+"\n"+next))
	return err
}
