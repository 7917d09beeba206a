package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// maxNumber is the most that a flag may be: the highest revision.
const maxNumber = uint64(kv.MaxRevision)

// numberVar adds a flag for a whole number in decimal. The flag package's own would
// read 010 as 8.
func numberVar[N ~int | ~uint64](cmd *cobra.Command, target *N, name string, value N, usage string) {
	*target = value
	cmd.Flags().Var(number[N]{target}, name, usage)
}

type number[N ~int | ~uint64] struct{ target *N }

func (number[N]) Type() string { return "number" }

func (n number[N]) String() string { return strconv.FormatUint(uint64(*n.target), 10) }

func (n number[N]) Set(text string) error {
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil || value > maxNumber {
		return fmt.Errorf("give a whole number from 0 to %d", maxNumber)
	}
	*n.target = N(value)
	return nil
}

// checkTTL refuses a --ttl that a node would refuse, in the flag's words.
func checkTTL(ttl time.Duration) error {
	if ttl < command.MinTTL || ttl > command.MaxTTL {
		return fmt.Errorf("--ttl is %v; give from %v to %dd", ttl, command.MinTTL, command.MaxTTL/(24*time.Hour))
	}
	return nil
}

// withUsage adds what the arguments are to a complaint about their number.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w\nUsage: %s", err, strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		}
		return nil
	}
}
