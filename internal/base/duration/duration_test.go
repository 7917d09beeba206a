package duration

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestParse(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute,
		"7d": 7 * day, "0d": 0, "+1d": day, "1.5d": 36 * time.Hour, "1d12h30s": 36*time.Hour + 30*time.Second,
		"-1d12h": -36 * time.Hour, "106751d": 106751 * day,
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "7", "d", ".d", "1.2.3d", "7days", "7ds", "1d2", "1d-2h", "1d1d", "1w", "106752d", "106751d24h"} {
		if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), "7d") {
			t.Errorf("Parse(%q) = %v, %v; want an error that shows the units", text, got, err)
		}
	}
}

func TestFlag(t *testing.T) {
	var ttl, wait time.Duration
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	Var(flags, &ttl, "ttl", 15*time.Second, "")
	Var(flags, &wait, "wait", 0, "")
	if help := flags.FlagUsages(); strings.Count(help, "default") != 1 || !strings.Contains(help, "(default 15s)") {
		t.Errorf("the help should show the one default that is not zero:\n%s", help)
	}
	if err := flags.Parse([]string{"--wait", "2d"}); err != nil || ttl != 15*time.Second || wait != 48*time.Hour {
		t.Errorf("got --ttl %v and --wait %v, %v", ttl, wait, err)
	}
	if err := flags.Set("ttl", "soon"); err == nil || ttl != 15*time.Second {
		t.Errorf("a bad value left %v, %v", ttl, err)
	}
}
