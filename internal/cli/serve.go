package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/internal/base/logqueue"
	"github.com/latchkey-kv/latchkey/internal/base/timerslack"
	"github.com/latchkey-kv/latchkey/internal/config"
	"github.com/latchkey-kv/latchkey/server"
)

const (
	// cgroupShare of a cgroup's memory stands in for GOMEMLIMIT, which is a soft limit.
	cgroupShare = 0.75
	// ballastBytes are never touched, but Go lets as much more garbage gather. The data is mapped
	// and not on the heap, so a node would otherwise collect after every few large requests.
	ballastBytes = 24 << 20
)

func newServeCommand() *cobra.Command {
	var path string
	var check bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node until SIGTERM or Ctrl-C makes it leave the cluster.

With no settings it is a cluster of one, on loopback. A flag such as
--lock.strategy beats the variable LATCHKEY_LOCK_STRATEGY, which beats the file.
Save other tokens or another lock.strategy, and the running node takes them up.
SIGHUP makes it read the file at once.`,
		Example: "  latchkey serve --config configs/node1.yaml",
		Args:    onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer survive(syscall.SIGPIPE)()
			return reportBriefly(cmd.ErrOrStderr(), serve(cmd, configPath(path), check))
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "read settings from this YAML, TOML or JSON `file` (default $"+configVariable+")")
	cmd.Flags().BoolVar(&check, "check", false, "start nothing, and exit 0 if the node would accept its config and the files that it names")
	config.AddFlags(cmd.Flags())
	return cmd
}

// onlyFlags is cobra.NoArgs without the argument in its error: that may be a second
// secret, behind a space where a comma belongs.
func onlyFlags(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("serve takes only flags; name a file with --config, put commas and no spaces between a list's entries, " +
			"and write --insecure=false with its =")
	}
	return nil
}

func serve(cmd *cobra.Command, path string, onlyCheck bool) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	// A misspelt variable may be why the config is refused, so the warning comes
	// first. A refused config is empty, and gives the default log.
	config, err := server.LoadConfig(path, cmd.Flags())
	queue := logqueue.New(newLogger(cmd.ErrOrStderr(), config).Handler())
	defer queue.Flush()
	log := slog.New(queue)
	warnOfUnknownVariables(log)
	if err != nil {
		return err
	}
	if file, err := os.Stat(path); err == nil && file.Mode().IsRegular() && file.Size() == 0 {
		log.Warn("the config file is empty, so only flags, variables and defaults apply", "file", path)
	}
	if onlyCheck {
		return server.CheckConfig(config, log)
	}
	if err := timerslack.Widen(); err != nil {
		log.Debug("writes cost more processor time than in a Linux build with CGO_ENABLED=0", "cause", err)
	}
	if _, err := memlimit.Set(memlimit.WithRatio(cgroupShare)); err != nil {
		log.Debug("no memory limit is taken from a cgroup", "cause", err)
	}
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	node, err := server.Start(config, log)
	if err != nil {
		return err
	}
	node.WatchConfig(path, cmd.Flags())
	for {
		select {
		case <-hangups:
			if path == "" {
				log.Info("SIGHUP changes nothing, since this node has no config file")
				continue
			}
			log.Info("rereading the config after SIGHUP", "file", path)
			node.ReloadFile(path, cmd.Flags())
		case <-cmd.Context().Done():
			log.Info("leaving the cluster", "cause", context.Cause(cmd.Context()))
			return node.Close()
		case <-node.Done():
			return node.Close()
		}
	}
}

// survive keeps a signal from ending the process until the result is called. Unlike
// signal.Ignore, it is not passed on to children.
func survive(s os.Signal) (undo func()) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, s)
	return func() { signal.Stop(caught) }
}

// reportBriefly prints why a node has stopped, but gives up on a reader that
// does not take it. Until the process exits, nothing starts the node again.
func reportBriefly(stderr io.Writer, err error) error {
	if err == nil {
		return nil
	}
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		printError(stderr, err)
	}()
	select {
	case <-printed:
	case <-time.After(logqueue.FlushTimeout):
	}
	return exitError{status: exitFailed}
}

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

func newLogger(w io.Writer, config server.Config) *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[config.Log.Level]}
	if config.Log.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
