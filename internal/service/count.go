package service

import (
	"sync"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

const (
	// maxCounts is how many lists are remembered, and leastCount the length from which that pays.
	maxCounts  = 256
	leastCount = 256
)

// counts remembers how many keys each list in progress had left, so that its next page counts only
// those that it has passed since. What a span has at a revision never changes.
type counts struct {
	mu    sync.Mutex
	lists map[listEnd]listRest
}

// A listEnd is what all the pages of one list have in common.
type listEnd struct {
	to kv.Key
	at kv.Revision
}

type listRest struct {
	from  kv.Key
	count int
}

// counted is the content of a revision, with the help of counts.
type counted struct {
	kv.Content
	at     kv.Revision
	counts *counts
	// stopped returns an error once counts are cut short.
	stopped func() error
}

func (c counted) Count(span kv.Span) (n int) {
	end := listEnd{span.To, c.at}
	if rest, known := c.counts.recall(end); known && rest.from <= span.From {
		n = rest.count - c.Content.Count(kv.Span{From: rest.from, To: min(span.From, span.To)})
	} else {
		n = c.Content.Count(span)
	}
	if n >= leastCount && c.stopped() == nil {
		c.counts.remember(end, listRest{span.From, n})
	}
	return n
}

func (c *counts) recall(end listEnd) (listRest, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	rest, known := c.lists[end]
	return rest, known
}

func (c *counts) remember(end listEnd, rest listRest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lists == nil || len(c.lists) == maxCounts {
		c.lists = make(map[listEnd]listRest)
	}
	c.lists[end] = rest
}
