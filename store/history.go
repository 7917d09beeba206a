package store

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// ErrHistoryGone reports a revision from before the oldest that is kept.
var ErrHistoryGone = errors.New("that part of the history is gone")

// An Applied is an update as the history keeps it.
type Applied struct {
	Update *kv.Update
	kv.Outcome
	// Digest is the store's, just after the update.
	Digest kv.Digest
}

// A memory is an item of the history: an update without its large values.
type memory struct {
	Applied
	// refs is empty, or has one for each access of the effective update.
	refs []ref
}

func (m *memory) code(c *codec.Coder) {
	if codeRefMark(c, len(m.refs) > 0) {
		for i := range codec.Len(c, &m.refs) {
			m.refs[i].code(c)
		}
	}
	kv.CodeUpdate(c, &m.Update)
	codec.Uint(c, &m.Verdict)
	for i := range codec.Len(c, &m.Swept) {
		codec.String(c, &m.Swept[i])
	}
	codec.Uint(c, &m.Digest)
	if c.More(m.Unlisted > 0 || m.Settled != nil) {
		codec.Int(c, &m.Unlisted)
	}
	if c.More(m.Settled != nil) {
		kv.CodeUpdate(c, &m.Settled)
	}
}

// decodeMemory returns one that aliases item. If it is malformed, its update is empty.
func (d *damage) decodeMemory(item []byte) (m memory) {
	c := codec.TrustingDecoder(item)
	m.code(&c)
	if c.End() != nil || len(m.refs) > 0 && len(m.refs) != len(m.Update.Effective(m.Outcome).Accesses) {
		d.report("an update in the history is malformed")
		return memory{Applied: Applied{Update: new(kv.Update)}}
	}
	return m
}

// setValues replaces the effective update by a copy with other values in place of the large
// ones. It returns how large those are.
func (m *memory) setValues(value func(*ref) []byte) (size int) {
	if len(m.refs) == 0 {
		return 0
	}
	effective := &m.Update
	if m.Settled != nil {
		effective = &m.Settled
	}
	u := **effective
	u.Accesses = slices.Clone(u.Accesses)
	for i := range m.refs {
		if at := &m.refs[i]; at.exists() {
			u.Accesses[i].Record.Value, size = value(at), size+at.size
		}
	}
	u.Seal()
	*effective = &u
	return size
}

// remember adds an update to the history, given the refs of the values that it has stored.
func (s *state) remember(u *kv.Update, outcome kv.Outcome, refs []ref, now kv.ServiceTime) {
	m, c := memory{Applied{Update: u, Outcome: outcome, Digest: s.digest}, refs}, s.encoder()
	valueBytes := m.setValues(func(*ref) []byte { return nil })
	m.code(c)
	j, itemBytes := &s.history, len(c.Buffer())
	j.append(s, u.Revision, 0, c.Buffer())
	if last := j.chunks[len(j.chunks)-1]; last.items == 1 {
		j.chunks = append(j.chunks[:0], last) // The eras stand for the others.
		s.eras.begin(u)
	}
	s.freshValueBytes += valueBytes
	if s.eras.extend(u.Revision, now, itemBytes+valueBytes, itemBytes+s.displacedBytes) >= maxChunkWorth {
		j.close(s)
	}
	s.displacedBytes = 0
}

// maxChunkWorth closes a chunk of the history whose items are few, but stand for large values.
const maxChunkWorth = 8 * chunkBytes

// recall returns a whole update that aliases nothing in the store, and its size.
func (r *reader) recall(item []byte) (Applied, int) {
	m := r.damage.decodeMemory(bytes.Clone(item))
	valueBytes := m.setValues(func(at *ref) []byte {
		value, _ := r.value(at)
		return value
	})
	return m.Applied, len(item) + valueBytes
}

// chunkWith returns the key of the chunk of the history in which a revision would lie.
func (l *layers) chunkWith(r kv.Revision) kv.Key {
	return max(l.before(numbered(historySpace, r+1)), historySpace.Key(""))
}

// memories yields the items of the history above a revision. The open chunk, if there is
// one, is the journal's. They are valid while the layers are.
func (l *layers) memories(j *journal, after kv.Revision) iter.Seq2[kv.Revision, []byte] {
	return func(yield func(kv.Revision, []byte) bool) {
		visit := func(content []byte) bool {
			for at, item := range items(content) {
				if at > after && !yield(at, item) {
					return false
				}
			}
			return true
		}
		closed := historySpace.All()
		if j.open != nil {
			closed.To = j.key(&j.chunks[0])
		}
		if j.open == nil || after < j.chunks[0].first {
			closed.From = l.chunkWith(after + 1)
			for _, e := range l.span(closed) {
				if _, content := splitChunk(e); !visit(content) {
					return
				}
			}
		}
		if j.open != nil && l.damage.err() == nil {
			visit(j.open[headRoom:])
		}
	}
}

// History returns the updates that follow a revision, until they reach
// maxBytes, and reports whether there are more.
func (s *Store) History(after kv.Revision, maxBytes int) (list []Applied, more bool, err error) {
	var later []func() // Small updates may be many, and are decoded without holding others up.
	err = s.view(func(r *reader) error {
		if after < s.floor {
			return ErrHistoryGone
		}
		for _, item := range r.memories(&s.history, min(after, s.applied)) {
			if more = maxBytes <= 0; more {
				break
			}
			a, size := Applied{}, len(item)
			if c := codec.Decoder(item); codeRefMark(&c, false) {
				a, size = r.recall(item)
			} else {
				i, own, found := len(list), bytes.Clone(item), r.damage
				later = append(later, func() { list[i] = found.decodeMemory(own).Applied })
			}
			list, maxBytes = append(list, a), maxBytes-size
		}
		return nil
	})
	for _, decode := range later {
		decode()
	}
	if err = cmp.Or(err, s.Err()); err != nil {
		return nil, false, err
	}
	return list, more, nil
}
