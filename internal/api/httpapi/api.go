// Package httpapi translates between the HTTP API and package service: routes,
// parameters, conditions and JSON into operations, and outcomes into statuses and
// bodies. A request of its own and a line of a batch are translated alike.
//
// Everything a client sends is parsed strictly: what is not understood is
// refused, so that a typo cannot turn a conditional write into a plain one.
//
// The path of a key's GET and PUT allocates little and uses no reflection, which
// is why the query parser and the JSON encoder are this package's own.
//
// # A request
//
// Any node takes any request. It passes these steps, and may be refused at each:
//
//  1. The guard turns away other sites' pages, and finds the token's grant (guard.go).
//  2. The body is read, within a budget that all requests share, and the request is
//     translated into operations: one (operate.go), or a batch of them (batch.go).
//  3. The node's service layer validates each, checks it against the grant and
//     charges it to the budgets. That does not depend on how it came.
//  4. A write goes to the node's event loop, and its goroutine waits. A read runs
//     on its own goroutine, which usually need not wait at all.
//
// The event loop never waits for a client. A watcher that falls behind reads the
// history at its own pace, and a backup is sent from a file.
//
// # Failure
//
// A node that cannot serve answers within five seconds, and says which of two
// things is true: 503, the request was not applied and never will be; or 504, it
// may have been. A write that carries an Idempotency-Key can be repeated on any
// node after either.
//
// The node describes its routes at /v1/openapi.json.
package httpapi

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/latchkey-kv/latchkey/internal/api/door"
	"github.com/latchkey-kv/latchkey/internal/archive"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// Config is what the API needs of its node.
type Config struct {
	Service *service.Service
	Limits  *budget.Budget
	Tokens  *auth.Keyring
	Trail   *audit.Trail
	Log     *slog.Logger
	Metrics *prometheus.Registry
	// Hosts are the names and addresses by which the node knows itself.
	Hosts      []string
	QuotaBytes int64
	// Report returns the settings that wait for a restart, and what is wrong with the node's files.
	Report func() (waiting, problems []string)
	// Shipper is nil without an archive.
	Shipper *archive.Shipper
}

// An API is the HTTP front end of one node.
type API struct {
	Config
	guard    *guard
	metrics  *metrics
	feeds    feeds
	discards *rate.Limiter
}

// New registers the API's metrics. Handler then serves it.
func New(c Config) *API {
	return &API{
		Config: c, guard: newGuard(c.Tokens, c.Hosts), metrics: newMetrics(c.Metrics),
		feeds: newFeeds(c.Service), discards: rate.NewLimiter(discardRate, 4*maxDiscardBytes),
	}
}

// Screen refuses what no HTTP port of a node may serve, whatever its token.
func (a *API) Screen(r *http.Request) *service.Problem {
	if !door.Admit(r, "") {
		return a.noRoom()
	}
	return a.guard.screen(r)
}

// Count counts a problem that a client was told of.
func (a *API) Count(p *service.Problem) { a.metrics.count(p) }
