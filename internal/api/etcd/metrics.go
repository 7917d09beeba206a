package etcd

import (
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
)

func (s *Server) count(err error) {
	if err != nil {
		s.failures.WithLabelValues(status.Code(err).String()).Inc()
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
	case *pb.TxnRequest:
		if len(r.Compare) > 0 {
			return r.Compare[0].GetKey()
		}
	}
	return nil
}
