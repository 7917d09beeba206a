package server_test

import (
	"log/slog"
	"testing"

	"github.com/latchkey-kv/latchkey/server"
)

// A stalledJournal takes no line until it is resumed.
type stalledJournal struct {
	journal
	resume chan struct{}
}

func (j *stalledJournal) Write(p []byte) (int, error) {
	<-j.resume
	return j.journal.Write(p)
}

func TestANodeServesAndClosesWhileItsLoggerBlocks(t *testing.T) {
	t.Parallel()
	log, config := &stalledJournal{resume: make(chan struct{})}, localConfig(t)
	s, err := server.Start(config, slog.New(slog.NewTextHandler(log, nil)))
	a := adopt(t, s, err)
	reload(t, s, "lock: {strategy: lamport}")
	eventually(t, "a second election is over", func() bool { return a.do("GET /v1/status").field("strategy") == `"lamport"` })
	a.do("POST /v1/kv/n?add=1").is(200)

	for range 5000 {
		s.ReloadFile("missing.yaml", nil) // Each logs an error.
	}
	if a.metric("latchkey_log_lines_dropped_total") == 0 {
		t.Error("no line is counted as dropped")
	}
	must(t, s.Close())
	close(log.resume)
	eventually(t, "the log tells of its gap", func() bool { return log.count("log lines were dropped") == 1 })
}
