package httpapi

import (
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// A Watch is a request for a stream of changes.
type Watch struct {
	service.Watch
	// Initial asks for the present keys first.
	Initial bool
}

// ParseWatch reads a watch. lastEventID is empty if that header is absent.
func ParseWatch(rawQuery, lastEventID string) (w Watch, p *service.Problem) {
	var q query
	q.parse(rawQuery, setOf(pKey, pPrefix, pAfter, pInitial, pConsistency, pPrevious, pBinaryKeys))
	w.Filter, w.Previous = q.filter(), q.flag(pPrevious, false)
	w.Resumes, w.After = q.has(pAfter), q.revision(pAfter)
	w.Initial, w.Consistency = q.flag(pInitial, false), q.consistency()
	switch {
	case lastEventID != "":
		// A browser reconnects to the same URL. It has had the present keys, since
		// no id comes before the last of them.
		after, ok := parseRevision(lastEventID)
		if !ok {
			q.fail(service.BadRequest.Because("Last-Event-ID: %.64q is not a revision; repeat the last id of the stream", lastEventID))
		}
		w.Resumes, w.After, w.Initial = true, after, false
	case w.Initial && w.Resumes:
		q.fail(service.BadRequest.Because("initial=true starts from the present, and after from the past; give only one"))
	}
	return w, q.problem
}

// AppendPresent appends the frame of a present key. It has no id, so that a client
// that is cut off among them starts again.
func AppendPresent(dst []byte, key string, r kv.Record) []byte {
	return buffer(dst).event(kv.Event{Revision: r.Revision, Changes: []kv.Change{{Key: key, Value: r.Value}}})
}

// Event returns the frame of one update.
func Event(e kv.Event) []byte { return buffer(nil).revision("id: ", e.Revision).raw("\n").event(e) }

// AppendMark appends a frame which says that all up to a revision has been sent.
func AppendMark(dst []byte, through kv.Revision) []byte {
	return buffer(dst).revision("id: ", through).raw("\n\n")
}

// AppendFailure appends the frame that ends a stream.
func AppendFailure(dst []byte, p *service.Problem) []byte {
	return append(Refusal(p, append(dst, "event: error\ndata: "...)).Body, '\n')
}

func (b buffer) event(e kv.Event) buffer {
	return b.revision(`data: {"revision":`, e.Revision).changes(e.Changes, true).raw("}\n\n")
}

func (b buffer) changes(changes []kv.Change, withValues bool) buffer {
	b = b.raw(`,"changes":[`)
	for _, c := range changes {
		switch {
		case c.Deleted:
			b = b.element().raw(`{"type":"delete",`).key(c.Key)
		case withValues:
			b = b.element().raw(`{"type":"put",`).key(c.Key).value(c.Value)
		default:
			b = b.element().raw(`{"type":"put",`).key(c.Key).count(`,"size":`, len(c.Value))
		}
		if c.Previous != nil {
			b = b.raw(`,"previous":`).item(c.Key, c.Previous, withValues).raw("}")
		}
		b = b.raw("}")
	}
	return b.raw("]")
}
