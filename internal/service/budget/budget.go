// Package budget bounds what clients can make a node hold, through all front ends together.
//
// There is one way to borrow: a Loan from a Pool, in a caller's name. The pools of memory are
// shares of one number, and a request is charged for what it will hold before it takes that.
// A lone caller may fill a pool. Others then borrow from its reserve, and callers that wait take turns.
package budget

import (
	"log/slog"
	"math"
	"runtime/debug"
	"time"
)

// SmallBytes is the size of head, body, answer or event that is lent for nothing: it is
// no more than a connection costs anyway. So however many large transfers stall,
// small requests get through.
const SmallBytes = 8 << 10

const (
	defaultBytes = 1 << 30
	// leastBytes leaves room for the largest request.
	leastBytes = 256 << 20
)

// A Budget is the pools of one node.
type Budget struct {
	// ConnectionBytes are for connections and their open calls, and ArrivingBytes for
	// what has been read from them before any handler runs.
	ConnectionBytes, ArrivingBytes     *Pool
	BodyBytes, AnswerBytes, EventBytes *Pool
	// SpoolBytes are on disk.
	SpoolBytes *Pool

	Connections, Requests, Batches *Pool
	Waiters, Watchers, Backups     *Pool
	// Renewals of locks and leases take nothing from Requests or Batches, which other writes can use up.
	Renewals *Pool

	// Scans are the turns of long reads at their first slice, and LongScans at a later one.
	Scans, LongScans *Pool
	Cores            *Cores

	// Pools has them all.
	Pools   []*Pool
	Holdups Holdups
}

// Memory returns the bytes that this process has to share out: Go's memory limit, if it has one.
func Memory() int {
	if limit := debug.SetMemoryLimit(-1); limit < math.MaxInt {
		return max(int(limit), leastBytes)
	}
	return defaultBytes
}

// New returns a budget that lends up to so much memory.
func New(bytes int) *Budget {
	b, share := new(Budget), bytes/64
	b.Holdups.Log, b.Holdups.times = slog.New(slog.DiscardHandler), make(map[Holdup]holdupTimes)
	add := func(p *Pool) *Pool {
		p.holdups = &b.Holdups
		b.Pools = append(b.Pools, p)
		return p
	}
	b.ConnectionBytes = add(&Pool{Label: "connection_bytes", Unit: "bytes for connections", Size: 30 * share, Reserve: 2 * share})
	b.ArrivingBytes = add(&Pool{Label: "arriving_bytes", Unit: "bytes of headers and gRPC requests that are arriving", Size: 10 * share, Reserve: 2 * share, Free: SmallBytes})
	b.BodyBytes = add(&Pool{Label: "body_bytes", Unit: "bytes of request bodies in flight", Size: 4 * share, Reserve: share, Free: SmallBytes})
	b.AnswerBytes = add(&Pool{Label: "answer_bytes", Unit: "bytes of answers in flight", Size: 8 * share, Reserve: 2 * share, Free: SmallBytes})
	b.EventBytes = add(&Pool{Label: "event_bytes", Unit: "bytes of events in flight", Size: 4 * share, Reserve: share, Elastic: true})
	b.SpoolBytes = add(&Pool{Label: "spool_bytes", Unit: "bytes of large answers in files", Size: 4 << 30, Reserve: 1 << 30})

	b.Connections = add(&Pool{Label: "connections", Unit: "connections", Size: 32768, Reserve: 4096})
	b.Requests = add(&Pool{Label: "requests", Unit: "requests in flight", Size: 8192, Reserve: 2048})
	b.Batches = add(&Pool{Label: "batches", Unit: "batches in flight", Size: 4096, Reserve: 1024})
	b.Renewals = add(&Pool{Label: "renewals", Unit: "renewals in flight", Size: 65536, Reserve: 16384})
	b.Waiters = add(&Pool{Label: "waiters", Unit: "clients waiting for locks", Size: 10000, Reserve: 2500})
	b.Watchers = add(&Pool{Label: "watchers", Unit: "watchers", Size: 10000, Reserve: 10000})
	b.Backups = add(&Pool{Label: "backups", Unit: "backups at once", Size: 2})
	b.Scans = add(&Pool{Label: "scans", Unit: "scans at once", Size: 4})
	b.LongScans = add(&Pool{Label: "long_scans", Unit: "long scans at once", Size: 4})
	b.Cores = &Cores{holdups: &b.Holdups, paid: make(map[string]time.Time)}
	return b
}
