package httpapi

import (
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/watch"
)

// ParseWatch reads a watch, and whether it asks for the present keys first.
// lastEventID is empty if that header is absent.
func ParseWatch(rawQuery, lastEventID string) (w service.Watch, initial bool, p *service.Problem) {
	var q query
	q.parse(rawQuery, setOf(pKey, pPrefix, pAfter, pInitial, pConsistency))
	w.Filter = watch.Filter{Key: q.values[pKey] + q.values[pPrefix], Prefix: q.has(pPrefix)}
	w.Resumes, w.After = q.has(pAfter), q.revision(pAfter)
	initial, w.Consistency = q.flag(pInitial, false), q.consistency()
	switch {
	case q.has(pKey) == q.has(pPrefix):
		q.fail(service.BadRequest.Because("give exactly one of key=K and prefix=P; an empty prefix watches every key"))
	case lastEventID != "":
		// A browser reconnects to the same URL. It has had the present keys, since
		// no id comes before the last of them.
		after, ok := parseRevision(lastEventID)
		if !ok {
			q.fail(service.BadRequest.Because("Last-Event-ID: %.64q is not a revision; repeat the last id of the stream", lastEventID))
		}
		w.Resumes, w.After, initial = true, after, false
	case initial && w.Resumes:
		q.fail(service.BadRequest.Because("initial=true starts from the present, and after from the past; give only one"))
	}
	return w, initial, q.problem
}

// AppendPresent appends the frame of a present key. It has no id, so that a client
// that is cut off among them starts again.
func AppendPresent(dst []byte, key string, r kv.Record) []byte {
	return buffer(dst).event(kv.Event{Revision: r.Revision, Changes: []kv.Change{{Key: key, Value: r.Value}}})
}

// AppendEvent appends the frame of one update.
func AppendEvent(dst []byte, e kv.Event) []byte {
	return buffer(dst).revision("id: ", e.Revision).raw("\n").event(e)
}

// AppendMark appends a frame which says that all up to a revision has been sent.
func AppendMark(dst []byte, through kv.Revision) []byte {
	return buffer(dst).revision("id: ", through).raw("\n\n")
}

// AppendFailure appends the frame that ends a stream.
func AppendFailure(dst []byte, p *service.Problem) []byte {
	return append(Refusal(p, append(dst, "event: error\ndata: "...)).Body, '\n')
}

func (b buffer) event(e kv.Event) buffer {
	b = b.revision(`data: {"revision":`, e.Revision).raw(`,"changes":[`)
	for _, c := range e.Changes {
		if c.Deleted {
			b = b.element().text(`{"type":"delete","key":`, c.Key).raw("}")
		} else {
			b = b.element().text(`{"type":"put","key":`, c.Key).value(c.Value).raw("}")
		}
	}
	return b.raw("]}\n\n")
}
