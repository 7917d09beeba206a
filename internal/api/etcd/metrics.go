package etcd

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
)

type metrics struct {
	latency  *prometheus.HistogramVec
	failures *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	auto := promauto.With(registry)
	m := metrics{
		latency: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "latchkey_etcd_request_duration_seconds", Help: "Time from the arrival of a call of etcd's API to its answer.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2, 17),
		}, []string{"method"}),
		failures: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "latchkey_etcd_request_errors_total", Help: "Calls and streams of etcd's API that ended with an error.",
		}, []string{"code"}),
	}
	// A rate misses the first burst of a series that did not begin at zero.
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		m.failures.WithLabelValues(code.String())
	}
	return m
}

func (m metrics) count(err error) {
	if err != nil {
		m.failures.WithLabelValues(status.Code(err).String()).Inc()
	}
}

// observe times a call that has been answered. Lock and Campaign are long by design.
func (c *call) observe(method string, request any, err error, took time.Duration) {
	c.latency.WithLabelValues(method).Observe(took.Seconds())
	if trail := c.config.Trail; trail.IsSlow(took) && method != "Lock" && method != "Campaign" {
		key, outcome := firstKey(request), "ok"
		if err != nil {
			outcome = status.Code(err).String()
		}
		trail.Slow(c.caller, audit.Call{Action: method, Subject: string(key[:min(len(key), command.MaxKeyBytes)]), Outcome: outcome}, took)
	}
}

func firstKey(request any) []byte {
	switch r := request.(type) {
	case interface{ GetKey() []byte }:
		return r.GetKey()
	case *txnRequest:
		if len(r.Compare) > 0 {
			return r.Compare[0].GetKey()
		}
	}
	return nil
}
