package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
)

func newMemberCommand() *cobra.Command {
	return newGroup("member", "List the nodes, or change which of them vote",
		newMemberListCommand(),
		newRosterCommand("add ID", "Put a running node that has joined and caught up on the roster", (*client.Client).AddMember),
		newRosterCommand("remove ID", "Take a node off the roster for good", (*client.Client).RemoveMember),
	)
}

type memberLine struct {
	Node     client.NodeID `json:"node"`
	Endpoint string        `json:"endpoint"`
	// Role is voter or follower, or none for a node that is off the roster.
	Role    string `json:"role"`
	State   string `json:"state"`
	Laggard string `json:"laggard,omitempty"`
}

func newMemberListCommand() *cobra.Command {
	return newRemote(&cobra.Command{
		Use:   "list",
		Short: "Show the roster and the followers",
		Args:  cobra.NoArgs,
	}, func(r *remote, _ *client.Client, _ []string) error {
		nodes, err := r.survey()
		if err != nil {
			return err
		}
		d, lines := diagnose(nodes), []memberLine{}
		for i, n := range nodes {
			line := memberLine{Node: n.id, Endpoint: n.host(), Role: "none", State: d.Answers[i].State, Laggard: d.Answers[i].Laggard}
			if slices.Contains(d.Roster, n.id) {
				line.Role = "voter"
			} else if d.neverVotes(n.id) {
				line.Role = "follower"
			}
			if n.id != 0 && !n.foreign {
				lines = append(lines, line)
			}
		}
		if r.json {
			return printJSON(r.OutOrStdout(), struct {
				Members []memberLine `json:"members"`
			}{lines})
		}
		table := tabwriter.NewWriter(r.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "NODE\tENDPOINT\tROLE\tSTATE")
		for _, line := range lines {
			fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", line.Node, printable(cmp.Or(line.Endpoint, "-")), line.Role, stateText(line.State, line.Laggard))
		}
		return table.Flush()
	})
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
