package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	batchTarget = "/v1/batch"
	// maxFlights is how many lone calls to a node may be in flight before calls
	// start to gather. A batch counts as that many: a request costs far more than
	// a call in it, so two half batches are slower than one whole.
	maxFlights = 2
	// stallAfter is how long gathered calls wait for a flight to land.
	stallAfter = 10 * time.Millisecond
	// maxBatchedBytes is the size above which a call travels alone.
	maxBatchedBytes = 16 << 10
	// A batch stays within the server's limits, and is quick to send.
	maxBatchCalls = 1024
	maxBatchBytes = 256 << 10
)

var (
	errBadBatch = errors.New("the answer to a batch is malformed")
	// errBatchRefused sends each call of a batch to get its own answer.
	errBatchRefused = errors.New("the batch was refused")
)

// A batcher gathers the calls that arrive while a node is busy with earlier ones.
// It never waits in the hope of more.
type batcher struct {
	node     *node
	patience time.Duration

	mu sync.Mutex
	// queue is empty unless flights has reached maxFlights. Each caller adds one call and
	// then waits, so it is no longer than the program has goroutines.
	queue []*call
	// flights counts the requests of this era that are in flight. When they stall,
	// a new era begins, and they count no longer.
	flights int
	era     uint64
	stall   *time.Timer
}

// A call is one message on its way through a batch.
type call struct {
	// frame is the encoded message. It is a copy, so a caller that gives up may
	// reuse its value.
	frame []byte
	first firstSent
	res   response
	err   error
	// done gets one signal, once res and err are set.
	done chan struct{}
	// waiting counts the callers of its batch that have not moved on.
	waiting *sync.WaitGroup
}

var (
	calls   = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}
	readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}
)

func (b *batcher) init(n *node, patience time.Duration) {
	b.node, b.patience = n, patience
	b.stall = time.AfterFunc(time.Hour, b.overtake)
	b.stall.Stop()
}

// send makes one attempt at m: at once and on this goroutine if there is room
// for a flight, and else in the next batch.
func (b *batcher) send(ctx context.Context, m message, l limits) (response, error) {
	b.mu.Lock()
	if b.flights < maxFlights {
		b.flights++
		era := b.era
		b.mu.Unlock()
		res, err := b.node.exchange(ctx, m, l)
		if batch := b.next(era, 1); batch != nil {
			go b.fly(batch, era)
		}
		return res, err
	}
	c := calls.Get().(*call)
	c.frame, c.first = m.appendFrame(c.frame[:0]), m.first
	b.queue = append(b.queue, c)
	if len(b.queue) == 1 {
		b.stall.Reset(stallAfter)
	}
	b.mu.Unlock()

	select {
	case <-c.done:
	case <-ctx.Done():
		return response{}, b.withdraw(c, context.Cause(ctx))
	}
	res, err := c.res, c.err
	c.waiting.Done()
	c.res, c.err, c.waiting = response{}, nil, nil
	calls.Put(c)
	if errors.Is(err, errBatchRefused) {
		return b.node.exchange(ctx, m, l)
	}
	return res, err
}

// withdraw gives a call up. If it is in flight, it is left to its batch.
func (b *batcher) withdraw(c *call, cause error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.queue, c); i >= 0 {
		b.queue = slices.Delete(b.queue, i, i+1)
		return unsentError{cause}
	}
	c.waiting.Done()
	return cause
}

// next is called when a flight of some weight has landed. It returns the batch
// that takes its place, if there is one.
func (b *batcher) next(era uint64, weight int) []*call {
	b.mu.Lock()
	defer b.mu.Unlock()
	if era != b.era {
		return nil
	}
	b.flights -= weight
	if len(b.queue) == 0 || b.flights >= maxFlights {
		return nil
	}
	return b.take()
}

// overtake sends the queue past flights that have stalled.
func (b *batcher) overtake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		return
	}
	b.era++
	b.flights = 0
	for len(b.queue) > 0 {
		go b.fly(b.take(), b.era)
	}
}

