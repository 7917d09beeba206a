package httpapi

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/trace"
)

// ParseRecording reads how long a trace is to be recorded for, and whether the
// answer is to begin as soon as the recording does.
func ParseRecording(rawQuery string) (d time.Duration, early bool, p *service.Problem) {
	q := queryOf(rawQuery, pDuration, pEarly)
	d, early = q.duration(pDuration, 2*time.Second, time.Millisecond, trace.MaxDuration), q.flag(pEarly, false)
	return d, early, q.problem
}

// ParseDiagram reads what is to be drawn of a trace.
func ParseDiagram(rawQuery string) (trace.Query, *service.Problem) {
	q := queryOf(rawQuery, pKey, pPrefix, pKinds, pFrom, pLimit)
	drawn := trace.Query{
		Key: q.values[pKey], Prefix: q.values[pPrefix], Relate: true,
		From: q.duration(pFrom, 0, 0, time.Hour), Limit: q.limit(trace.DefaultLimit, trace.MaxLimit),
	}
	if q.has(pKey) && q.has(pPrefix) {
		q.fail(service.BadRequest.Because("give at most one of key=K and prefix=P"))
	}
	if q.has(pKey) {
		q.fail(service.CheckName("key", drawn.Key))
	}
	if q.has(pKinds) {
		for name := range strings.SplitSeq(q.values[pKinds], ",") {
			kind, known := trace.ParseKind(name)
			if !known {
				q.malformed(pKinds, "some of "+strings.Join(trace.KindNames(), ","))
			}
			drawn.Kinds = append(drawn.Kinds, kind)
		}
	}
	return drawn, q.problem
}

var svgType = []string{"image/svg+xml"}

type recording struct {
	ID        string `json:"id"`
	Events    int    `json:"events"`
	Truncated bool   `json:"truncated"`
}

func (a *API) recordTrace(c *gin.Context, admin service.Admin) *service.Problem {
	duration, early, p := ParseRecording(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	out := stream{c.Writer}
	if err := out.allow(duration + TransferTimeout); err != nil {
		return service.ProblemOf(err)
	}
	id, t, p := admin.RecordTrace(c.Request.Context(), duration, func() {
		if early {
			c.Header("Content-Type", "application/json")
			c.Header("X-Accel-Buffering", "no")
			// Some clients wait for a byte of the body. If this one has gone, the recording ends.
			_, _ = c.Writer.WriteString("\n")
			c.Writer.Flush()
		}
	})
	switch {
	case p != nil && c.Writer.Written():
		return nil // The status has gone out, so the empty body must tell.
	case p != nil:
		return p
	}
	answer := recording{id, t.Events(), t.Truncated()}
	if !early {
		return a.respondJSON(c, answer)
	}
	_ = json.NewEncoder(out).Encode(answer) // It fails if the client has gone.
	return nil
}

func (a *API) drawTrace(c *gin.Context, admin service.Admin) *service.Problem {
	query, p := ParseDiagram(c.Request.URL.RawQuery)
	if p != nil {
		return p
	}
	t, p := admin.Trace(c.Param("id"))
	if p != nil {
		return p
	}
	setType(c.Writer.Header(), svgType)
	c.Header("Content-Security-Policy", "default-src 'none'")
	_, _ = c.Writer.Write(t.SVG(query)) // It fails if the client has gone.
	return nil
}
