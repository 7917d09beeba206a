package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/command"
)

// asUTF8 reads text as an editor or PowerShell may have saved it.
func asUTF8(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

func newTxnCommand() *cobra.Command {
	var when conditions
	cmd := newRemote(&cobra.Command{
		Use:     "txn",
		Short:   "Run the transaction on standard input, and print the answer",
		Long:    "Run the transaction on standard input, and print the answer. Both are the API's JSON. Exits 4 if the conditions did not hold, so that else ran.",
		Example: `  echo '{"if":[{"key":"a","revision":0}],"then":[{"op":"put","key":"a","value":"1"}]}' | latchkey txn`,
		Args:    cobra.NoArgs,
	}, func(r *remote, c *client.Client, _ []string) error {
		options, err := when.options(r.Command)
		if err != nil {
			return err
		}
		body, err := readInput(r.Command, asUTF8(r.InOrStdin()), "transaction", command.MaxTxnBytes)
		if err != nil {
			return err
		}
		if len(bytes.TrimSpace(body)) == 0 {
			return usageError("standard input is empty; give a transaction's JSON there")
		}
		answer, err := c.TxnJSON(r.Context(), body, options...)
		if err != nil {
			return err
		}
		var outcome struct{ Succeeded bool }
		if err := json.Unmarshal(answer, &outcome); err != nil {
			return err
		}
		if err := printJSON(r.OutOrStdout(), answer); err != nil || outcome.Succeeded {
			return err
		}
		return exitError{status: exitRefused}
	})
	when.addFence(cmd)
	return cmd
}

func newAddCommand() *cobra.Command {
	var when conditions
	cmd := newRemote(&cobra.Command{
		Use:               "add KEY N",
		Short:             "Add a whole number to a counter, which starts at 0, and print the sum",
		Example:           "  latchkey add visits 1\n  latchkey add -- stock -5",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(r *remote, c *client.Client, args []string) error {
		n, err := strconv.ParseInt(args[1], 10, 64)
		if err != nil {
			return usageError("N is %.64q; give a whole number that fits 64 bits", args[1])
		}
		options, err := when.options(r.Command)
		if err != nil {
			return err
		}
		sum, err := c.Add(r.Context(), args[0], n, options...)
		if err != nil {
			return err
		}
		return r.print(struct {
			dump.KeyJSON
			Value int64 `json:"value,string"`
		}{dump.KeyOf(args[0]), sum}, "%d\n", sum)
	})
	when.addFlags(cmd)
	return cmd
}
