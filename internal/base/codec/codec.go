// Package codec is the compact binary format of peer messages, log records
// and stored records: varints and length-prefixed bytes, in field order.
//
// A type describes its layout once, in a method that passes each field to this
// package. The same method both encodes and decodes, so the two cannot drift.
package codec

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"
)

// ErrMalformed reports input that no encoder of this version produced.
var ErrMalformed = errors.New("malformed encoding")

// MaxClaimBytes bounds the memory that one decoder gives to lists, strings and
// nested values, so that a few forged bytes cannot cause a huge allocation.
const MaxClaimBytes = 16 << 20

// A Coder walks the fields of a value, writing or reading each.
type Coder struct {
	buf      []byte
	decoding bool
	trusting bool
	// lenient is set within Extra, where fields may be missing.
	lenient bool
	failed  bool
	claimed int
}

// Encoder returns a Coder that appends to dst.
func Encoder(dst []byte) Coder { return Coder{buf: dst} }

// Decoder returns a Coder that reads src. Decoded byte slices alias src.
func Decoder(src []byte) Coder { return Coder{buf: src, decoding: true} }

// TrustingDecoder is like Decoder, for input that this process has checksummed.
// It may take any amount of memory.
func TrustingDecoder(src []byte) Coder { return Coder{buf: src, decoding: true, trusting: true} }

// Decoding reports whether c fills fields in.
func (c *Coder) Decoding() bool { return c.decoding }

// Buffer returns what an encoder has written, or what a decoder has left.
func (c *Coder) Buffer() []byte { return c.buf }

// Fail marks the input as malformed. Every later field decodes as zero.
func (c *Coder) Fail() { c.failed, c.buf = true, nil }

// Err reports whether the input so far was malformed.
func (c *Coder) Err() error {
	if c.failed {
		return ErrMalformed
	}
	return nil
}

// End is like Err, and also refuses input that is left over.
func (c *Coder) End() error {
	if len(c.buf) > 0 {
		c.Fail()
	}
	return c.Err()
}

// More reports whether fields are to be coded that may be left off the end of a
// buffer: for an encoder if they are wanted, and for a decoder if they are there.
func (c *Coder) More(wanted bool) bool {
	if c.decoding {
		return len(c.buf) > 0
	}
	return wanted
}

// Claim counts memory that decoding takes, and reports whether it may be taken.
// An encoder counts too, and is never refused.
func (c *Coder) Claim(bytes int) bool {
	c.claimed += bytes
	if c.claimed > MaxClaimBytes && c.decoding && !c.trusting {
		c.Fail()
	}
	return !c.failed
}

// Claimed returns the sum of the claims so far.
func (c *Coder) Claimed() int { return c.claimed }

// Nested returns a decoder of bytes that c has read, which shares c's budget.
// Pass it to EndNested afterwards.
func (c *Coder) Nested(src []byte) Coder {
	inner := *c
	inner.buf = src
	return inner
}

// EndNested takes over the claims of a nested decoder, and any failure.
func (c *Coder) EndNested(inner *Coder) {
	c.claimed = inner.claimed
	if inner.End() != nil {
		c.Fail()
	}
}

// Uint codes an unsigned integer as a varint.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Coder, v *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	x, n := binary.Uvarint(c.buf)
	if c.lenient && len(c.buf) == 0 {
		*v = 0
		return
	}
	if n <= 0 || uint64(T(x)) != x {
		c.Fail()
		return
	}
	*v, c.buf = T(x), c.buf[n:]
}

// Int codes a signed integer, such as a duration. Negative ones take ten bytes.
func Int[T ~int | ~int64](c *Coder, v *T) {
	x := uint64(*v)
	Uint(c, &x)
	if c.decoding {
		*v = T(x)
	}
}

// Bool codes a flag as one byte.
func Bool(c *Coder, v *bool) {
	var x uint8
	if *v {
		x = 1
	}
	Uint(c, &x)
	if c.decoding {
		*v = x != 0
	}
}

