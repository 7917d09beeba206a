package etcd

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/service/watch"
)

// progressInterval is how often a quiet watch is told of the revision, if it has asked for that.
const progressInterval = 5 * time.Second

// A watchID tells the watches of one stream apart.
type watchID int64

// noWatch is on an answer to the whole stream, and on the refusal of a watch.
const noWatch watchID = -1

type watchService struct{ pb.UnimplementedWatchServer }

// A watchStream serves all the watches of one stream, on the handler's goroutine.
type watchStream struct {
	*call
	stream  pb.Watch_WatchServer
	watches map[watchID]*watcher
	nextID  watchID
	// limit is kv.Present, unless the client waits to hear that all its watches have reached
	// it. None goes beyond it until then, or the client would resume from before what it has seen.
	limit kv.Revision
	due   dueWatchers
}

// A watcher is one watch of a stream.
type watcher struct {
	*service.Stream
	id                  watchID
	feed                *watch.Feed
	fragments, progress bool
	// start is the revision that it asked for, if any.
	start int64
	// through is the revision up to which it has been sent everything.
	through kv.Revision
	// busy is set if it has been sent events since the last progressInterval began.
	busy bool
}

// dueWatchers are those that may have something to send. The hub adds to them.
type dueWatchers struct {
	mu   sync.Mutex
	set  map[*watcher]struct{}
	wake watch.Bell
}

func (d *dueWatchers) add(w *watcher) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.set[w] = struct{}{}
	d.wake.Ring()
}

func (d *dueWatchers) take() []*watcher {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer clear(d.set)
	return slices.Collect(maps.Keys(d.set))
}

func (watchService) Watch(stream pb.Watch_WatchServer) (err error) {
	s := &watchStream{
		call: callOf(stream.Context()), stream: stream, watches: make(map[watchID]*watcher), limit: kv.Present,
		due: dueWatchers{set: make(map[*watcher]struct{}), wake: watch.NewBell()},
	}
	defer s.close()
	ctx, end := s.service.Lasting(stream.Context(), s.caller, true)
	defer end()
	for requests, ticks := receive(ctx, stream.Recv, 0), time.Tick(progressInterval); err == nil; {
		select {
		case r, open := <-requests:
			if !open {
				requests = nil
			}
			err = s.handle(r)
		case <-s.due.wake:
			err = s.serveDue()
		case <-ticks:
			err = s.reassure()
		case <-ctx.Done():
			err = s.explainEnd(ctx, stream.Context())
		}
	}
	return err
}

func (s *watchStream) close() {
	for _, w := range s.watches {
		w.Close()
	}
}

func (s *watchStream) handle(r *pb.WatchRequest) error {
	switch {
	case r.GetCreateRequest() != nil:
		return s.create(r.GetCreateRequest())
	case r.GetCancelRequest() != nil:
		if w := s.watches[watchID(r.GetCancelRequest().WatchId)]; w != nil {
			return s.cancel(w, new(pb.WatchResponse))
		}
	case r.GetProgressRequest() != nil && len(s.watches) > 0:
		s.limit = s.service.Revision()
		s.wakeAll()
	}
	return nil
}

func (s *watchStream) wakeAll() {
	for _, w := range s.watches {
		s.due.add(w)
	}
}

func (s *watchStream) create(r *pb.WatchCreateRequest) error {
	if len(r.Key) == 0 {
		r.Key = []byte{0}
	}
	id, span := watchID(r.WatchId), spanOf(r.Key, r.RangeEnd)
	switch {
	case r.StartRevision < 0:
		return s.refuse(rpctypes.ErrCompacted.Error())
	case span.Empty():
		return s.refuse("mvcc: watcher range is empty")
	case id != 0 && s.watches[id] != nil:
		return s.refuse("mvcc: duplicate watch ID provided on the WatchStream")
	}
	after := kv.Revision(min(max(r.StartRevision, 1)-1, int64(kv.MaxRevision)))
	w := &watcher{feed: s.feeds[styleOf(r)], fragments: r.Fragment, progress: r.ProgressNotify, start: r.StartRevision}
	admitted, p := s.service.Watch(s.caller, service.Watch{Span: span, Resumes: r.StartRevision > 0, After: after, Etcd: true}, func() { s.due.add(w) })
	switch {
	case p == nil, p.Code == service.HistoryGone:
	case p.Code == service.NotApplied:
		return s.explain(p)
	default:
		return s.refuse(s.explain(p).Error())
	}
	if id == 0 {
		id = s.freeID()
	}
	created := &pb.WatchResponse{Header: s.presentHeader(), WatchId: int64(id), Created: true}
	if p != nil {
		return cmp.Or(s.stream.Send(created), s.sendCancel(id, compacted(p)))
	}
	if r.StartRevision == 0 { // A client that loses the stream resumes from here.
		created.Header = s.header(admitted.After())
	}
	w.Stream, w.id, w.through, s.watches[id] = admitted, id, admitted.After(), w
	if s.limit != kv.Present {
		s.limit = s.service.Revision()
		s.wakeAll()
	}
	return s.stream.Send(created)
}

