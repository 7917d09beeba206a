package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
)

func newMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "member",
		Short: "Change which nodes vote",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageError("say 'latchkey member add ID' or 'latchkey member remove ID'; 'latchkey status' lists the nodes")
		},
	}
	cmd.AddCommand(
		newRosterCommand("add ID", "Put a running node that has joined and caught up on the roster", (*client.Client).AddMember),
		newRosterCommand("remove ID", "Take a node off the roster for good", (*client.Client).RemoveMember),
	)
	return cmd
}

func newRosterCommand(use, short string, change func(*client.Client, context.Context, client.NodeID) ([]client.NodeID, error)) *cobra.Command {
	return newRemote(&cobra.Command{
		Use:               use,
		Short:             short,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		id, err := strconv.ParseUint(args[0], 10, 16)
		if err != nil || id == 0 {
			return usageError("%q is not a node's id; give its node.id, from 1 to 65535", args[0])
		}
		roster, err := change(c, r.Context(), client.NodeID(id))
		if err != nil {
			return err
		}
		return r.print(struct {
			Roster []client.NodeID `json:"roster"`
		}{roster}, "The roster is now %v.\n", roster)
	})
}
