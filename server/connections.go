package server

import (
	"crypto/tls"
	"time"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/service"
)

const (
	// maxHeaderBytes fits a page of a list, whose prefix and last key may each take three times their length.
	maxHeaderBytes  = 128 << 10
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
func (s *Server) doorConfig(spares int, secure *tls.Config, api *httpapi.API) door.Config {
	return door.Config{
		Budget: s.limits, Spares: spares, Shed: func() { api.Count(&service.Problem{Code: service.Overloaded}) },
		HeaderTimeout: headerTimeout, TransferTimeout: transferTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, TLS: secure, Log: s.log,
	}
}
