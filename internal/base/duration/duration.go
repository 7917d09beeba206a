// Package duration reads the lengths of time that users write: in the config, in
// flags and in requests.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/spf13/pflag"
)

const hoursPerDay = 24

// days splits "-1.5d2h" into its sign, its days and the rest.
var days = regexp.MustCompile(`^([-+]?)([0-9.]+)d([^-+]*)$`)

// Parse reads what time.ParseDuration does, and also days of 24 hours ahead of
// the other units, as in 7d or 1d12h.
func Parse(text string) (time.Duration, error) {
	d, ok := parse(text)
	if !ok {
		return 0, fmt.Errorf("%q is not a duration; write a number and its unit, as in 250ms, 30s, 5m, 2h or 7d", text)
	}
	return d, nil
}

func parse(text string) (time.Duration, bool) {
	parts := days.FindStringSubmatch(text)
	if parts == nil {
		d, err := time.ParseDuration(text)
		return d, err == nil
	}
	sign, count, others := parts[1], parts[2], parts[3]
	asHours, badDays := time.ParseDuration(count + "h")
	rest, badRest := time.ParseDuration("0s" + others)
	if badDays != nil || badRest != nil || asHours > (math.MaxInt64-rest)/hoursPerDay {
		return 0, false
	}
	d := asHours*hoursPerDay + rest
	if sign == "-" {
		return -d, true
	}
	return d, true
}

// Var is flags.DurationVar for a flag that Parse reads.
func Var(flags *pflag.FlagSet, target *time.Duration, name string, value time.Duration, usage string) {
	*target = value
	flags.Var((*flagValue)(target), name, usage)
}

type flagValue time.Duration

func (v *flagValue) Type() string { return "duration" }

// String writes zero as pflag expects of a default that help need not show.
func (v *flagValue) String() string {
	if *v == 0 {
		return "0"
	}
	return time.Duration(*v).String()
}

func (v *flagValue) Set(text string) error {
	d, err := Parse(text)
	if err != nil {
		return err
	}
	*v = flagValue(d)
	return nil
}
