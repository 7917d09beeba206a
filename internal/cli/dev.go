package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/config"
	"github.com/latchkey-kv/latchkey/lockmgr"
	"github.com/latchkey-kv/latchkey/server"
)

const (
	devNodes        = 3
	devStartTimeout = time.Minute
	// devRestartAfter leaves time to try the cluster with a node down.
	devRestartAfter = 10 * time.Second
)

type devOptions struct {
	dir, configFile, strategy string
	port                      int
}

func newDevCommand() *cobra.Command {
	var o devOptions
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a three-node cluster on this machine",
		Long: `Run three nodes, each in a process of its own, until Ctrl-C. Their data is kept
for the next run. A node that you kill is started again.

All three read one config file, but dev sets their ids, directories and addresses.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer survive(syscall.SIGPIPE)()
			ctx, stop := untilHangup(cmd.Context())
			defer stop()
			o.configFile = configPath(o.configFile)
			warnOfUnknownVariables(newLogger(cmd.ErrOrStderr(), server.DefaultConfig()))
			return o.run(ctx, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.dir, "dir", filepath.Join("data", "dev"), "keep data and logs in this `directory`")
	flags.StringVar(&o.configFile, "config", "", "one config `file` for all nodes (default $"+configVariable+", or latchkey.yaml in --dir)")
	flags.IntVar(&o.port, "port", 7001, "HTTP `port` of node 1; the others follow, and links, gossip and etcd's API are 100, 200 and 300 higher")
	addStrategyFlag(cmd, &o.strategy)
	return cmd
}

// untilHangup makes SIGHUP stop the cluster in good order, unless nohup has turned
// it off. To dev it means that its terminal is gone, and with it the way to stop the
// nodes. They reread their config unasked.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// A strategyName is a flag that takes only the name of a lock strategy.
type strategyName string

func (s *strategyName) String() string { return string(*s) }
func (s *strategyName) Type() string   { return "name" }

func (s *strategyName) Set(name string) error {
	name = strings.ToLower(name)
	if !slices.Contains(lockmgr.Names(), name) {
		return fmt.Errorf("choose one of %s", strings.Join(lockmgr.Names(), ", "))
	}
	*s = strategyName(name)
	return nil
}

func addStrategyFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().Var((*strategyName)(name), "strategy", "lock strategy: "+strings.Join(lockmgr.Names(), ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("strategy", cobra.FixedCompletions(lockmgr.Names(), cobra.ShellCompDirectiveNoFileComp)))
}

func (o devOptions) run(ctx context.Context, out io.Writer) error {
	layout, err := o.layOut()
	if err != nil {
		return err
	}
	cluster, err := localcluster.New(layout)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w; stop the program that has that port, or choose another --port (and for a second cluster, another --dir)", err)
	} else if err != nil {
		return err
	}
	defer cluster.Close()
	config, err := configOf(cluster.Node(1))
	if err != nil {
		return err
	}
	cluster.Config.TLS = config.HTTP.TLS.CertFile != ""

	starting, cancel := context.WithTimeoutCause(ctx, devStartTimeout, fmt.Errorf("no cluster after %v", devStartTimeout))
	defer cancel()
	err = cluster.Start(starting)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	o.greet(out, cluster, config)
	if err := keepRunning(ctx, out, cluster); err != nil {
		return err
	}
	if err := cluster.Stop(); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nStopped. The data stays in %s.\n", o.dir)
	return nil
}

func (o devOptions) layOut() (layout localcluster.Config, err error) {
	if highest := math.MaxUint16 - localcluster.PortSpan - devNodes + 1; o.port < 1 || o.port > highest {
		return layout, fmt.Errorf("--port is %d; choose one from 1 to %d", o.port, highest)
	}
	layout = localcluster.Config{Dir: o.dir, Size: devNodes, FirstPort: o.port, ConfigFile: o.configFile, Etcd: true}
	layout.Binary, err = os.Executable()
	if err != nil {
		return layout, err
	}
	if layout.ConfigFile == "" {
		layout.ConfigFile = filepath.Join(o.dir, "latchkey.yaml")
		if err := createDevConfig(layout.ConfigFile); err != nil {
			return layout, fmt.Errorf("%w; choose a writable directory with --dir", err)
		}
	}
	if o.strategy != "" {
		layout.Flags = []string{"--lock.strategy", o.strategy}
	}
	return layout, nil
}

// configOf reads the settings as the node will, so that a mistake in them is
// told once, and before anything starts.
func configOf(n *localcluster.Node) (server.Config, error) {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config.AddFlags(flags)
	if err := flags.Parse(n.Flags()); err != nil {
		return server.Config{}, err
	}
	return server.LoadConfig(n.ConfigFile, flags)
}

// createDevConfig leaves the file alone if an earlier run made it.
func createDevConfig(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendf(nil, "lock:\n  # One of %s.\n  strategy: %s\n",
		strings.Join(lockmgr.Names(), ", "), server.DefaultConfig().Lock.Strategy), 0o600)
}

func (o devOptions) greet(out io.Writer, cluster *localcluster.Cluster, config server.Config) {
	first, last := cluster.Node(1), cluster.Node(devNodes)
	fmt.Fprintf(out, "A cluster of %d nodes is ready, with the %s lock strategy.\n\n", devNodes, config.Lock.Strategy)
	for _, n := range cluster.Nodes {
		fmt.Fprintf(out, "  node %d  %s  pid %d  log %s  etcd's API %s\n", n.ID, n.URL(), n.PID(), n.LogFile, n.Etcd)
	}
	curl := "curl"
	if len(config.Auth.Credentials) > 0 {
		curl += ` -H "Authorization: Bearer $LATCHKEY_TOKEN"`
	}
	fmt.Fprintf(out, `
Write to one node and read from another:

  %[1]s -X PUT -d hello %[2]s/v1/kv/greeting
  %[1]s %[3]s/v1/kv/greeting

Kill the coordinator, and see the others elect a new one and carry on:

  kill -9 %[4]d
  %[1]s %[2]s/v1/status

`, curl, first.URL(), last.URL(), last.PID())
	if o.strategy == "" {
		fmt.Fprintf(out, "To switch strategy while it runs, edit lock.strategy in %s.\n", first.ConfigFile)
	}
	fmt.Fprintln(out, "Ctrl-C stops the cluster and keeps its data.")
}

// keepRunning restarts the nodes that the user ends, until ctx ends. A node that
// fails by itself would fail again, so that is an error.
func keepRunning(ctx context.Context, out io.Writer, cluster *localcluster.Cluster) error {
	var printing sync.Mutex
	say := func(format string, args ...any) {
		printing.Lock()
		defer printing.Unlock()
		fmt.Fprintf(out, format, args...)
	}
	keepers, ctx := errgroup.WithContext(ctx)
	for _, n := range cluster.Nodes {
		keepers.Go(func() error {
			for await(ctx, n.Exited()) {
				if err := n.Wait(); err != nil && !n.Killed() {
					return fmt.Errorf("%w; see %s", err, n.LogFile)
				}
				say("Node %d is down. It starts again in %v.\n", n.ID, devRestartAfter)
				if !await(ctx, time.After(devRestartAfter)) {
					break
				}
				if err := n.Start(); err != nil {
					return err
				}
				say("Node %d is running again, as pid %d.\n", n.ID, n.PID())
			}
			return nil
		})
	}
	return keepers.Wait()
}

// await reports whether the event came before ctx ended.
func await[T any](ctx context.Context, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}
