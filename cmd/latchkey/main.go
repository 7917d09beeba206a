// Latchkey is a replicated key-value store and lock service. This one binary is
// its server and its command-line client.
package main

import (
	"context"
	"io"
	"os"

	"google.golang.org/grpc/grpclog"

	"github.com/latchkey-kv/latchkey/internal/cli"
)

func main() {
	// The gateway of etcd's API would write to standard error, past the log, whenever a client hung up.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
