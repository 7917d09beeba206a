package server

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/latchkey-kv/latchkey/internal/base/logqueue"
)

// queueLog returns a logger that never waits for the given one, since the event
// loop logs, and the whole cluster waits for that loop. flush is for the last
// lines before an exit, and waits for a bounded time.
func queueLog(logger *slog.Logger, registry prometheus.Registerer) (queued *slog.Logger, flush func()) {
	handler := slog.DiscardHandler
	if logger != nil {
		handler = logger.Handler()
	}
	queue := logqueue.New(handler)
	registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "latchkey_log_lines_dropped_total", Help: "Log lines that were lost because the log's reader was slow or gone.",
	}, func() float64 { return float64(queue.Dropped()) }))
	return slog.New(queue), queue.Flush
}
