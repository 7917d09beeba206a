package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

func newForgetCommand() *cobra.Command {
	var before kv.Moment
	cmd := newRemote(&cobra.Command{
		Use:   "forget",
		Short: "End the history, and erase what was replaced or deleted from every node's files",
		Long: `End the history, and erase what was replaced or deleted from every node's files.
The present keys stay. Backups and archives are not touched. It needs an unlimited token.

It returns once every node has confirmed. If one has not, it names that node and exits 1.
The node erases when it returns.`,
		Args: cobra.NoArgs,
	}, func(r *remote, c *client.Client, _ []string) error {
		var f client.Forgotten
		end, err := r.resolve(c, before)
		switch {
		case err != nil:
		case r.Flags().Changed("before"):
			f, err = c.ForgetBefore(r.Context(), end)
		default:
			f, err = c.Forget(r.Context())
		}
		if err != nil {
			return err
		}
		if err := r.print(f, "The history before revision %d is erased on %d of %d nodes.\n", f.Oldest, len(f.Confirmed), len(f.Confirmed)+len(f.Unconfirmed)); err != nil {
			return err
		}
		if status, err := c.Status(r.Context()); err == nil && status.Archive != nil {
			r.warn("this erases nothing in the archive, which keeps the old values until backup.keep removes them")
		}
		if len(f.Unconfirmed) == 0 {
			return nil
		}
		var nodes []string
		for _, id := range f.Unconfirmed {
			nodes = append(nodes, fmt.Sprint("node ", id))
		}
		return fmt.Errorf("no confirmation came from %s; a node erases when it returns, and 'latchkey status' shows what keeps a running one from it; "+
			"check again with 'latchkey forget --before %d'", strings.Join(nodes, ", "), f.Oldest)
	})
	cmd.Flags().Var(&before, "before", "keep the history from here on (default: the present)")
	return cmd
}
