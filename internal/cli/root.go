// Package cli is the latchkey command: one file for each subcommand or group.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/latchkey-kv/latchkey/internal/base/version"
)

// Exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
	// exitNotFound is for an absent key, exitRefused for a condition or a fence that
	// did not hold, and exitUnknown for a write that may have been applied.
	exitNotFound = 3
	exitRefused  = 4
	exitUnknown  = 5
)

// An exitError ends the program with a status of its own, and with a message
// if it has a cause.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.cause) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "latchkey",
		Short:         "A replicated key-value store and lock service",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(hideFlagValue)
	root.AddCommand(
		newInitCommand(),
		newServeCommand(),
		newDevCommand(),
		newDemoCommand(),
		newGetCommand(),
		newPutCommand(),
		newDeleteCommand(),
		newAddCommand(),
		newTxnCommand(),
		newListCommand(),
		newWatchCommand(),
		newHistoryCommand(),
		newRollbackCommand(),
		newForgetCommand(),
		newExportCommand(),
		newImportCommand(),
		newLockCommand(),
		newLocksCommand(),
		newUnlockCommand(),
		newRegisterCommand(),
		newStatusCommand(),
		newVerifyCommand(),
		newBackupCommand(),
		newBackupsCommand(),
		newRestoreCommand(),
		newMemberCommand(),
		newTokenCommand(),
		newQuotaCommand(),
		newBenchCommand(),
		newVersionCommand(),
	)
	return root
}

// Run runs the command that args name, and returns its exit status. SIGINT or
// SIGTERM cancels the command's context, and a second one ends the process.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root := newRoot()
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// Whatever fails before a command begins is a mistake in its arguments.
	begun := false
	root.PersistentPreRun = func(*cobra.Command, []string) { begun = true }

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit := exitError{exitFailed, err}
	if own, ok := errors.AsType[exitError](err); ok {
		exit = own
	} else if !begun {
		exit = exitError{exitUsage, fmt.Errorf("%w\nSee '%s --help'", err, command.CommandPath())}
	}
	if exit.cause != nil {
		printError(stderr, exit.cause)
	}
	return exit.status
}

func printError(stderr io.Writer, err error) {
	fmt.Fprintln(stderr, "latchkey:", printableLines(strings.TrimPrefix(err.Error(), "latchkey: ")))
}

// hideFlagValue rewords the error for -name=value, in which pflag repeats the
// value. That may be a secret.
func hideFlagValue(_ *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if _, notANumber := strconv.ParseFloat(unknown.GetSpecifiedShortnames(), 64); notANumber == nil {
		return errors.New("a negative number is taken for a flag; put -- before the arguments, as in: latchkey add -- stock -5")
	}
	name, _, hasValue := strings.Cut(unknown.GetSpecifiedShortnames(), "=")
	if !hasValue {
		return err
	}
	return fmt.Errorf("unknown flag: -%s; a flag's full name takes two dashes", name)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this build's version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "latchkey", version.String())
		},
	}
}