// BoolAndMore is Bool with a second flag in the same byte: whether further fields are
// to be coded. Without those, a layout keeps the bytes that it had before it grew.
func BoolAndMore(c *Coder, v *bool, wanted bool) (more bool) {
	const vBit, moreBit = 1, 2
	var x uint8
	if *v {
		x = vBit
	}
	if wanted {
		x |= moreBit
	}
	Uint(c, &x)
	if c.decoding {
		*v = x&vBit != 0
	}
	return x&moreBit != 0 && !c.failed
}

// Bytes codes a byte slice behind its length.
func Bytes(c *Coder, v *[]byte) {
	n := uint64(len(*v))
	Uint(c, &n)
	if c.decoding {
		*v = c.take(n)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// String codes a string behind its length.
func String[T ~string](c *Coder, v *T) {
	n := uint64(len(*v))
	Uint(c, &n)
	if !c.decoding {
		c.Claim(len(*v))
		c.buf = append(c.buf, *v...)
		return
	}
	text := c.take(n)
	if c.Claim(len(text)) {
		*v = T(text)
	}
}

// Fixed codes bytes whose length both sides know.
func Fixed(c *Coder, v []byte) {
	if !c.decoding {
		c.buf = append(c.buf, v...)
	} else if !c.lenient || len(c.buf) > 0 {
		copy(v, c.take(uint64(len(v))))
	}
}

// Len codes the length of a list and, when decoding, makes the list. The
// caller then codes each element: for i := range codec.Len(c, &list).
func Len[S ~[]T, T any](c *Coder, list *S) int {
	var element T
	return LenClaiming(c, list, int(unsafe.Sizeof(element)))
}

// LenClaiming is Len for a list whose elements each claim a fixed amount.
func LenClaiming[S ~[]T, T any](c *Coder, list *S, elementBytes int) int {
	n := uint64(len(*list))
	Uint(c, &n)
	if !c.decoding {
		c.Claim(len(*list) * elementBytes)
		return len(*list)
	}
	*list = nil
	if n > uint64(len(c.buf)) { // Each element takes a byte or more.
		c.Fail()
	}
	if c.failed || n == 0 || !c.Claim(int(n)*elementBytes) {
		return 0
	}
	*list = make(S, n)
	return len(*list)
}

// Uints codes a list of unsigned integers.
func Uints[S ~[]T, T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Coder, list *S) {
	for i := range Len(c, list) {
		Uint(c, &(*list)[i])
	}
}

// Optional codes whether a pointer is set and, when decoding, allocates it.
// If it reports true the caller codes the value.
func Optional[T any](c *Coder, v **T) bool {
	present := *v != nil
	Bool(c, &present)
	if present && c.decoding {
		*v = new(T)
	}
	return present
}

// Spare codes room to grow: a byte string that this release leaves empty, and skips
// whatever it holds. A later release puts its new fields there.
func Spare(c *Coder) {
	var fields []byte
	Bytes(c, &fields)
}

// Extra codes fields in what an earlier release takes for Spare. Those that the sender
// did not know decode as zero, and those that follow them are skipped. While all are zero
// the room stays empty, as the earlier release leaves it.
func Extra(c *Coder, fields func()) {
	if !c.decoding {
		start := len(c.buf)
		fields()
		if !slices.ContainsFunc(c.buf[start:], func(b byte) bool { return b != 0 }) {
			c.buf = c.buf[:start]
		}
		c.buf = slices.Insert(c.buf, start, binary.AppendUvarint(nil, uint64(len(c.buf)-start))...)
		return
	}
	var room []byte
	Bytes(c, &room)
	rest, lenient := c.buf, c.lenient
	c.buf, c.lenient = room, true
	fields()
	c.buf, c.lenient = rest, lenient
	if c.failed {
		c.Fail()
	}
}

func (c *Coder) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.Fail()
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}
