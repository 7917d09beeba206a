package httpapi

import (
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/trace"
)

// ParseRecording reads how long a trace is to be recorded for.
func ParseRecording(rawQuery string) (time.Duration, *service.Problem) {
	var q query
	q.parse(rawQuery, setOf(pDuration))
	d := q.duration(pDuration, 2*time.Second, time.Millisecond, trace.MaxDuration)
	return d, q.problem
}

// ParseDiagram reads what is to be drawn of a trace.
func ParseDiagram(rawQuery string) (trace.Query, *service.Problem) {
	var q query
	q.parse(rawQuery, setOf(pKey, pKinds, pFrom, pLimit))
	drawn := trace.Query{Key: q.values[pKey], From: q.duration(pFrom, 0, 0, time.Hour), Limit: q.limit(trace.DefaultLimit, trace.MaxLimit)}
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
