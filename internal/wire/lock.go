package wire

import (
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// A lock message opens with one byte: its kind in the low bits, and above them
// a flag for each number that follows. No strategy sets more than one of the
// numbers, so most messages take two to six bytes.
const (
	lockKindMask  = 0x0f
	lockHasTime   = 0x10
	lockHasNumber = 0x20
	lockHasAt     = 0x40
	lockHeadMask  = lockKindMask | lockHasTime | lockHasNumber | lockHasAt
)

func codeLock(c *codec.Coder, m *lockmgr.Message) {
	head := lockHead(m)
	codec.Uint(c, &head)
	if c.Decoding() {
		*m = lockmgr.Message{Kind: lockmgr.Kind(head & lockKindMask)}
	}
	if head&^lockHeadMask != 0 || m.Kind < lockmgr.KindRequest || m.Kind > lockmgr.KindWant {
		c.Fail()
		return
	}
	codeLockStripe(c, &m.Stripe)
	if head&lockHasTime != 0 {
		codec.Uint(c, &m.Time)
	}
	if head&lockHasNumber != 0 {
		codec.Uint(c, &m.Number)
	}
	if head&lockHasAt != 0 {
		codec.Int(c, &m.At)
	}
	switch m.Kind {
	case lockmgr.KindToken:
		if c.Decoding() {
			m.Token = new(lockmgr.Token)
		}
		codeLockToken(c, m.Token)
	case lockmgr.KindConvoy:
		if c.Decoding() {
			m.Convoy = new(lockmgr.Convoy)
		}
		codeLockConvoy(c, m.Convoy)
	default: // The other kinds carry nothing more.
	}
}

func lockHead(m *lockmgr.Message) uint8 {
	head := uint8(m.Kind)
	if m.Time != 0 {
		head |= lockHasTime
	}
	if m.Number != 0 {
		head |= lockHasNumber
	}
	if m.At != 0 {
		head |= lockHasAt
	}
	return head
}

func codeLockToken(c *codec.Coder, token *lockmgr.Token) {
	codec.Uints(c, &token.Served)
	codec.Uints(c, &token.Queue)
	for _, r := range token.Queue {
		if int(r) >= len(token.Served) {
			c.Fail()
		}
	}
}

func codeLockConvoy(c *codec.Coder, convoy *lockmgr.Convoy) {
	codec.Uint(c, &convoy.Home)
	if convoy.Home >= lockmgr.MaxSize {
		c.Fail()
	}
	for i := range codec.Len(c, &convoy.Missing) {
		codeLockStripe(c, &convoy.Missing[i])
	}
}

func codeLockStripe(c *codec.Coder, s *lockmgr.Stripe) {
	codec.Uint(c, s)
	if *s >= lockmgr.Stripes {
		c.Fail()
	}
}
