package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/internal/cli/demo"
	"github.com/latchkey-kv/latchkey/server"
)

func newDemoCommand() *cobra.Command {
	options := demo.Options{Strategy: server.DefaultConfig().Lock.Strategy}
	var diagram string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a cluster lose its coordinator, and no write",
		Long: `Start a cluster of real processes on free ports, and increment one counter through
all of them. Meanwhile freeze the coordinator, resume it, kill it and restart it,
and tell what the nodes report of each election.

The exit status is 0 only if every node's counter equals the number of acknowledged
increments, and the replicas are identical.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Nodes < demo.MinNodes || options.Nodes > demo.MaxNodes {
				return usageError("--nodes is %d; give from %d to %d, so that a majority is left when one fails",
					options.Nodes, demo.MinNodes, demo.MaxNodes)
			}
			options.Binary, err = os.Executable()
			if err != nil {
				return err
			}
			options.Draw = diagram != ""
			if options.Draw {
				if folder, err := os.Stat(filepath.Dir(diagram)); err != nil || !folder.IsDir() {
					return usageError("--diagram is %q; name a file in a directory that exists", diagram)
				}
			}
			story, err := demo.Run(cmd.Context(), options, cmd.OutOrStdout())
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("the demo was interrupted")
			}
			if story.Diagram == nil {
				return err
			}
			if failure := os.WriteFile(diagram, story.Diagram, 0o666); failure != nil {
				return errors.Join(err, failure)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The first failover is drawn in %s.\n", diagram)
			return err
		},
	}
	numberVar(cmd, &options.Nodes, "nodes", demo.MinNodes, fmt.Sprintf("the `number` of nodes, from %d to %d", demo.MinNodes, demo.MaxNodes))
	cmd.Flags().StringVar(&diagram, "diagram", "", "draw the first failover as a space-time diagram in this SVG `file`")
	addStrategyFlag(cmd, &options.Strategy)
	return cmd
}
