package httpapi

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
)

// markInterval is how often a stream shows that it is alive.
const markInterval = 5 * time.Second

// A Watch is a request for a stream of changes.
type Watch struct {
	service.Watch
	// Initial asks for the present keys first.
	Initial bool
}

// ParseWatch reads a watch. lastEventID is empty if that header is absent.
func ParseWatch(rawQuery, lastEventID string) (w Watch, p *service.Problem) {
	q := queryOf(rawQuery, pKey, pPrefix, pAfter, pInitial, pConsistency, pPrevious, pBinaryKeys)
	w.Key, w.Prefix = q.filter()
	w.Previous = q.flag(pPrevious, false)
	after := q.moment(pAfter)
	w.Resumes, w.After, w.Time = q.has(pAfter), after.Revision, after.Time
	w.Initial, w.Consistency = q.flag(pInitial, false), q.consistency()
	switch {
	case lastEventID != "":
		// A browser reconnects to the same URL. It has had the present keys, since
		// no id comes before the last of them.
		after, ok := parseRevision(lastEventID)
		if !ok {
			q.fail(service.BadRequest.Because("Last-Event-ID: %.64q is not a revision; repeat the last id of the stream", lastEventID))
		}
		w.Resumes, w.After, w.Time, w.Initial = true, after, time.Time{}, false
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

// failure returns the frame that ends a stream.
func failure(p *service.Problem) []byte {
	return append(Refusal(p, []byte("event: error\ndata: ")).Body, '\n')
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

func (a *API) watch(c *gin.Context, caller auth.Caller) *service.Problem {
	lastEventID, p := singleHeader(c.Request.Header, "Last-Event-Id")
	if p != nil {
		return p
	}
	request, p := ParseWatch(c.Request.URL.RawQuery, lastEventID)
	if p != nil {
		return p
	}
	due := watch.NewBell()
	changes, p := a.Service.Watch(caller, request.Watch, due.Ring)
	if p != nil {
		return p
	}
	defer changes.Close()
	setEventsType(c)
	setRevision(c, changes.After())
	if c.Request.Method == http.MethodHead {
		return nil
	}
	out, client := stream{c.Writer}, c.Request.Context()
	ctx, end := a.Service.Lasting(client, caller, true)
	defer end()
	if request.Initial {
		p = changes.Present(ctx, AppendPresent, func(keys []byte) error { return out.send(keys) })
	}
	mark := func(through kv.Revision) *service.Problem { // All up to there has been sent.
		return service.ProblemOf(out.send(buffer(nil).revision("id: ", through).raw("\n\n")))
	}
	if p == nil {
		p = mark(changes.After())
	}
	feed, send := a.feeds[request.Previous], func(frames [][]byte) error { return out.send(frames...) }
	for marks := time.Tick(markInterval); p == nil; {
		select {
		case <-due:
			_, p = changes.Step(feed, kv.Present, send)
		case <-marks:
			var through kv.Revision
			if through, p = changes.Step(feed, kv.Present, send); p == nil {
				p = mark(through)
			}
		case <-ctx.Done():
			p = service.ProblemOf(context.Cause(ctx))
		}
	}
	if client.Err() == nil { // A failed write ends that context too.
		a.metrics.count(p)
		_ = out.send(failure(p)) // The stream ends either way.
	}
	return nil
}

// feeds render events for all watchers, by whether they ask for the items that were replaced.
type feeds map[bool]*watch.Feed

func newFeeds(s *service.Service) feeds {
	return feeds{false: s.NewFeed(Event, service.NoPrevious), true: s.NewFeed(Event, service.AllPrevious)}
}

// refuseWatch tells a browser of a passing problem in a stream that ends at once. Its
// EventSource then tries again, whereas any status but 200 would stop it for good.
func (a *API) refuseWatch(c *gin.Context, p *service.Problem) {
	passing := p.Code == service.NotApplied || p.Code == service.Overloaded
	if !passing || !fromEventSource(c.Request) {
		a.refuse(c, p)
		return
	}
	a.metrics.count(p)
	setEventsType(c)
	_ = stream{c.Writer}.send(failure(p)) // It fails if the browser has gone.
}

// fromEventSource leaves out the programs that merely accept events, since they can
// read a status. Browsers send Sec-Fetch-Mode only to HTTPS and to loopback.
func fromEventSource(r *http.Request) bool {
	return r.Header.Get("Accept") == eventsType[0] && (r.Header["Sec-Fetch-Mode"] != nil || strings.HasPrefix(r.UserAgent(), "Mozilla/"))
}

func setEventsType(c *gin.Context) {
	setType(c.Writer.Header(), eventsType)
	c.Header("X-Accel-Buffering", "no") // Or nginx would hold events back.
}
