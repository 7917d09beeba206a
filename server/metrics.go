package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// newRegistry begins with the metrics that belong to no one part of a node.
func newRegistry(budgets []*budget.Pool, c *certificate) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(registry)
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "latchkey_certificate_expiry_timestamp_seconds", Help: "The earliest expiry in the chain for HTTPS and among the client authorities, or 0 without TLS.",
	}, c.expiry)

	for _, b := range budgets {
		resource := prometheus.Labels{"resource": b.Label}
		auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "latchkey_http_in_use", Help: "How much of a limited resource clients hold.", ConstLabels: resource},
			func() float64 { return float64(b.Used()) })
		auto.NewGauge(prometheus.GaugeOpts{Name: "latchkey_http_limit", Help: "How much of a resource clients may hold.", ConstLabels: resource}).
			Set(float64(b.Size))
	}
	return registry
}
