package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
)

// chase has node 3 return without the 2 MiB of data, over links of half a megabyte a
// second. The others write more than twice that, and never slacken.
func chase(t *testing.T, story func(*traffic)) {
	t.Parallel()
	playIn(t, scenario{founders: 3, shortHistory: true, holdBytes: 6 << 20}, "central", func(s script) {
		s.n(3).process.exit(reset)
		for i := range 32 {
			s.do(1, command.Write{Command: put(fmt.Sprint(i), largestValue[:64<<10])})
		}
		s.runFor(2 * time.Second)
		load := s.startTraffic(3500, 1, 2)
		s.n(3).throttle(4 * megabit)
		s.n(3).start()
		story(load)
	})
}

func (t *traffic) expectOneSnapshotToDo() {
	began := t.now
	t.expect("node 3 to serve", 40*time.Second, t.n(3).process.serves)
	if copied := t.paths[pathSnapshot]; copied != 1 {
		t.failf("node 3 has copied %d snapshots", copied)
	}
	t.expectPauseSince(began, 400*ms, 1, 2)
}

func TestCatchUpEndsThoughTheWritesAreFasterThanTheNode(t *testing.T) {
	chase(t, func(load *traffic) {
		load.expectOneSnapshotToDo()
		// It cannot keep up, and must not set the pace again at once.
		load.runFor(4 * time.Second)
		if writes := load.count(time.Second, 1, 2); writes < 250 {
			load.failf("%d writes a second are left", writes)
		}
	})
}

func TestTheHistoryStaysWhileTheLinksOfANodeThatCatchesUpBreak(t *testing.T) {
	chase(t, func(load *traffic) {
		load.expect("a snapshot", 20*time.Second, func() bool { return load.paths[pathSnapshot] > 0 })
		for _, end := range load.n(3).process.ends[:2] {
			end.arriving.close(reset)
		}
		load.expectOneSnapshotToDo()
	})
}

func TestNoWriteWaitsForANodeThatIsTooSlowToBeWorthIt(t *testing.T) {
	chase(t, func(load *traffic) {
		load.n(3).throttle(megabit / 4)
		load.expectPause(50*ms, 5*time.Second, 1, 2)
	})
}
