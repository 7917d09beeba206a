// Package wire defines the messages that nodes exchange, and their encoding.
// A frame is any number of encoded messages, one after another. Each message, and
// each status and view in one, ends in spare room for the fields of a later release.
package wire

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// A Message is a body in its envelope. Once sent it is shared, and never changed.
type Message struct {
	// Epoch is the view in which the sender is active, or zero.
	Epoch cluster.Epoch
	// Time is the sender's Lamport time.
	Time clock.Time
	Body Body
}

// A Body is what a message says.
type Body interface {
	Kind() Kind
	code(*codec.Coder)
}

// Kind tells bodies apart.
type Kind uint8

// The kinds. Their numbers are part of the peer protocol.
const (
	KindPing Kind = iota
	KindPong
	KindUpdate
	KindAck
	KindLock
	KindFollow
	KindHistory
	KindTook
	KindForward
	KindReply
	KindAsk
	KindTold
	KindEnd
	KindElection
	KindAnswer
	KindPropose
	KindRefuse
	KindLogged
	KindPromise
	KindInstall
	KindInstalled
	KindActivate
	// Kinds is how many there are.
	Kinds
)

var kinds = [Kinds]struct {
	name string
	make func() Body
}{
	KindPing:      {"ping", func() Body { return new(Ping) }},
	KindPong:      {"pong", func() Body { return new(Pong) }},
	KindUpdate:    {"update", func() Body { return new(Update) }},
	KindAck:       {"ack", func() Body { return new(Ack) }},
	KindLock:      {"lock", func() Body { return new(Lock) }},
	KindFollow:    {"follow", func() Body { return new(Follow) }},
	KindHistory:   {"history", func() Body { return new(History) }},
	KindTook:      {"took", func() Body { return new(Took) }},
	KindForward:   {"forward", func() Body { return new(Forward) }},
	KindReply:     {"reply", func() Body { return new(Reply) }},
	KindAsk:       {"ask", func() Body { return new(Ask) }},
	KindTold:      {"told", func() Body { return new(Told) }},
	KindEnd:       {"end", func() Body { return new(End) }},
	KindElection:  {"election", func() Body { return new(Election) }},
	KindAnswer:    {"answer", func() Body { return new(Answer) }},
	KindPropose:   {"coordinator", func() Body { return new(Propose) }},
	KindRefuse:    {"refuse", func() Body { return new(Refuse) }},
	KindLogged:    {"logged", func() Body { return new(Logged) }},
	KindPromise:   {"promise", func() Body { return new(Promise) }},
	KindInstall:   {"install", func() Body { return new(Install) }},
	KindInstalled: {"installed", func() Body { return new(Installed) }},
	KindActivate:  {"activate", func() Body { return new(Activate) }},
}

func (k Kind) String() string { return kinds[k].name }

// Electoral reports whether messages of this kind belong to a change of view.
func (k Kind) Electoral() bool { return k >= KindEnd }

// An Encoder gathers messages into a frame. The zero Encoder is ready to use.
type Encoder struct {
	coder    codec.Coder
	messages int
}

// Append adds a message to the frame.
func (e *Encoder) Append(m Message) {
	kind := m.Body.Kind()
	codec.Uint(&e.coder, &kind)
	codec.Uint(&e.coder, &m.Epoch)
	codec.Uint(&e.coder, &m.Time)
	m.Body.code(&e.coder)
	codec.Spare(&e.coder)
	e.messages++
}

// Full reports that the frame must be sent before the next Append, or Decode
// might refuse it. Most of a decoder's budget is kept for the last message: a
// History of many small accesses takes twenty times its size.
func (e *Encoder) Full() bool {
	return e.messages >= MaxFrameMessages || e.coder.Claimed() >= codec.MaxClaimBytes/8
}

// Frame returns the frame so far. It is valid until the next Append.
func (e *Encoder) Frame() []byte { return e.coder.Buffer() }

// Reset begins a new frame.
func (e *Encoder) Reset() {
	const maxKeptBytes = 2 << 20
	if cap(e.Frame()) > maxKeptBytes {
		*e = Encoder{}
	}
	*e = Encoder{coder: codec.Encoder(e.Frame()[:0])}
}

// MaxFrameMessages bounds the messages in one frame, and so what a few bytes
// can make a decoder allocate.
const MaxFrameMessages = 4096

// Decode appends a frame's messages to dst. They alias the frame, and beyond
// their fixed sizes take at most codec.MaxClaimBytes between them.
func Decode(dst []Message, frame []byte) ([]Message, error) {
	c := codec.Decoder(frame)
	for count := 1; len(c.Buffer()) > 0; count++ {
		var kind Kind
		var m Message
		codec.Uint(&c, &kind)
		if kind >= Kinds || count > MaxFrameMessages {
			return dst, fmt.Errorf("message %d, of kind %d: %w", count, kind, codec.ErrMalformed)
		}
		codec.Uint(&c, &m.Epoch)
		codec.Uint(&c, &m.Time)
		m.Body = kinds[kind].make()
		m.Body.code(&c)
		codec.Spare(&c)
		if c.Err() != nil {
			return dst, fmt.Errorf("%s message: %w", kind, c.Err())
		}
		dst = append(dst, m)
	}
	return dst, nil
}
