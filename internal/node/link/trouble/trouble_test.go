package trouble

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProblemsLapseAndAreLoggedSparingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		b := NewBoard(slog.New(slog.NewTextHandler(&log, nil)))
		want := func(lines int, list ...string) {
			t.Helper()
			if !slices.Equal(b.List(), list) || strings.Count(log.String(), "\n") != lines {
				t.Fatalf("listed %q, want %q; logged, in place of %d lines:\n%s", b.List(), list, lines, &log)
			}
		}
		b.Report("a", "first")
		b.Report("a", "second")
		want(1, "second")
		b.Clear("a")
		want(1)
		b.Report("a", "again")
		want(1, "again")
		time.Sleep(logEvery + 1)
		want(1)
		b.Report("a", "still")
		want(2, "still")
		for i := range 2 * maxSubjects {
			b.Report(fmt.Sprint(i), "still")
		}
		want(1+maxSubjects, "still")
	})
}
