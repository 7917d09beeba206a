package operation

import (
	"io"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/watch"
	"github.com/latchkey-kv/latchkey/store"
)

// A Watch is a request for a stream of changes.
type Watch struct {
	watch.Filter
	// Resumes is set if the stream starts After a revision, and not now.
	Resumes bool
	After   kv.Revision
	// Initial asks for the present keys first. It excludes Resumes.
	Initial     bool
	Consistency node.Consistency
}

// ParseWatch reads a watch. lastEventID is empty if that header is absent.
func ParseWatch(rawQuery, lastEventID string, grant auth.Grant) (Watch, *Problem) {
	var q query
	q.parse(rawQuery, setOf(pKey, pPrefix, pAfter, pInitial, pConsistency))
	w := Watch{
		Filter:  watch.Filter{Key: q.name(pKey) + q.name(pPrefix), Prefix: q.has(pPrefix)},
		Resumes: q.has(pAfter), After: q.revision(pAfter), Initial: q.flag(pInitial, false), Consistency: q.consistency(),
	}
	switch {
	case q.has(pKey) == q.has(pPrefix):
		q.fail(BadRequest.Because("give exactly one of key=K and prefix=P; an empty prefix watches every key"))
	case w.Consistency == node.Stale:
		q.fail(BadRequest.Because("a watch cannot be stale, since its silence must mean that nothing changed; use lease or quorum"))
	case lastEventID != "":
		// A browser reconnects to the same URL. It has had the present keys, since
		// no id comes before the last of them.
		after, ok := parseRevision(lastEventID)
		if w.Resumes, w.After, w.Initial = true, after, false; !ok {
			q.fail(BadRequest.Because("Last-Event-ID: %.64q is not a revision; repeat the last id of the stream", lastEventID))
		}
	case w.Initial && w.Resumes:
		q.fail(BadRequest.Because("initial=true starts from the present, and after from the past; give only one"))
	}
	q.fail(checkReach(grant, w.Key))
	return w, q.problem
}

// WritePresent writes an event for each of w's keys in a cut. They have no id,
// so that a client that is cut off among them starts again.
func (w *Watch) WritePresent(cut *store.Cut, out io.Writer) error {
	var b buffer
	var failed error
	put := func(k kv.Key, r kv.Record) bool {
		b = b[:0].event(kv.Event{Revision: r.Revision, Changes: []kv.Change{{Key: k.Name(), Value: r.Value}}})
		_, failed = out.Write(b)
		return failed == nil
	}
	if err := cut.Read(func(records kv.Scanner) {
		if k := kv.Data.Key(w.Key); w.Prefix {
			records.Scan(k, kv.Data.Key(""), put)
		} else if r := records.Record(k); r.Exists() {
			put(k, r)
		}
	}); err != nil {
		return err
	}
	return failed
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
func AppendFailure(dst []byte, p *Problem) []byte {
	return append(p.Result(append(dst, "event: error\ndata: "...)).Body, '\n')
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
