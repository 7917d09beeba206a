package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/base/duration"
)

// A remote is a command that talks to a cluster, with the flags that all such
// commands share.
type remote struct {
	*cobra.Command
	endpoints, token, caFile string
	certFile, keyFile        string
	timeout                  time.Duration
	json                     bool
}

// newRemote makes cmd connect and then call run.
func newRemote(cmd *cobra.Command, run func(r *remote, c *client.Client, args []string) error) *cobra.Command {
	r := &remote{Command: cmd}
	cmd.Args = withUsage(cmd.Args)
	flags := cmd.Flags()
	// The environment is not given as defaults, or --help would print the token.
	flags.StringVar(&r.endpoints, "endpoints", "", "the nodes, as host:port or URLs with commas between ($LATCHKEY_ENDPOINTS, or 127.0.0.1:7001)")
	flags.StringVar(&r.token, "token", "", "an API token ($LATCHKEY_TOKEN, which other users cannot see in ps)")
	flags.StringVar(&r.caFile, "ca-file", "", "a PEM file of authorities to trust; makes host:port mean https ($LATCHKEY_CA_FILE)")
	flags.StringVar(&r.certFile, "cert-file", "", "a client certificate in PEM form, in place of a token ($LATCHKEY_CERT_FILE)")
	flags.StringVar(&r.keyFile, "key-file", "", "that certificate's key ($LATCHKEY_KEY_FILE)")
	duration.Var(flags, &r.timeout, "timeout", 10*time.Second, "how long to keep trying a call")
	flags.BoolVar(&r.json, "json", false, "print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if r.timeout <= 0 {
			return usageError("--timeout is %v; give a positive duration, such as 10s", r.timeout)
		}
		if flags.Changed("endpoints") && len(splitList(r.endpoints)) == 0 {
			return usageError("--endpoints is empty; name at least one node, as host:port")
		}
		c, err := client.New(r.config())
		if err != nil {
			return exitError{exitUsage, r.blameSetting(err)}
		}
		defer c.Close()
		return r.explain(run(r, c, args))
	}
	return cmd
}

func (r *remote) config() client.Config {
	env := client.FromEnv()
	if r.endpoints != "" {
		env.Endpoints = splitList(r.endpoints)
	}
	return client.Config{
		Endpoints: env.Endpoints,
		Token:     cmp.Or(r.token, env.Token),
		CAFile:    cmp.Or(r.caFile, env.CAFile),
		CertFile:  cmp.Or(r.certFile, env.CertFile),
		KeyFile:   cmp.Or(r.keyFile, env.KeyFile),
		Timeout:   r.timeout,
	}
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// print writes one result: as a line of JSON with --json, and else as text.
func (r *remote) print(asJSON any, format string, args ...any) error {
	if r.json {
		return printJSON(r.OutOrStdout(), asJSON)
	}
	_, err := fmt.Fprintf(r.OutOrStdout(), format, args...)
	return err
}

func (r *remote) warn(text string) { fmt.Fprintln(r.ErrOrStderr(), "latchkey:", printableLines(text)) }

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(terminalSafe{out})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// terminalSafe takes whole JSON values. It escapes the control characters that JSON allows, and terminals obey.
type terminalSafe struct{ io.Writer }

func (w terminalSafe) Write(text []byte) (int, error) {
	safe := text
	if bytes.IndexByte(text, 0x7f) >= 0 || bytes.IndexByte(text, 0xc2) >= 0 { // Each of them begins so.
		safe = nil
		for _, r := range string(text) {
			if r >= 0x7f && unicode.IsControl(r) {
				safe = fmt.Appendf(safe, `\u%04x`, r)
			} else {
				safe = utf8.AppendRune(safe, r)
			}
		}
	}
	_, err := w.Writer.Write(safe)
	return len(text), err
}

// onTerminal reports whether a reader or a writer is a terminal.
func onTerminal[Stream any](stream Stream) bool {
	file, isFile := any(stream).(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// newProgress returns a bar that shows only on a terminal, and is gone once closed.
func newProgress(cmd *cobra.Command, what string, total int64, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(max(total, 1), append(more,
		progressbar.OptionSetDescription(what),
		progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetVisibility(onTerminal(cmd.ErrOrStderr())),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetWidth(30),
		progressbar.OptionClearOnFinish(),
	)...)
}
