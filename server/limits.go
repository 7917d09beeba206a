package server

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/latchkey-kv/latchkey/internal/operation"
)

const (
	// smallBytes is the size of body or answer that counts against no budget: it
	// is no more than a connection costs anyway. So however many large transfers
	// stall, small requests get through.
	smallBytes = 8 << 10
	// maxScans is how many lists are read at once. The rest wait their turn, which
	// depends on no client.
	maxScans = 4
)

// A budget is a supply of something that requests borrow. None waits for it.
type budget struct {
	// label names the budget in metrics, and unit in a refusal.
	label, unit string
	size        int64
	used        atomic.Int64
}

func (b *budget) take(n int) *operation.Problem {
	if n != 0 && b.used.Add(int64(n)) > b.size {
		b.give(n)
		return b.exhausted()
	}
	return nil
}

func (b *budget) give(n int) {
	if n != 0 {
		b.used.Add(-int64(n))
	}
}

func (b *budget) exhausted() *operation.Problem {
	return operation.Overloaded.Because("this node is at its limit of %d %s, and applied nothing; try again shortly, or try another node", b.size, b.unit)
}

// limits bound what clients can make a node hold.
type limits struct {
	connections, requests, batches     budget
	waiters, watchers, backups         budget
	bodyBytes, answerBytes, eventBytes budget
	// spoolBytes are on disk.
	spoolBytes budget

	scans    chan struct{}
	discards *rate.Limiter
}

func newLimits() *limits {
	return &limits{
		connections: budget{label: "connections", unit: "connections", size: 32768},
		requests:    budget{label: "requests", unit: "requests in flight", size: 8192},
		batches:     budget{label: "batches", unit: "batches in flight", size: 4096},
		bodyBytes:   budget{label: "body_bytes", unit: "bytes of request bodies in flight", size: 64 << 20},
		answerBytes: budget{label: "answer_bytes", unit: "bytes of answers in flight", size: 128 << 20},
		eventBytes:  budget{label: "event_bytes", unit: "bytes of events in flight", size: 64 << 20},
		waiters:     budget{label: "waiters", unit: "clients waiting for locks", size: 10000},
		watchers:    budget{label: "watchers", unit: "watchers", size: 10000},
		spoolBytes:  budget{label: "spool_bytes", unit: "bytes of present keys being sent to watchers", size: 1 << 30},
		backups:     budget{label: "backups", unit: "backups at once", size: 2},
		scans:       make(chan struct{}, maxScans),
		discards:    rate.NewLimiter(discardRate, 4*maxDiscardBytes),
	}
}

func (l *limits) budgets() []*budget {
	return []*budget{&l.connections, &l.requests, &l.batches, &l.bodyBytes, &l.answerBytes, &l.eventBytes, &l.waiters, &l.watchers, &l.spoolBytes, &l.backups}
}

// admitFetch refuses a transaction with gets while answers are piling up. Once it
// has run, its answer can no longer be refused.
func (l *limits) admitFetch(op *operation.Operation) *operation.Problem {
	if op.Fetches() && l.answerBytes.used.Load() >= l.answerBytes.size {
		return l.answerBytes.exhausted()
	}
	return nil
}

// holdAnswer borrows from answerBytes for as long as r takes to send. If they have
// run out, the result of a read becomes a refusal. A write has happened by now, so
// its result is only counted.
func (l *limits) holdAnswer(kind operation.Kind, r *operation.Result) (borrowed int) {
	switch size := len(r.Body); {
	case size <= smallBytes:
		return 0
	case kind.Writes():
		l.answerBytes.used.Add(int64(size))
	default:
		if p := l.answerBytes.take(size); p != nil {
			*r = p.Result(nil)
			return 0
		}
	}
	return len(r.Body)
}

// readBody reads a whole body. The caller gives borrowed back to bodyBytes, even
// after a problem. Memory is borrowed as the bytes arrive, so that a client cannot
// hold much by only announcing it.
func (l *limits) readBody(r *http.Request, maxBytes int) (body []byte, borrowed int, p *operation.Problem) {
	if r.ContentLength > int64(maxBytes) {
		return nil, 0, operation.BodyTooLarge(maxBytes)
	}
	end := int(r.ContentLength)
	if end < 0 {
		end = maxBytes + 1
	}
	body = make([]byte, 0, min(end, smallBytes))
	for len(body) < end {
		if len(body) == cap(body) {
			room := min(4*len(body), end)
			if p := l.bodyBytes.take(room - borrowed); p != nil {
				return nil, borrowed, p
			}
			body, borrowed = append(make([]byte, 0, room), body...), room
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, borrowed, operation.BadRequest.Because("the body broke off after %d bytes (%v); send all of it within %v", len(body), err, transferTimeout)
		}
	}
	if len(body) > maxBytes {
		return nil, borrowed, operation.BodyTooLarge(maxBytes)
	}
	return body, borrowed, nil
}
