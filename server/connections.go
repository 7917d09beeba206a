package server

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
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
	// discardTimeout and maxDiscardBytes bound the reading of a refused body.
	discardTimeout  = 500 * time.Millisecond
	maxDiscardBytes = 16 << 20
	// discardRate bounds it for all requests together, in bytes a second.
	discardRate = 16 << 20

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
		Heads: lender{&s.memory.heads}, Refusal: wholeAnswer(s.memory.heads.Exhausted()),
		HeaderTimeout: headerTimeout, TransferTimeout: transferTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, TLS: secure, Log: s.log,
	}
}

// noRoom is the answer on a spare connection.
func (s *Server) noRoom() *service.Problem {
	return service.Overloaded.Because("this node is at its limit of %d connections, or of the memory for them, and applied nothing; try again shortly, or try another node",
		s.limits.Connections.Size)
}

// wholeAnswer renders a refusal that ends an HTTP/1.1 connection.
func wholeAnswer(p *service.Problem) []byte {
	result := httpapi.Refusal(p, nil)
	var answer bytes.Buffer
	fmt.Fprintf(&answer, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n", result.Status, http.StatusText(result.Status), len(result.Body))
	_ = http.Header{"Content-Type": problemType, "Cache-Control": noStore, "Retry-After": retrySoon}.Write(&answer) // A buffer takes everything.
	return fmt.Appendf(answer.Bytes(), "\r\n%s", result.Body)
}

// A lender is a budget as the door sees it.
type lender struct{ from *service.Budget }

func (l lender) Take(n int) bool { return l.from.Take(n) == nil }
func (l lender) Give(n int)      { l.from.Give(n) }
