package httpapi

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// metrics are those of the API. Each label is looked up once, here.
type metrics struct {
	latency [Kinds]prometheus.Observer
	// batchLatency and waitLatency are kept apart, since they are long by design.
	batchLatency, waitLatency prometheus.Observer
	batched                   prometheus.Counter
	lastBackup                prometheus.Gauge
	problems                  map[service.Code]prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	m := &metrics{problems: map[service.Code]prometheus.Counter{}}
	auto := promauto.With(registry)

	latency := auto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "latchkey_request_duration_seconds", Help: "Time from a request's arrival in full to its answer.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 2, 17),
	}, []string{"operation"})
	for kind := range Kinds {
		m.latency[kind] = latency.WithLabelValues(kind.String())
	}
	m.batchLatency, m.waitLatency = latency.WithLabelValues("batch"), latency.WithLabelValues("acquire_wait")
	m.batched = auto.NewCounter(prometheus.CounterOpts{Name: "latchkey_batched_operations_total", Help: "Operations that came in batches."})

	problems := auto.NewCounterVec(prometheus.CounterOpts{
		Name: "latchkey_request_errors_total", Help: "Requests and batched operations that were answered with an error.",
	}, []string{"code"})
	for code := range Statuses {
		m.problems[code] = problems.WithLabelValues(string(code))
	}

	m.lastBackup = auto.NewGauge(prometheus.GaugeOpts{
		Name: "latchkey_last_backup_timestamp_seconds", Help: "When this node last sent a backup in full, or 0 if it has not since it started.",
	})
	return m
}

func (m *metrics) count(p *service.Problem) {
	if p != nil && !p.HungUp {
		m.problems[p.Code].Inc()
	}
}

// NoteBackup records that a backup has been sent in full.
func (a *API) NoteBackup() { a.metrics.lastBackup.SetToCurrentTime() }
