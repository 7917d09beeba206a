package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

const (
	// firstPatience is how long a node may be silent before the next is tried. A
	// frozen node accepts connections, so only silence gives it away.
	firstPatience = time.Second
	// solePatience applies when there is no next node. A live one answers in 5 s.
	solePatience = 6 * time.Second
	// patiencePerByte gives a large body time to leave: a second for each MiB.
	patiencePerByte = time.Microsecond
	// strangerTimeout ends a call that has no deadline, if the client has never
	// reached a node and still cannot connect: the endpoints are probably wrong.
	strangerTimeout = 2 * time.Second
	// repeatWindow ends the repeats of a write well before the cluster forgets its
	// idempotency key.
	repeatWindow = 4 * time.Minute
	// sharedWindow is how long those repeats may share a batch, all of whose writes are
	// taken to be as old as its oldest.
	sharedWindow = 3 * time.Second

	// lastCall is the least time to spare with which a write tries the nodes again.
	lastCall = 100 * time.Millisecond

	firstPause = 10 * time.Millisecond
	maxPause   = 500 * time.Millisecond
)

// A manner is how a request travels.
type manner uint8

const (
	// batchable requests may share a batch.
	batchable manner = iota
	// alone is for requests that a batch cannot carry, or that would slow it.
	alone
	// slow requests may take as long as their node stays alive.
	slow
)

// A request is a message, and how to see it through.
type request struct {
	message
	manner manner
	// streamed leaves the body of a success to be read from response.stream.
	streamed bool
	// patience, if set, replaces the client's.
	patience time.Duration
	// queueUntil makes each attempt ask to wait for a lock until then.
	queueUntil time.Time
	// tidying lets the request run while the client closes.
	tidying bool
}

func read(target string, m manner) request {
	return request{message: message{method: http.MethodGet, target: target}, manner: m}
}

func (c *Client) write(method, target string, body []byte) request {
	return request{message: message{method: method, target: target, body: body, key: c.newKey()}}
}

// A course is what a call has learnt from its attempts so far.
type course struct {
	request
	began time.Time
	// deadline is the call's own, if its context has none.
	deadline time.Time
	failures int
	silences int
	// connected is set once a node may have let an attempt in.
	connected bool
	// uncertain is set once an attempt at a write may have been applied. No later
	// refusal to serve can take that back.
	uncertain bool
	// firstAt is when that attempt was sent.
	firstAt time.Time
	// troubles has the last failure at each node.
	troubles map[*node]error
	last     error
}

// do tries req on one node after another until one gives a verdict. A refusal is
// returned as an *Error, with its response.
func (c *Client) do(ctx context.Context, req request) (response, error) {
	if !req.tidying && c.life.Err() != nil {
		return response{}, ErrClosed
	}
	run := course{request: req, began: time.Now()}
	if _, bounded := ctx.Deadline(); !bounded {
		run.deadline = cmp.Or(req.queueUntil, run.began).Add(c.timeout)
	}
	index, sent := c.current.Load(), run.began
	for ctx.Err() == nil {
		n := c.nodes[index]
		run.date(sent, &c.lastWrite)
		res, err := c.attempt(ctx, n, &run, sent)
		if err == nil {
			if !c.reached.Load() {
				c.reached.Store(true)
			}
			if res.isVerdict() {
				res.from, res.sent, res.repeated = n, sent, run.uncertain
				if run.key.count != 0 && !run.uncertain {
					c.lastWrite.note(res.revision, sent)
				}
				return res, run.verdict(&res)
			}
			if run.uncertain && res.isFinal() {
				return response{}, res.refusal()
			}
			err = res.refusal()
		} else if ctx.Err() != nil {
			// The error may be the context's cause, which can be anything, even another
			// call's ErrNotApplied.
			_, unsent := errors.AsType[unsentError](err)
			run.uncertain = run.uncertain || !unsent && run.method != http.MethodGet
			break
		}
		run.note(n, err)
		index = c.moveOn(n)
		if !c.pauseForAnother(ctx, &run, time.Since(sent)) {
			break
		}
		sent = time.Now()
	}
	return response{}, c.giveUp(ctx, &run)
}

