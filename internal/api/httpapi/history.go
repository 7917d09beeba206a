package httpapi

import (
	"math"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

const (
	defaultHistoryLimit = 100
	// timeLayout is RFC 3339 with milliseconds.
	timeLayout = "2006-01-02T15:04:05.000Z07:00"
)

func (r *Request) parseHistory(read *service.Read, q *query) {
	key, prefix := q.filter()
	before := q.moment(pBefore)
	*read = service.Read{Name: key, Time: before.Time, Consistency: q.consistency(), History: &service.History{
		Prefix: prefix, Before: before.Revision,
		Limit: q.limit(defaultHistoryLimit, math.MaxInt), MaxBytes: pageBytes,
		Into: &chronicle{buffer(r.Scratch).raw(`{"items":[`), q.flag(pValues, true)},
	}}
	if q.has(pBefore) {
		read.History.Before = max(read.History.Before, 1) // No update comes before either.
	}
}

// revisionAt tells which revision a time names.
func (a *API) revisionAt(c *gin.Context, caller auth.Caller) *service.Problem {
	q := queryOf(c.Request.URL.RawQuery, pAt)
	at := q.moment(pAt)
	if !at.Timed() {
		q.malformed(pAt, "a time, such as at=2030-01-31T09:00:00Z, or at=10m for that long ago")
	}
	if q.problem != nil {
		return q.problem
	}
	revision, p := a.Service.Resolve(caller, at)
	if p != nil {
		return p
	}
	return a.respondJSON(c, struct {
		Revision kv.Revision `json:"revision"`
	}{revision})
}

// A chronicle is the JSON of a history, as far as it has been read.
type chronicle struct {
	buffer
	values bool
}

// AddEvent implements service.EventSink.
func (c *chronicle) AddEvent(e kv.Event, truncated bool) int {
	b := c.element().revision(`{"revision":`, e.Revision)
	if e.Label.UnixMilli != 0 {
		b = buffer(time.UnixMilli(e.Label.UnixMilli).UTC().AppendFormat(b.raw(`,"time":"`), timeLayout)).raw(`"`)
	}
	if e.Label.Author != "" {
		b = b.text(`,"by":`, e.Label.Author)
	}
	if e.Label.Expiry {
		b = b.flag(`,"expired":`, true)
	}
	if truncated {
		b = b.flag(`,"truncated":`, true)
	}
	c.buffer = b.changes(e.Changes, c.values).raw("}")
	return len(c.buffer)
}

func (c *chronicle) end(o *service.Outcome) buffer {
	b := c.flag(`],"more":`, o.More)
	if !o.More && o.Oldest > 0 {
		b = b.flag(`,"cut":`, true)
	}
	return b.revision(`,"oldest_revision":`, o.Oldest).raw("}\n")
}
