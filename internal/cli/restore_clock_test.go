package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

var someDay = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)

// Each cluster runs just under the assumed rate for an hour, and is then replaced
// from one of the backups so far: the same again, an older one or its own.
func TestEveryRestoreBeginsAboveAllEarlierTokens(t *testing.T) {
	const ticksPerHour = 99_999 * 3600
	backups := []kv.Revision{kv.Stamp(1000, 2)}
	highest, now := kv.Stamp(1000+minSkipTicks, 0), someDay
	for i := range 1000 {
		backup := backups[[]int{0, len(backups) / 2, len(backups) - 1}[i%3]]
		began, err := restoredRevision(backup, kv.OldRules, now, 0)
		if err != nil || began <= highest || began > kv.MaxRevision/2 {
			t.Fatalf("restore %d began at %d, after tokens up to %d: %v", i, began, highest, err)
		}
		highest, now = kv.Stamp(began.Time()+ticksPerHour, 31), now.Add(time.Hour)
		backups = append(backups, highest)
	}
}

func TestARestoreRefusesAClockThatCannotServe(t *testing.T) {
	ahead := kv.Stamp(1<<46, 1)
	for _, c := range []struct {
		backup kv.Revision
		now    time.Time
		cure   string
	}{
		{32, time.Unix(0, 0), "--skip-ticks"},
		{32, someDay.AddDate(-3, 0, 0), "--skip-ticks"},
		{ahead, someDay, "--skip-ticks"},
		{32, someDay.AddDate(40, 0, 0), "set the clock"},
	} {
		if got, err := restoredRevision(c.backup, kv.OldRules, c.now, 0); err == nil || !strings.Contains(err.Error(), c.cure) {
			t.Errorf("revision %d at %v became %d, %v; want an error with %q", c.backup, c.now, got, err, c.cure)
		}
	}
}

func TestSkipTicksMovesFurtherButNeverBack(t *testing.T) {
	byClock, _ := restoredRevision(33, kv.OldRules, someDay, 0)
	for _, c := range []struct {
		now  time.Time
		skip clock.Time
		want kv.Revision
	}{
		{someDay, 2 * minSkipTicks, byClock},
		{someDay, 1 << 46, 33 + 1<<51},
		{time.Unix(0, 0), minSkipTicks, 33 + 1<<45},
	} {
		if got, err := restoredRevision(33, kv.OldRules, c.now, c.skip); err != nil || got != c.want {
			t.Errorf("skipping %d at %v gives %d, %v; want %d", c.skip, c.now, got, err, c.want)
		}
	}
}

func TestARestoreKeepsTo14DigitsUnlessATokenCouldRepeat(t *testing.T) {
	first := kv.Stamp(1000, 2)
	highest := first
	for i, now := 0, someDay; now.Year() < 2037; i, now = i+1, now.Add(24*time.Hour) {
		began, err := restoredRevision([]kv.Revision{first, highest}[i%2], kv.NewRules, now, 0)
		if err != nil || began <= highest || began >= 1e14 {
			t.Fatalf("on %v a restore began at %d, after tokens up to %d: %v", now, began, highest, err)
		}
		highest = kv.Stamp(began.Time()+7999*24*3600, 31)
	}
	old, _ := restoredRevision(first, kv.OldRules, someDay, 0)
	ahead, _ := restoredRevision(kv.Stamp(kv.SlowClock.At(someDay), 2), kv.NewRules, someDay, 0)
	if want := kv.Stamp(kv.FastClock.At(someDay), 2); old != want || ahead != want {
		t.Errorf("an older backup began at %d, and one ahead of the clock at %d; want %d", old, ahead, want)
	}
}

func TestARestoreOfEtcdsSnapshotLeadsItAndRisesWithTheClock(t *testing.T) {
	const snapshot = 5000
	var last kv.Revision
	for byClock := kv.Revision(snapshot + 32); byClock < 4*etcdLead; byClock += etcdLead / 7 {
		got := afterEtcd(snapshot, byClock)
		if got <= last || got < max(byClock, snapshot+etcdLead) || byClock > 3*etcdLead && got != byClock {
			t.Errorf("with the clock at %d it begins at %d, after %d", byClock, got, last)
		}
		last = got
	}
}
