package server

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/auth"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/operation"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/watch"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// markInterval is how often a stream shows that it is alive.
	markInterval = 5 * time.Second
	// maxCutOff is how long streams outlast the majority. It rides out an election.
	maxCutOff  = 3 * time.Second
	cutOffPoll = 250 * time.Millisecond
)

// An alarm wakes all who listen at the time. One timer thus serves every watcher.
type alarm struct {
	mu   sync.Mutex
	next chan struct{}
}

func (a *alarm) listen() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next == nil {
		a.next = make(chan struct{})
	}
	return a.next
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next != nil {
		close(a.next)
		a.next = nil
	}
}

func (s *Server) checkCutOff() {
	if s.node.CutOffFor() > maxCutOff {
		s.cutOff.ring()
	}
}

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
	watcher := s.node.Watch(request.Filter, after)
	defer watcher.Close()
	out := stream{c.Writer}
	if p := s.follow(c, out, watcher, after); p != nil {
		s.metrics.count(p.Code)
		_, _ = out.Write(operation.AppendFailure(nil, p)) // The stream ends either way.
	}
	return nil
}

func beginEvents(c *gin.Context, after kv.Revision) {
	setType(c.Writer.Header(), eventsType)
	setRevision(c, after)
	c.Header("Cache-Control", "no-store")
	c.Header("X-Accel-Buffering", "no") // Or nginx would hold events back.
}

// follow sends events until the client goes, or returns why it cannot go on.
func (s *Server) follow(c *gin.Context, out stream, watcher *watch.Watcher, after kv.Revision) *operation.Problem {
	if _, err := out.Write(operation.AppendMark(nil, after)); err != nil {
		return nil
	}
	out.w.Flush()
	cutOff, marks := s.cutOff.listen(), time.NewTicker(markInterval)
	defer marks.Stop()
	for {
		mark := false
		select {
		case <-watcher.Wake():
		case <-marks.C:
			mark = true
		case <-cutOff:
			return operation.NotApplied.Because("this node has had no majority for %v, and may be missing changes; resume on another node", maxCutOff)
		case <-s.life.Done():
			return operation.ProblemOf(errClosing)
		case <-c.Request.Context().Done():
			return nil
		}
		events, through, err := watcher.Poll()
		if err != nil {
			return operation.ProblemOf(err)
		}
		if (len(events) > 0 || mark) && sendEvents(out, events, mark, through) != nil {
			return nil
		}
	}
}

func sendEvents(out stream, events []kv.Event, mark bool, through kv.Revision) error {
	frames := newScratch() // Borrowed only now, so that an idle watcher holds none.
	defer frames.free()
	for _, e := range events {
		frames.bytes = operation.AppendEvent(frames.bytes, e)
	}
	if mark {
		frames.bytes = operation.AppendMark(frames.bytes, through)
	}
	_, err := out.Write(frames.bytes)
	out.w.Flush()
	return err
}

// sendPresent begins a stream with the keys of one revision, which it returns. A
// cut must not wait for a client, so they are first copied: to memory if they are
// few, and else to a file. It aborts c if the stream breaks.
func (s *Server) sendPresent(c *gin.Context, request *operation.Watch) (kv.Revision, *operation.Problem) {
	var few piece
	var present io.Reader = &few
	revision, err := s.copyPresent(request, &few)
	if errors.Is(err, errPieceFull) {
		if p := s.limits.spools.take(1); p != nil {
			return 0, p
		}
		defer s.limits.spools.give(1)
		spool, err := s.node.Spool(func(cut *store.Cut, file io.Writer) error {
			buffered := bufio.NewWriterSize(file, pieceBytes)
			return errors.Join(request.WritePresent(cut, buffered), buffered.Flush())
		})
		if err != nil {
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
