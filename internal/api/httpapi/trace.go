package httpapi

import (
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/trace"
)

// ParseRecording reads how long a trace is to be recorded for, and whether the
// answer is to begin as soon as the recording does.
func ParseRecording(rawQuery string) (d time.Duration, early bool, p *service.Problem) {
	var q query
	q.parse(rawQuery, setOf(pDuration, pEarly))
	d, early = q.duration(pDuration, 2*time.Second, time.Millisecond, trace.MaxDuration), q.flag(pEarly, false)
	return d, early, q.problem
}

// ParseDiagram reads what is to be drawn of a trace.
func ParseDiagram(rawQuery string) (trace.Query, *service.Problem) {
	var q query
	q.parse(rawQuery, setOf(pKey, pPrefix, pKinds, pFrom, pLimit))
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
