package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"time"
)

const (
	// watchSilence is how long a stream may be silent. A node speaks every 5 s.
	watchSilence = 7 * time.Second
	// watchPause separates one stream from the next.
	watchPause = 50 * time.Millisecond
	// maxEventBytes bounds one event. A prefix delete names every key that it removes.
	maxEventBytes = 1 << 30
)

// An Event is what one update did to the watched keys.
type Event struct {
	Revision Revision
	Changes  []Change
	// Initial marks the first event of a watch with the Initial option. Its changes
	// are all the keys that were present at Revision, and may be none.
	Initial bool
}

// A Change is a key's new value, or its deletion.
type Change struct {
	Key     string
	Value   []byte
	Deleted bool
	// Previous is the item that the change replaced, in a history or in a watch with the
	// Previous option. It is nil if the key is new.
	Previous *Item
}

// A WatchOption says where a watch starts, or what it yields.
type WatchOption struct{ apply func(*watcher) }

// After starts a watch with the first update after revision r.
func After(r Revision) WatchOption {
	return WatchOption{func(w *watcher) { w.after, w.placed = r, true }}
}

// Initial starts a watch with one event that holds all the present keys.
func Initial() WatchOption { return WatchOption{func(w *watcher) { w.initial = true }} }

// Previous gives each change of a watch the item that it replaced.
func Previous() WatchOption { return WatchOption{func(w *watcher) { w.previous = true }} }

// Watch yields the changes to a key in order, none lost and none repeated. Without
// an option it starts once the loop over it has reached a node. It moves to another
// node by itself when one fails, or is silent for seven seconds.
//
// Unless the loop breaks, the last thing yielded is an error: the context's;
// ErrHistoryGone, if it has fallen too far behind; ErrTooLarge, if an event is too large
// to send; or ErrNotApplied, if no node has served it for Config.Timeout.
func (c *Client) Watch(ctx context.Context, key string, options ...WatchOption) iter.Seq2[Event, error] {
	return c.watch(ctx, "/v1/watch?key="+url.QueryEscape(key), options)
}

// WatchPrefix is Watch for all the keys that begin with prefix.
func (c *Client) WatchPrefix(ctx context.Context, prefix string, options ...WatchOption) iter.Seq2[Event, error] {
	return c.watch(ctx, "/v1/watch?prefix="+url.QueryEscape(prefix), options)
}

func (c *Client) watch(ctx context.Context, target string, options []WatchOption) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := c.untilClosed(ctx)
		defer cancel()
		w := watcher{client: c, target: target, yield: yield}
		for _, o := range options {
			if o.apply != nil {
				o.apply(&w)
			}
		}
		if err := w.run(ctx); err != nil {
			yield(Event{}, err)
		}
	}
}

// A watcher is one loop over a watch.
type watcher struct {
	client *Client
	target string
	yield  func(Event, error) bool
	// after is the revision up to which everything has been yielded, if placed.
	after  Revision
	placed bool
	// initial is set until the present keys have been yielded.
	initial  bool
	previous bool
	// Since a stream last served, refusals counts the nodes that could not go on from
	// after, and failingSince is when the first stream ended.
	refusals     int
	failingSince time.Time
}

var errLoopEnded = errors.New("the loop has ended")

// run follows one stream after another. It returns nil if the loop breaks.
func (w *watcher) run(ctx context.Context) error {
	c := w.client
	for {
		res, err := c.do(ctx, w.request())
		if err == nil {
			err = w.follow(res.stream)
		} else if !errors.Is(err, ErrHistoryGone) {
			return err
		}
		switch {
		case errors.Is(err, errLoopEnded):
			return nil
		case errors.Is(err, ErrTooLarge):
			return err
		case errors.Is(err, ErrHistoryGone):
			// A node that caught up from a snapshot has less history than the rest.
			if w.refusals++; w.refusals >= len(c.nodes) {
				return err
			}
		}
		if !sleep(ctx, watchPause) {
			continue // To fail as any call does.
		}
		c.moveOn(res.from)
		if w.failingSince.IsZero() {
			w.failingSince = time.Now()
		} else if time.Since(w.failingSince) > c.timeout {
			return &failure{outcome: ErrNotApplied, text: fmt.Sprintf("not served: the watch keeps breaking (%s: %v)", res.from.name(), err)}
		}
	}
}

func (w *watcher) request() request {
	req := read(w.target, alone)
	req.streamed = true
	if w.previous {
		req.target += "&previous=true"
	}
	if w.placed {
		req.target += "&after=" + w.after.text()
	}
	if w.initial {
		// A node of an earlier release gathers the keys before it answers.
		req.target, req.manner = req.target+"&initial=true", slow
	}
	return req
}

// follow yields a stream's events until it breaks.
func (w *watcher) follow(s *stream) error {
	defer s.Close()
	s.conn.limits = limits{patience: watchSilence}
	lines := bufio.NewScanner(s)
	lines.Buffer(nil, maxEventBytes)
	// The present keys are held back until all have come. If the stream breaks
	// first, the next one starts afresh, and the caller never sees a mixture.
	var changes []Change
	for ids := 0; ; {
		f, err := readFrame(lines)
		// A node opens with a mark even if it then refuses to go on, which is no service.
		if _, refused := errors.AsType[*Error](err); ids > 1 || ids == 1 && !refused {
			w.refusals, w.failingSince = 0, time.Time{}
		}
		if err != nil {
			return err
		}
		changes = append(changes, f.changes...)
		if !f.hasID {
			continue
		}
		event := Event{f.id, changes, w.initial}
		news := w.initial || len(changes) > 0 && (!w.placed || f.id > w.after)
		w.after, w.placed, w.initial = max(w.after, f.id), true, false
		changes, ids = nil, ids+1
		if news && !w.yield(event, nil) {
			return errLoopEnded
		}
	}
}

// A frame is one Server-Sent Event.
type frame struct {
	id      Revision
	hasID   bool
	changes []Change
}

// readFrame returns a frame only once its closing blank line has come.
func readFrame(lines *bufio.Scanner) (f frame, err error) {
	failed := false
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			return f, nil
		}
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			failed = string(value) == "error"
		case "id":
			var id uint64
			id, err = strconv.ParseUint(string(value), 10, 64)
			f.id, f.hasID = Revision(id), true
		case "data":
			if failed {
				return f, (&response{body: value}).refusal()
			}
			f.changes, err = decodeChanges(value)
		}
		if err != nil {
			return f, err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return f, &Error{Code: "too_large", Detail: fmt.Sprintf("an event has more than %d MiB; watch a longer prefix, or start again with Initial", maxEventBytes>>20)}
	}
	if lines.Err() != nil {
		return f, lines.Err()
	}
	return f, errors.New("the stream ended")
}

func decodeChanges(data []byte) ([]Change, error) {
	var event eventJSON
	err := json.Unmarshal(data, &event)
	return event.changes(), err
}

type eventJSON struct {
	Revision Revision `json:"revision"`
	Changes  []struct {
		Type string `json:"type"`
		keyJSON
		valueJSON
		Previous *itemJSON `json:"previous"`
	} `json:"changes"`
}

func (j *eventJSON) changes() []Change {
	changes := make([]Change, len(j.Changes))
	for i, c := range j.Changes {
		changes[i] = Change{Key: c.key(), Value: c.bytes(), Deleted: c.Type == "delete"}
		if c.Previous != nil {
			changes[i].Previous = new(c.Previous.item(j.Revision - 1))
		}
	}
	return changes
}