// take puts one batch from the head of the queue in flight.
func (b *batcher) take() []*call {
	count, waiting := 0, new(sync.WaitGroup)
	for size := 0; count < min(len(b.queue), maxBatchCalls) && size < maxBatchBytes; count++ {
		size += len(b.queue[count].frame)
		b.queue[count].waiting = waiting
	}
	waiting.Add(count)
	b.flights += maxFlights
	batch := b.queue[:count:count]
	b.queue = b.queue[count:]
	if len(b.queue) == 0 {
		b.queue = make([]*call, 0, count)
		b.stall.Stop()
	}
	return batch
}

// fly sends one batch after another, for as long as calls keep gathering.
func (b *batcher) fly(batch []*call, era uint64) {
	var body []byte
	for ; batch != nil; batch = b.next(era, maxFlights) {
		waiting := batch[0].waiting
		body = body[:0]
		for _, c := range batch {
			body = append(body, c.frame...)
		}
		err := b.exchange(body, batch)
		for _, c := range batch {
			if c != nil {
				c.err = err
				c.done <- struct{}{}
			}
		}
		// The callers just answered may call again as soon as they run. This waits
		// only for them to be scheduled, and not for calls that may never come.
		waiting.Wait()
	}
}

// exchange answers the calls of a batch as their results arrive, and sets each to
// nil as it does. It returns the error for those that are left.
func (b *batcher) exchange(body []byte, batch []*call) error {
	m := message{method: http.MethodPost, target: batchTarget, body: body}
	for _, c := range batch {
		m.first = m.first.earliest(c.first)
	}
	res, err := b.node.open(context.Background(), m, limits{patience: b.patience, deadline: time.Now().Add(b.patience)})
	switch {
	case err != nil:
		return err
	case !res.ok() && res.isVerdict():
		return errBatchRefused
	case !res.ok():
		return res.refusal()
	}
	defer res.stream.Close()
	results := readers.Get().(*bufio.Reader)
	results.Reset(res.stream)
	defer func() { results.Reset(nil); readers.Put(results) }()
	for range batch {
		index, result, err := readResult(results)
		if err != nil {
			return err
		}
		if index >= uint64(len(batch)) || batch[index] == nil {
			return errBadBatch
		}
		c := batch[index]
		batch[index], c.res = nil, result
		c.done <- struct{}{}
	}
	_, err = results.Peek(1) // The connection is kept only if the body is read to its end.
	return err
}

// appendFrame writes "METHOD target length [key]", a line feed, the body and
// another line feed.
func (m message) appendFrame(to []byte) []byte {
	to = append(append(to, m.method...), ' ')
	to = append(append(to, m.target...), ' ')
	to = strconv.AppendInt(to, int64(len(m.body)), 10)
	if m.key.count != 0 {
		to = m.key.append(append(to, ' '))
	}
	return append(append(append(to, '\n'), m.body...), '\n')
}

// readResult reads "index status length revision key-revision", a line feed, the
// body and another line feed.
func readResult(r *bufio.Reader) (index uint64, res response, err error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return 0, res, err
	}
	line = line[:len(line)-1]
	var fields [5]uint64
	for i := range fields {
		var field []byte
		field, line, _ = bytes.Cut(line, []byte{' '})
		fields[i], err = strconv.ParseUint(string(field), 10, 63)
		if err != nil {
			return 0, res, errBadBatch
		}
	}
	length := int64(fields[2])
	if length > maxAnswerBytes {
		return 0, res, errBadBatch
	}
	res.head = head{int(fields[1]), Revision(fields[3]), Revision(fields[4]), length}
	res.body = make([]byte, length)
	if _, err := io.ReadFull(r, res.body); err != nil {
		return 0, res, err
	}
	end, err := r.ReadByte()
	if err == nil && end != '\n' {
		err = errBadBatch
	}
	return fields[0], res, err
}
