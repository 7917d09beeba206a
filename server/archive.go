package server

import (
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/latchkey-kv/latchkey/internal/archive"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/store"
)

// shipperBehind also holds on a new coordinator that has yet to begin shipping.
func (s *Server) shipperBehind(r kv.Revision) bool {
	status := s.shipper.Status()
	return (status.Shipping || s.node.Coordinates() != 0) && status.Revision < r
}

type shippingNode struct{ *node.Node }

func (n shippingNode) Spool(write func(*store.Cut, *os.File) error) (archive.Spool, error) {
	return n.Node.Spool(write)
}

// newShipper returns nil if the config names no archive.
func (s *Server) newShipper() (*archive.Shipper, error) {
	if s.config.Backup.To == "" {
		return nil, nil
	}
	to, recipients, err := s.config.Backup.Open()
	if err != nil {
		return nil, err
	}
	shipper := archive.NewShipper(archive.Config{Place: to, Recipients: recipients, Keep: s.config.Backup.Keep, Logger: s.log})
	auto := promauto.With(s.metrics)
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "latchkey_archive_lag_seconds", Help: "How long the archive has been lacking an update, on the node that ships to it, and else 0.",
	}, func() float64 { return shipper.Status().Lag.Seconds() })
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "latchkey_archive_shipping", Help: "1 on the node that ships to the archive."}, func() float64 {
		if shipper.Status().Shipping {
			return 1
		}
		return 0
	})
	return shipper, nil
}
