package server

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/store"
)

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

	after := s.node.Store().Revision()
	switch {
	case request.Initial:
		if after, p = s.sendPresent(c, &request); p != nil || c.IsAborted() {
			return p
		}
	case request.Resumes && request.After > after:
		// This node has every revision that a client can have seen. To wait for a
		// later one would be to skip the changes until then.
		return operation.HistoryGone.Because("revision %d is not in this cluster's history, which ends at %d; start again with initial=true", request.After, after)
	case request.Resumes:
		if _, _, err := s.node.Store().History(request.After, 0); err != nil {
			return operation.ProblemOf(err)
		}
		after = request.After
		fallthrough
	default:
		beginEvents(c, after)
	}
	f := &feed{Server: s, out: stream{c.Writer}, filter: request.Filter, sent: after, watcher: s.node.Watch(request.Filter, after)}
	defer func() { f.watcher.Close() }()
	if p := f.run(c.Request.Context()); p != nil {
		s.metrics.count(p.Code)
		_, _ = f.out.Write(operation.AppendFailure(nil, p)) // The stream ends either way.
	}
	return nil
}

func beginEvents(c *gin.Context, after kv.Revision) {
	setType(c.Writer.Header(), eventsType)
	setRevision(c, after)
	c.Header("Cache-Control", "no-store")
	c.Header("X-Accel-Buffering", "no") // Or nginx would hold events back.
}

// sendPresent begins a stream with the keys of one revision, which it returns. A
// cut must not wait for a client, so they are first copied: to memory if they are
// few, and else to a file. It aborts c if the stream breaks.
func (s *Server) sendPresent(c *gin.Context, request *operation.Watch) (kv.Revision, *operation.Problem) {
	var few piece
	var present io.Reader = &few
	revision, err := s.copyPresent(request, &few)
	if errors.Is(err, errPieceFull) {
		loan := &loan{from: &s.limits.spoolBytes}
		defer loan.repay()
		spool, err := s.node.Spool(func(cut *store.Cut, file io.Writer) error {
			buffered := bufio.NewWriterSize(io.MultiWriter(loan, file), pieceBytes)
			return errors.Join(request.WritePresent(cut, buffered), buffered.Flush())
		})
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
	cut, err := s.node.Store().Cut()
	if err != nil {
		return 0, err
	}
	defer cut.Close()
	return cut.Revision(), request.WritePresent(cut, to)
}

var errPieceFull = errors.New("more than one piece")

// A piece is a buffer that holds pieceBytes at most.
type piece struct{ bytes.Buffer }

func (p *piece) Write(b []byte) (int, error) {
	if p.Len()+len(b) > pieceBytes {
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
