package store

import (
	"bytes"
	"encoding/binary"
	"sort"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A receipt is kept until one of these limits is reached.
const (
	receiptLifetime = 5 * time.Minute
	maxReceipts     = 1_000_000
)

const (
	// receiptChunkSpan bounds how long a receipt outstays its lifetime, since a
	// chunk goes as a whole.
	receiptChunkSpan = 10 * time.Second
	// maxForgotten bounds the work of one update that drops receipts.
	maxForgotten = 20_000
)

// receipts is a journal with an index in memory.
type receipts struct {
	journal
	// index finds a receipt's revision by the first half of its id, which saves
	// memory. If two ids share that half, the later hides the earlier, and does so
	// on every node alike.
	index map[halfID]kv.Revision
}

type halfID uint64

func half(id kv.RequestID) halfID { return halfID(binary.LittleEndian.Uint64(id[:])) }

func newReceipts() receipts {
	return receipts{journal: journal{space: receiptSpace}, index: make(map[halfID]kv.Revision)}
}

// A Receipt is how a write with an idempotency key was answered.
type Receipt struct {
	kv.Receipt
	Revision kv.Revision
	// Swept counts the keys that the write's sweeps removed.
	Swept int
}

func (r *Receipt) code(c *codec.Coder) {
	r.Code(c)
	codec.Int(c, &r.Swept)
}

func decodeReceipt(at kv.Revision, item []byte) Receipt {
	r, c := Receipt{Revision: at}, codec.Decoder(item)
	r.code(&c)
	return r
}

// Receipt looks an idempotency key up.
func (s *Store) Receipt(id kv.RequestID) (Receipt, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r, ok := s.receipt(id)
	r.Answer = bytes.Clone(r.Answer)
	return r, ok
}

func (s *state) receipt(id kv.RequestID) (Receipt, bool) {
	if at, ok := s.receipts.index[half(id)]; ok {
		return s.receiptAt(at, id)
	}
	return Receipt{}, false
}

func (s *state) receiptAt(at kv.Revision, id kv.RequestID) (Receipt, bool) {
	for _, item := range s.receipts.after(s, at-1) {
		r := decodeReceipt(at, item)
		return r, r.ID == id
	}
	return Receipt{}, false
}

func (s *state) keepReceipt(r Receipt, now kv.ServiceTime) {
	if !r.Exists() {
		return
	}
	j := &s.receipts
	if j.open != nil && now > j.chunks[len(j.chunks)-1].began.Add(receiptChunkSpan) {
		j.close(s)
	}
	c := s.encoder()
	r.code(c)
	j.append(s, r.Revision, now, c.Buffer())
	j.index[half(r.ID)] = r.Revision
}

func (s *state) indexReceipt(at kv.Revision, item []byte) {
	if at > s.forgotten {
		s.receipts.index[half(decodeReceipt(at, item).ID)] = at
	}
}

// forget drops the receipts up to a revision. Every node must forget the same ones,
// but their chunks end at different places. So receipts leave the index one by
// one, and a chunk goes only when all of its receipts have.
func (s *state) forget(through kv.Revision) {
	if through <= s.forgotten {
		return
	}
	for at, item := range s.receipts.after(s, s.forgotten) {
		if at > through {
			break
		}
		if id := half(decodeReceipt(at, item).ID); s.receipts.index[id] == at {
			delete(s.receipts.index, id)
		}
	}
	s.forgotten = through
	for len(s.receipts.chunks) > 0 && s.receipts.chunks[0].last <= through {
		s.receipts.dropFirst(s)
	}
}

// StaleReceipts returns a revision up to which an update may drop receipts, or
// zero if there is none.
func (s *Store) StaleReceipts() (through kv.Revision) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	items := 0
	for i := range s.receipts.chunks {
		c := &s.receipts.chunks[i]
		items += c.items
		stale := c.ended.Add(receiptLifetime) <= s.Clock() || len(s.receipts.index)-items >= maxReceipts
		if !stale || items > maxForgotten {
			break
		}
		through = c.last
	}
	return through
}

// RevisionBefore returns a revision that was reached at least age ago. It is as high as is
// needed to show that no receipt has been dropped since, if that is so.
//
// The store's clock never runs fast, and a node times a receipt from when it applied it. So
// a receipt is at least as old as it seems.
func (s *Store) RevisionBefore(age time.Duration) (before kv.Revision) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	// Receipts go early only while maxReceipts remain, so the last to go had had their time.
	if len(s.receipts.index) < maxReceipts && age <= receiptLifetime {
		before = s.forgotten
	}
	chunks := s.receipts.chunks
	if older := sort.Search(len(chunks), func(i int) bool { return chunks[i].ended.Add(age) > s.Clock() }); older > 0 {
		before = max(before, chunks[older-1].last)
	}
	return before
}
