package node

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// metrics are what a node counts as it goes. The rest is read from its status.
type metrics struct {
	lockMessages, lockGrants, applied, voided prometheus.Counter
	viewChanges                               *prometheus.CounterVec
	lockWait, fsync, flush                    prometheus.Histogram
}

func newMetrics() *metrics {
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	histogram := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0001, 2, 17)})
	}
	m := &metrics{
		lockMessages: counter("latchkey_lock_messages_total", "Messages of the lock strategy sent, once for each remote recipient."),
		lockGrants:   counter("latchkey_lock_grants_total", "Tenures of a stripe begun on this node."),
		applied:      counter("latchkey_updates_applied_total", "Updates applied, from all origins."),
		voided:       counter("latchkey_updates_voided_total", "Updates of this node that were void because two nodes held one stripe."),
		lockWait:     histogram("latchkey_lock_wait_seconds", "Time from asking the strategy for a stripe to the grant."),
		fsync:        histogram("latchkey_log_fsync_seconds", "Time to write and sync one batch of the log."),
		flush:        histogram("latchkey_store_flush_seconds", "Time to move the overlay to bbolt."),
		viewChanges: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "latchkey_view_changes_total", Help: "Views activated on this node, by what began the election.",
		}, []string{"cause"}),
	}
	for reason := range cluster.Reasons {
		m.viewChanges.WithLabelValues(reason.String())
	}
	return m
}

func (m *metrics) register(n *Node) {
	n.config.Metrics.MustRegister(m.lockMessages, m.lockGrants, m.applied, m.voided, m.viewChanges,
		m.lockWait, m.fsync, m.flush, statusCollector{n})
}

// statusCollector reports the gauges, all from one status.
type statusCollector struct{ *Node }

// Describe names nothing, since the set of peers changes.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (n statusCollector) Collect(out chan<- prometheus.Metric) {
	s := n.Status()
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("latchkey_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	flag := map[bool]float64{true: 1}
	members := 0
	if s.Active || s.Source != 0 {
		members = len(s.View.Members)
	}
	gauge("ready", "Whether this node takes requests, as a member or as a follower.", flag[s.Serving], nil)
	gauge("following", "Whether this node takes requests from outside the view, through a member.", flag[s.Source != 0], nil)
	gauge("epoch", "The epoch of the last view installed, or of the one followed.", float64(s.View.Epoch), nil)
	gauge("view_members", "Members of the active view.", float64(members), nil)
	gauge("roster_nodes", "Nodes on the roster.", float64(len(s.View.Roster.Voters)), nil)
	gauge("disk_failing", "Whether the last request to the disk failed.", flag[s.DiskErr != nil], nil)
	gauge("revision", "The revision of the last update applied.", float64(s.Usage.Revision), nil)
	gauge("updates_pending", "Updates logged and not yet applied.", float64(s.Pending), nil)
	gauge("keys", "Users' keys.", float64(s.Usage.Keys), nil)
	gauge("data_bytes", "Bytes that count against the quota.", float64(s.Usage.Bytes), nil)
	gauge("quota_bytes", "The quota.", float64(n.config.QuotaBytes), nil)
	gauge("history_bytes", "Bytes of history kept for watchers and lagging nodes.", float64(s.Usage.HistoryBytes), nil)
	if oldest := s.Usage.OldestTime; !oldest.IsZero() {
		gauge("history_age_seconds", "How far back in time the history goes.", time.Since(oldest).Seconds(), nil)
	}
	gauge("store_file_bytes", "Size of the bbolt file.", float64(s.StoreBytes), nil)
	gauge("log_file_bytes", "Size of the log's files.", float64(s.LogBytes), nil)
	gauge("idempotency_keys", "Idempotency keys remembered.", float64(s.Usage.Receipts), nil)
	gauge("ttls", "Running TTLs.", float64(s.Usage.Timers), nil)
	gauge("lock_waiters", "Clients that wait on this node for a named lock.", float64(s.Waiters), nil)
	gauge("clock_offset_seconds", "How far the leading synchronized clock is ahead of this node's.", s.ClockOffset.Seconds(), nil)
	gauge("clock_error_seconds", "The bound on the error of the clock offset.", s.ClockError.Seconds(), nil)
	gauge("patience_seconds", "How long after a majority a member may answer before it is overdue.", s.Patience.Seconds(), nil)
	for _, c := range s.Laggards {
		gauge("laggard", "A node that is kept out of the view for being slow, and why.", 1,
			prometheus.Labels{"peer": strconv.Itoa(int(c.Node)), "reason": c.Reason.String()})
	}
	for _, p := range s.Peers {
		peer := prometheus.Labels{"peer": strconv.Itoa(int(p.ID))}
		gauge("peer_linked", "Whether heartbeats cross the link to a peer both ways.", flag[p.Linked], peer)
		gauge("peer_round_trip_seconds", "The last heartbeat's round trip to a peer.", p.RoundTrip.Seconds(), peer)
		gauge("peer_lag_revisions", "How far a peer's last reported revision is behind this node's.",
			float64(s.Usage.Revision-min(p.Applied, s.Usage.Revision)), peer)
	}
}