// doJSON is do for a call whose answer is to be decoded.
func doJSON[T any](ctx context.Context, c *Client, req request) (answer T, err error) {
	res, err := c.do(ctx, req)
	if err == nil {
		err = res.decode(&answer)
	}
	return answer, err
}

func (r *response) decode(into any) error { return r.foreign(json.Unmarshal(r.body, into)) }

// foreign explains the error of decoding the body, if there is one.
func (r *response) foreign(err error) error {
	if err != nil {
		return fmt.Errorf("latchkey: the answer of %s is not Latchkey's; check the endpoint: %w", r.from.name(), err)
	}
	return nil
}

func (c *Client) attempt(ctx context.Context, n *node, run *course, now time.Time) (response, error) {
	m := run.message
	if left := run.queueUntil.Sub(now); left >= time.Millisecond {
		m.target += "&wait=" + durationText(left.Truncate(time.Millisecond))
	}
	// One silent node says nothing about the link. From the second on, the link
	// or the cluster may just be slow.
	l := limits{patience: cmp.Or(run.patience, c.patience) << min(max(run.silences-1, 0), 6), deadline: run.deadline}
	fits := l.patience == c.patience && (l.deadline.IsZero() || l.deadline.Sub(now) >= l.patience)
	fits = fits && (!run.uncertain || now.Sub(run.firstAt) < sharedWindow)
	if fits && run.manner == batchable && len(m.target)+len(m.body) <= maxBatchedBytes {
		return n.batcher.send(ctx, m, l)
	}
	l.patience += time.Duration(len(m.body)) * patiencePerByte
	l.probe = run.manner == slow
	if l.probe {
		l.deadline = time.Time{}
	}
	if run.streamed {
		return n.open(ctx, m, l)
	}
	return n.exchange(ctx, m, l)
}

// isVerdict reports whether another node, or a later attempt, would say the same.
func (r *response) isVerdict() bool {
	return r.status < 500 && r.status != http.StatusTooManyRequests || r.status == http.StatusInsufficientStorage
}

// isFinal reports whether r says that no repeat can learn a write's outcome.
func (r *response) isFinal() bool {
	var problem struct {
		Final bool `json:"final"`
	}
	return json.Unmarshal(r.body, &problem) == nil && problem.Final
}

// date has a write's next attempt tell of the first that may have been applied, which may be itself.
func (run *course) date(now time.Time, last *lastWrite) {
	switch {
	case run.key.count == 0:
	case !run.uncertain:
		run.firstAt, run.first.after = now, last.fresh(now)
	case run.first.after == 0:
		run.first.at = run.firstAt
	}
}

func (run *course) verdict(res *response) error {
	if res.ok() {
		return nil
	}
	if res.status == http.StatusNotFound && res.revision != 0 && run.method == http.MethodGet {
		return ErrNotFound // Common enough to spare the decoding.
	}
	refusal := res.refusal()
	switch res.status {
	case http.StatusConflict, http.StatusPreconditionFailed, http.StatusNotFound:
		// These are decided under the idempotency key, for all attempts.
	default:
		if run.uncertain {
			text := refusal.Detail + "; an earlier attempt may have been applied"
			return &failure{ErrOutcomeUnknown, []error{refusal}, text}
		}
	}
	return refusal
}

func (run *course) note(n *node, err error) {
	_, unsent := errors.AsType[unsentError](err)
	run.connected = run.connected || !unsent && !isTLSMismatch(err)
	if run.method != http.MethodGet && !unsent && !errors.Is(err, ErrNotApplied) && !errors.Is(err, ErrOverloaded) {
		run.uncertain = true
	}
	run.failures++
	if errors.Is(err, errSilent) {
		run.silences++
		if run.troubles[n] != nil && !run.deadline.IsZero() && !time.Now().Before(run.deadline) {
			return // The call ran out, which says less of the node than its earlier failure.
		}
	}
	if run.troubles == nil {
		run.troubles = make(map[*node]error)
	}
	run.troubles[n], run.last = err, err
}

