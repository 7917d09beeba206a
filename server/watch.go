package server

import (
	"io"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
)

func (s *Server) watch(c *gin.Context, caller auth.Caller) *service.Problem {
	lastEventID, p := singleHeader(c.Request.Header, "Last-Event-Id")
	if p != nil {
		return p
	}
	request, p := httpapi.ParseWatch(c.Request.URL.RawQuery, lastEventID)
	if p != nil {
		return p
	}
	changes, p := s.service.Watch(caller, request.Watch)
	if p != nil {
		return p
	}
	defer changes.Close()
	out, client := stream{c.Writer}, c.Request.Context()
	switch {
	case c.Request.Method == http.MethodHead:
		beginEvents(c, changes.After())
		return nil
	case request.Initial:
		var broken error
		p := changes.Present(httpapi.AppendPresent, func(keys io.Reader) {
			beginEvents(c, changes.After())
			_, broken = io.Copy(out, keys)
		})
		if p != nil || broken != nil {
			return p
		}
	default:
		beginEvents(c, changes.After())
	}
	p = changes.Follow(client, s.feeds.of(request.Watch), eventStream{out})
	if client.Err() == nil { // A failed write ends that context too.
		s.metrics.count(p)
		_ = out.send(httpapi.AppendFailure(nil, p)) // The stream ends either way.
	}
	return nil
}

// feeds render events for all watchers: as they are, and with the items that they replaced.
type feeds struct{ plain, withPrevious *watch.Feed }

func newFeeds(s *service.Service) feeds {
	return feeds{s.NewFeed(httpapi.Event, service.NoPrevious), s.NewFeed(httpapi.Event, service.AllPrevious)}
}

func (f feeds) of(w service.Watch) *watch.Feed {
	if w.Previous {
		return f.withPrevious
	}
	return f.plain
}

// refuseWatch tells a browser of a passing problem in a stream that ends at once. Its
// EventSource then tries again, whereas any status but 200 would stop it for good.
func (s *Server) refuseWatch(c *gin.Context, p *service.Problem) {
	passing := p.Code == service.NotApplied || p.Code == service.Overloaded
	if !passing || !fromEventSource(c.Request) {
		s.refuse(c, p)
		return
	}
	s.metrics.count(p)
	setEventsType(c)
	_ = stream{c.Writer}.send(httpapi.AppendFailure(nil, p)) // It fails if the browser has gone.
}

// fromEventSource leaves out the programs that merely accept events, since they can
// read a status. Browsers send Sec-Fetch-Mode only to HTTPS and to loopback.
func fromEventSource(r *http.Request) bool {
	return r.Header.Get("Accept") == eventsType[0] && (r.Header["Sec-Fetch-Mode"] != nil || strings.HasPrefix(r.UserAgent(), "Mozilla/"))
}

func beginEvents(c *gin.Context, after kv.Revision) {
	setEventsType(c)
	setRevision(c, after)
}

func setEventsType(c *gin.Context) {
	setType(c.Writer.Header(), eventsType)
	c.Header("X-Accel-Buffering", "no") // Or nginx would hold events back.
}

// An eventStream is the sink of a client of Server-Sent Events.
type eventStream struct{ out stream }

func (e eventStream) Send(frames [][]byte) error { return e.out.send(frames...) }

func (e eventStream) Mark(through kv.Revision) error {
	return e.out.send(httpapi.AppendMark(nil, through))
}
