package store

import (
	"fmt"
	"path/filepath"
	"testing"
)

// Values are appended, so a busy store grows ahead of its copy.
func TestAMoveEndsThoughEachFlushOutweighsAStep(t *testing.T) {
	f := newFixture(t)
	written := 0
	flush := func() {
		for range 40 {
			written++
			f.put(fmt.Sprint(written%50), large("value"))
		}
		f.flush(keepAll)
	}
	flush()
	path := filepath.Join(t.TempDir(), "copy")
	to, err := openDisk(path)
	must(t, err)
	move := f.BeginMove(to)
	for steps, done := 0, false; !done; steps++ {
		if steps == 50 {
			must(t, move.Abandon())
			t.Fatal("the move does not gain on the writes")
		}
		flush()
		done, err = move.Step(64 << 10)
		must(t, err)
	}
	old, err := move.Finish(func() error { f.path = path; return nil })
	must(t, err)
	must(t, old.Close())
	f.reopen()
	must(t, f.Verify(t.Context()))
}