func (s *watchStream) freeID() watchID {
	for s.watches[s.nextID] != nil {
		s.nextID++
	}
	s.nextID++
	return s.nextID - 1
}

func (s *watchStream) refuse(reason string) error {
	return s.stream.Send(&pb.WatchResponse{Header: s.presentHeader(), WatchId: int64(noWatch), Created: true, Canceled: true, CancelReason: reason})
}

// compacted names the lowest revision at which a watch can start.
func compacted(p *service.Problem) *pb.WatchResponse {
	return &pb.WatchResponse{CompactRevision: int64(*p.Oldest) + 1}
}

func (s *watchStream) cancel(w *watcher, why *pb.WatchResponse) error {
	w.Close()
	delete(s.watches, w.id)
	s.due.wake.Ring() // A request for progress may have been waiting for it.
	return s.sendCancel(w.id, why)
}

func (s *watchStream) sendCancel(id watchID, why *pb.WatchResponse) error {
	why.Header, why.WatchId, why.Canceled = s.presentHeader(), int64(id), true
	return s.stream.Send(why)
}

// serveDue gives each watch that is due one step, so that none keeps the others waiting.
func (s *watchStream) serveDue() error {
	for _, w := range s.due.take() {
		if s.watches[w.id] == w {
			if err := s.step(w); err != nil {
				return err
			}
		}
	}
	if s.limit == kv.Present {
		return nil
	}
	return s.reportProgress()
}

func (s *watchStream) step(w *watcher) (err error) {
	through, p := w.Step(w.feed, s.limit, func(frames [][]byte) error {
		err = s.sendFrames(w, frames)
		return err
	})
	w.through = through
	switch {
	case err != nil:
		return err
	case p != nil && p.Code == service.HistoryGone:
		return s.cancel(w, compacted(p))
	case p != nil && p.Code == service.TooLarge:
		return s.cancel(w, &pb.WatchResponse{CancelReason: p.Detail})
	}
	return s.explain(p)
}

// sendFrames packs whole updates into messages. Only a watch that allows fragments has one split.
func (s *watchStream) sendFrames(w *watcher, frames [][]byte) error {
	var fields [][]byte
	size, charged := 0, slices.ContainsFunc(frames, func(f []byte) bool { return len(f) > budget.SmallBytes })
	for i := range frames {
		f := frame(frames[i])
		send := func(fragment bool, fields ...[]byte) error {
			w.busy = true
			head := &pb.WatchResponse{Header: s.header(f.revision()), WatchId: int64(w.id), Fragment: fragment}
			return s.stream.SendMsg(&parcel{message: head, fields: fields, charged: charged})
		}
		events := f.events()
		for w.fragments && len(events) > chunkBytes {
			fragment, rest := cutFragment(events)
			if len(rest) == 0 {
				break
			}
			if err := send(true, fragment); err != nil {
				return err
			}
			events = rest
		}
		fields, size = append(fields, events), size+len(events)
		if size > 0 && (i == len(frames)-1 || size+len(frames[i+1]) > chunkBytes) {
			if err := send(false, fields...); err != nil {
				return err
			}
			fields, size = nil, 0
		}
	}
	return nil
}

// reportProgress answers a request for progress once all watches have reached the limit. As in
// etcd, the request lapses if one of them has yet to start.
func (s *watchStream) reportProgress() error {
	limit, started := s.limit, len(s.watches) > 0
	for _, w := range s.watches {
		if w.through < limit {
			return nil
		}
		started = started && w.start <= shown(limit)
	}
	s.limit = kv.Present
	s.wakeAll()
	if !started {
		return nil
	}
	return s.stream.Send(&pb.WatchResponse{Header: s.header(limit), WatchId: int64(noWatch)})
}

// reassure tells each quiet watch that wants it how far it has come.
func (s *watchStream) reassure() error {
	for _, w := range s.watches {
		if !w.progress {
			continue
		}
		if err := s.step(w); err != nil {
			return err
		}
		if !w.busy && s.watches[w.id] == w && w.start <= shown(s.service.Revision()) {
			if err := s.stream.Send(&pb.WatchResponse{Header: s.header(w.through), WatchId: int64(w.id)}); err != nil {
				return err
			}
		}
		w.busy = false
	}
	return nil
}
