package server

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/store"
)

// maxGathering is how many watches copy their present keys at once, since each renders
// whole values. The rest wait their turn, which depends on no client.
const maxGathering = 8

func (s *Server) watch(c *gin.Context, grant auth.Grant) *operation.Problem {
	lastEventID, p := singleHeader(c.Request.Header, "Last-Event-Id")
	if p != nil {
		return p
	}
	request, p := operation.ParseWatch(c.Request.URL.RawQuery, lastEventID, grant)
	if p != nil {
		return p
	}
	if p := s.limits.watchers.take(1); p != nil {
		return p
	}
	defer s.limits.watchers.give(1)
	if err := s.node.Sync(replica.Everything, request.Consistency); err != nil {
		return operation.ProblemOf(err)
	}

	after, p := s.startOf(&request)
	if p != nil {
		return p
	}
	switch {
	case c.Request.Method == http.MethodHead:
		beginEvents(c, after)
		return nil
	case request.Initial:
		after, p = s.sendPresent(c, &request)
		if p != nil || c.IsAborted() {
			return p
		}
	default:
		beginEvents(c, after)
	}
	out, client := stream{c.Writer}, c.Request.Context()
	err := s.follow(client, request.Filter, after, eventStream{out})
	if client.Err() == nil { // A failed write ends that context too.
		p := operation.ProblemOf(err)
		s.metrics.count(p.Code)
		_ = out.send(operation.AppendFailure(nil, p)) // The stream ends either way.
	}
	return nil
}

// startOf returns the revision after which a watch begins.
func (s *Server) startOf(request *operation.Watch) (kv.Revision, *operation.Problem) {
	now := s.node.Store().Revision()
	if !request.Resumes {
		return now, nil
	}
	// This node has every revision that a client can have seen. To wait for a later
	// one would be to skip the changes until then.
	if request.After > now {
		return 0, operation.HistoryGone.Because("revision %d is not in this cluster's history, which ends at %d; start again with initial=true", request.After, now)
	}
	if _, _, err := s.node.Store().History(request.After, 0); err != nil {
		return 0, operation.ProblemOf(err)
	}
	return request.After, nil
}

// refuseWatch tells a browser of a passing problem in a stream that ends at once. Its
// EventSource then tries again, whereas any status but 200 would stop it for good.
func (s *Server) refuseWatch(c *gin.Context, p *operation.Problem) {
	passing := p.Code == operation.NotApplied || p.Code == operation.Overloaded
	if !passing || !fromEventSource(c.Request) {
		s.refuse(c, p)
		return
	}
	s.metrics.count(p.Code)
	setEventsType(c)
	_ = stream{c.Writer}.send(operation.AppendFailure(nil, p)) // It fails if the browser has gone.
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

// sendPresent begins a stream with the keys of one revision, which it returns. A
// cut must not wait for a client, so they are first copied: to memory if they are
// few, and else to a file. It aborts c if the stream breaks.
func (s *Server) sendPresent(c *gin.Context, request *operation.Watch) (kv.Revision, *operation.Problem) {
	few := piece{room: smallBytes}
	if s.limits.eventBytes.take(pieceBytes) == nil {
		defer s.limits.eventBytes.give(pieceBytes)
		few.room = pieceBytes
	}
	var present io.Reader = &few
	revision, err := s.copyPresent(request, &few)
	if errors.Is(err, errPieceFull) {
		// The file takes the place of a connection among those that may be open.
		if p := s.limits.connections.take(1); p != nil {
			return 0, p
		}
		defer s.limits.connections.give(1)
		loan := &loan{from: &s.limits.spoolBytes}
		defer loan.repay()
		spool, err := s.spoolPresent(request, loan)
		if errors.Is(err, errNoCredit) {
			return 0, loan.from.exhausted()
		} else if err != nil {
			return 0, operation.ProblemOf(err)
		}
		defer spool.Close()
		present, revision = spool, spool.Revision
	} else if err != nil {
		return 0, operation.ProblemOf(err)
	}
	beginEvents(c, revision)
	if _, err := io.Copy(stream{c.Writer}, present); err != nil {
		c.Abort()
	}
	return revision, nil
}

func (s *Server) copyPresent(request *operation.Watch, to io.Writer) (kv.Revision, error) {
	s.gathering <- struct{}{}
	defer func() { <-s.gathering }()
	cut, err := s.node.Store().Cut()
	if err != nil {
		return 0, err
	}
	defer cut.Close()
	return cut.Revision(), request.WritePresent(cut, to)
}

func (s *Server) spoolPresent(request *operation.Watch, loan *loan) (*node.Spool, error) {
	s.gathering <- struct{}{}
	defer func() { <-s.gathering }()
	return s.node.Spool(func(cut *store.Cut, file io.Writer) error {
		buffered := bufio.NewWriterSize(io.MultiWriter(loan, file), pieceBytes)
		return errors.Join(request.WritePresent(cut, buffered), buffered.Flush())
	})
}

var errPieceFull = errors.New("more than one piece")

// A piece is a buffer that refuses to grow past its room.
type piece struct {
	bytes.Buffer
	room int
}

func (p *piece) Write(b []byte) (int, error) {
	if p.Len()+len(b) > p.room {
		return 0, errPieceFull
	}
	return p.Buffer.Write(b)
}

var errNoCredit = errors.New("the budget is exhausted")

// A loan borrows each byte that is written to it. The only borrower may exceed
// the budget, or else a large enough prefix could never be watched.
type loan struct {
	from  *budget
	bytes int64
}

func (l *loan) Write(b []byte) (int, error) {
	l.bytes += int64(len(b))
	if l.from.used.Add(int64(len(b))) > max(l.from.size, l.bytes) {
		return 0, errNoCredit
	}
	return len(b), nil
}

func (l *loan) repay() { l.from.used.Add(-l.bytes) }