// certainlyUnwritten reports whether a write could now be given up as not applied.
// A wait for a lock is left out: whatever its outcome, it is cleared up.
func (run *course) certainlyUnwritten() bool {
	return run.method != http.MethodGet && !run.uncertain && run.queueUntil.IsZero()
}

// moveOn steers calls away from a node that has failed one, and returns the
// index of the node after it.
func (c *Client) moveOn(from *node) (next int32) {
	for i, n := range c.nodes {
		if n == from {
			next = int32((i + 1) % len(c.nodes))
			c.current.CompareAndSwap(int32(i), next)
		}
	}
	return next
}

// pauseForAnother waits until the next attempt is due, or reports that there is
// to be none. The last one failed after took.
func (c *Client) pauseForAnother(ctx context.Context, run *course, took time.Duration) bool {
	var pause time.Duration
	if run.failures%len(c.nodes) == 0 {
		pause = min(firstPause<<min(run.failures/len(c.nodes), 6), maxPause)
		pause -= rand.N(pause / 2)
	}
	// The second look is for a process that has overslept.
	return c.worthAnother(ctx, run, pause, took) && sleep(ctx, pause) && c.worthAnother(ctx, run, 0, took) && (run.tidying || c.life.Err() == nil)
}

// worthAnother reports whether an attempt should follow a pause.
func (c *Client) worthAnother(ctx context.Context, run *course, pause, took time.Duration) bool {
	triedAll := run.failures%len(c.nodes) == 0
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = run.deadline
	}
	switch age := time.Since(run.began); {
	case !bounded && time.Until(deadline) <= pause:
		return false
	case !bounded && triedAll && age > strangerTimeout && !run.connected && !c.reached.Load():
		return false
	case run.uncertain && run.queueUntil.IsZero() && age > repeatWindow:
		return false
	case triedAll && run.certainlyUnwritten() && time.Until(deadline) < pause+min(took, solePatience)+lastCall:
		// To cut the next attempt short would turn a certain outcome into an unknown one.
		if bounded {
			<-ctx.Done()
		}
		return false
	}
	return true
}

func (c *Client) giveUp(ctx context.Context, run *course) error {
	f := &failure{outcome: ErrNotApplied, text: "not applied"}
	if run.uncertain {
		f.outcome, f.text = ErrOutcomeUnknown, "outcome unknown"
	} else if run.method == http.MethodGet {
		f.text = "not served"
	}
	switch {
	case ctx.Err() != nil:
		f.causes = []error{ctx.Err()}
		if errors.Is(context.Cause(ctx), ErrClosed) {
			f.causes = append(f.causes, ErrClosed)
		}
		f.text += ": " + strings.TrimPrefix(context.Cause(ctx).Error(), "latchkey: ")
	case c.life.Err() != nil:
		f.causes = []error{ErrClosed}
		f.text += ": the client is closed"
	case !run.connected:
		f.text += ": cannot connect; check the endpoints, and that the nodes are running"
	default:
		f.text += fmt.Sprintf(": gave up after %v", time.Since(run.began).Round(time.Millisecond))
	}
	if errors.Is(run.last, ErrOverloaded) {
		f.causes = append(f.causes, ErrOverloaded)
	}
	for _, n := range c.nodes {
		if err := run.troubles[n]; err != nil {
			f.text += fmt.Sprintf(" (%s: %s)", n.name(), strings.TrimPrefix(err.Error(), "latchkey: "))
			if isTLSMismatch(err) {
				f.causes = append(f.causes, err)
			}
		}
	}
	return f
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
