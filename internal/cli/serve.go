package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/server"
)

func newServeCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node until SIGTERM or Ctrl-C makes it leave the cluster.

With no settings it is a cluster of one, on loopback. A flag such as
--lock.strategy beats the variable LATCHKEY_LOCK_STRATEGY, which beats the file.
Save another lock.strategy in the file, and the running node takes it up.`,
		Example: "  latchkey serve --config configs/node1.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return serve(cmd, path) },
	}
	cmd.Flags().StringVar(&path, "config", "", "read settings from this YAML, TOML or JSON `file`")
	server.AddFlags(cmd.Flags())
	return cmd
}

func serve(cmd *cobra.Command, path string) error {
	config, err := server.LoadConfig(path, cmd.Flags())
	if err != nil {
		return err
	}
	log, err := newLogger(cmd.ErrOrStderr(), config)
	if err != nil {
		return err
	}
	node, err := server.Start(config, log)
	if err != nil {
		return err
	}
	if path != "" {
		node.WatchConfig(path, cmd.Flags())
	}
	select {
	case <-cmd.Context().Done():
		log.Info("leaving the cluster", "cause", context.Cause(cmd.Context()))
	case <-node.Done():
	}
	return node.Close()
}

func newLogger(w io.Writer, config server.Config) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(config.Log.Level)); err != nil {
		return nil, fmt.Errorf("log.level: %w", err)
	}
	options := &slog.HandlerOptions{Level: level}
	if config.Log.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return slog.New(slog.NewTextHandler(w, options)), nil
}
