// Latchkey is a replicated key-value store and lock service. This one binary is
// its server and its command-line client.
package main

import (
	"context"
	"os"

	"github.com/latchkey-kv/latchkey/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
