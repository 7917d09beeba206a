// Package server runs one Latchkey node: it reads the config, starts the replica
// with its disk and links, and serves the HTTP API. The latchkey serve command is
// little more than this:
//
//	config, err := server.LoadConfig(path, flags)
//	...
//	s, err := server.Start(config, slog.Default())
//	...
//	s.WatchConfig(path, flags)
//	select {
//	case <-ctx.Done():
//	case <-s.Done():
//	}
//	return s.Close()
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
package server
