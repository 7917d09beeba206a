package server

import (
	"crypto/tls"
	"time"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/service"
)

const (
	maxHeaderBytes  = 32 << 10
	headerTimeout   = 10 * time.Second
	transferTimeout = httpapi.TransferTimeout
	// idleTimeout is above the 90 s of Go's clients, so that they hang up first.
	idleTimeout = 2 * time.Minute

	// reservedFiles are kept from clients, for the log, the store, backups and peers.
	reservedFiles = 96
	// maxSpares is how many connections are accepted beyond the limit, for probes and
	// in order to be refused.
	maxSpares = 1024
	// ampleConnections is how many a node must have files for, or else it warns.
	ampleConnections = 10000
)

// connectionMemory is what clients can make a node hold before any handler runs.
type connectionMemory struct{ connections, http2, heads, messages service.Budget }

func newConnectionMemory() *connectionMemory {
	return &connectionMemory{
		connections: service.Budget{Label: "connection_bytes", Unit: "bytes for connections", Size: 640 << 20},
		http2:       service.Budget{Label: "http2_bytes", Unit: "bytes for HTTP/2 connections", Size: 128 << 20},
		heads:       service.Budget{Label: "header_bytes", Unit: "bytes of large headers in flight", Size: 32 << 20},
		messages:    service.Budget{Label: "grpc_bytes", Unit: "bytes of large gRPC requests in flight", Size: 256 << 20},
	}
}

func (m *connectionMemory) budgets() []*service.Budget {
	return []*service.Budget{&m.connections, &m.http2, &m.heads, &m.messages}
}

// shareFiles returns how many connections fit in a limit of open files.
func shareFiles(files int64) (connections int64, spares int) {
	forClients := max(files-reservedFiles, 8)
	spares = int(min(forClients/8, maxSpares))
	return forClients - int64(spares), spares
}

func (s *Server) warnOfFewFiles(files int64) {
	if connections, _ := shareFiles(files); connections < ampleConnections {
		s.log.Warn("the limit of open files leaves room for few clients; raise it with ulimit -n, or LimitNOFILE in a systemd unit",
			"files", files, "connections", connections)
	}
}

// doorConfig has every listener draw on the same budgets. secure is nil for plain HTTP.
func (s *Server) doorConfig(spares int, secure *tls.Config) door.Config {
	return door.Config{
		Connections: lender{&s.limits.Connections}, Spares: spares,
		Memory: lender{&s.memory.connections}, HTTP2: lender{&s.memory.http2},
		Heads: lender{&s.memory.heads}, Refusal: httpapi.WholeAnswer(s.memory.heads.Exhausted()),
		HeaderTimeout: headerTimeout, TransferTimeout: transferTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, TLS: secure, Log: s.log,
	}
}

// A lender is a budget as the door sees it.
type lender struct{ from *service.Budget }

func (l lender) Take(n int) bool { return l.from.Take(n) == nil }
func (l lender) Give(n int)      { l.from.Give(n) }
