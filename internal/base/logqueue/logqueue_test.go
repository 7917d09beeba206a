package logqueue

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// A reader takes each line once its gate is open, unless it is broken.
type reader struct {
	gate   chan struct{}
	broken bool
	lines  []string
}

func (r *reader) Write(p []byte) (int, error) {
	<-r.gate
	if r.broken {
		return 0, syscall.EPIPE
	}
	_, line, _ := strings.Cut(strings.TrimSpace(string(p)), "msg=")
	r.lines = append(r.lines, line)
	return len(p), nil
}

func stalledLog() (*reader, Handler, *slog.Logger) {
	r := &reader{gate: make(chan struct{})}
	h := New(slog.NewTextHandler(r, nil))
	return r, h, slog.New(h)
}

func notice(lines int) string {
	return fmt.Sprintf(`"log lines were dropped, because the log's reader did not take them" lines=%d`, lines)
}

func TestAStalledReaderGetsTheLatestLinesAndACountOfTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const excess = 10
		r, h, log := stalledLog()
		log.Info("first")
		synctest.Wait()
		want := []string{"first", notice(excess)}
		for i := range maxLines + excess {
			log.With("node", 1).WithGroup("g").Info("later", "i", i)
			if i >= excess {
				want = append(want, fmt.Sprintf("later node=1 g.i=%d", i))
			}
		}
		began := time.Now()
		h.Flush()
		if waited := time.Since(began); waited != FlushTimeout {
			t.Errorf("Flush gave up after %v", waited)
		}

		close(r.gate)
		h.Flush()
		if h.Dropped() != excess || !slices.Equal(r.lines, want) {
			t.Errorf("%d lines were dropped and %d written, beginning with %q", h.Dropped(), len(r.lines), r.lines[:3])
		}
	})
}

func TestLinesThatFailAreCountedAndToldOfOnce(t *testing.T) {
	r, h, log := stalledLog()
	close(r.gate)
	r.broken = true
	log.Info("lost")
	log.Info("lost")
	log.Debug("below the level")
	h.Flush()
	r.broken = false
	log.Info("a")
	log.Info("b")
	h.Flush()
	if want := []string{notice(2), "a", "b"}; h.Dropped() != 2 || !slices.Equal(r.lines, want) {
		t.Errorf("%d lines were dropped, and these written: %q", h.Dropped(), r.lines)
	}
}

func TestAQueueIsNotPutInFrontOfAQueue(t *testing.T) {
	_, h, log := stalledLog()
	if New(log.With("node", 1).Handler()).queue != h.queue {
		t.Error("there are two queues, so neither counts all the dropped lines")
	}
}
