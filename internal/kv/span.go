package kv

import "github.com/latchkey-kv/latchkey/internal/base/codec"

// A Span is the keys of one space from From up to To, which is not among them.
// The zero Span has no keys.
type Span struct{ From, To Key }

// Only returns the span that has k alone.
func (k Key) Only() Span { return Span{k, k.Next()} }

// Next returns the lowest key above k.
func (k Key) Next() Key { return k + "\x00" }

// AsPrefix returns the span of the keys that begin with k.
func (k Key) AsPrefix() Span {
	last := len(k) - 1
	for k[last] == 0xff { // A space's letter is lower.
		last--
	}
	return Span{k, k[:last] + Key([]byte{k[last] + 1})}
}

// Onward returns the span from k to the end of its space.
func (k Key) Onward() Span { return Span{k, k[:1].AsPrefix().To} }

// All returns the span of the whole space.
func (s Space) All() Span { return s.Key("").AsPrefix() }

// Has reports whether k lies in s.
func (s Span) Has(k Key) bool { return s.From <= k && k < s.To }

// Empty reports whether no key can lie in s.
func (s Span) Empty() bool { return s.From >= s.To }

// Single reports whether s has room for exactly one key.
func (s Span) Single() bool {
	return len(s.To) == len(s.From)+1 && s.To[len(s.From)] == 0 && s.To.HasPrefix(s.From)
}

// Within returns the keys that lie in both spans.
func (s Span) Within(t Span) Span { return Span{max(s.From, t.From), min(s.To, t.To)} }

// Above returns the keys of s that lie above k.
func (s Span) Above(k Key) Span { return Span{max(s.From, k.Next()), s.To} }

// Prefix returns the longest key with which all the keys of s begin.
func (s Span) Prefix() Key {
	for n := len(s.From); n > 1; n-- {
		if s.To <= s.From[:n].AsPrefix().To {
			return s.From[:n]
		}
	}
	return s.From[:1]
}

// OfData reports whether s lies among users' keys.
func (s Span) OfData() bool { return Data.All().Has(s.From) && s.To <= Data.All().To }

// Code lays out a span of users' keys, or the zero Span, for package codec.
func (s *Span) Code(c *codec.Coder) {
	codec.String(c, &s.From)
	codec.String(c, &s.To)
	if c.Decoding() && *s != (Span{}) && !s.OfData() {
		c.Fail()
	}
}

// A Sweep stands for those of users' keys that lie in its Span and, if it has an
// Owner, belong to that. Which keys they are is settled when its update is applied.
type Sweep struct {
	Span  Span
	Owner Owner
}

// Sweep returns the sweep of all the keys that belong to o.
func (o Owner) Sweep() Sweep { return Sweep{Span: Data.All(), Owner: o} }

// Covers reports whether s stands for the record r under the key k.
func (s *Sweep) Covers(k Key, r *Record) bool {
	return s.Span.Has(k) && (!s.Owner.Exists() || s.Owner == r.Owner())
}

// Code lays the sweep out for package codec.
func (s *Sweep) Code(c *codec.Coder) {
	s.Span.Code(c)
	s.Owner.code(c)
	if c.Decoding() && !s.Span.OfData() {
		c.Fail()
	}
}

// Sweeps stand for every key that any of them stands for.
type Sweeps []Sweep

// Cover reports whether any of the sweeps stands for the record r under the key k.
func (ss Sweeps) Cover(k Key, r *Record) bool {
	for i := range ss {
		if ss[i].Covers(k, r) {
			return true
		}
	}
	return false
}

// Meeting returns the sweeps that reach into a span.
func (ss Sweeps) Meeting(span Span) (meeting Sweeps) {
	for _, s := range ss {
		if !s.Span.Within(span).Empty() {
			meeting = append(meeting, s)
		}
	}
	return meeting
}
