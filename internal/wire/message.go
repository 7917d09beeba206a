// Package wire defines the messages that nodes exchange, and their encoding.
// A frame is any number of encoded messages, one after another. Each message, and
// each status and view in one, ends in spare room for the fields of a later release.
package wire

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/clock"
	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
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

const (
	// MaxFrameBytes is the size of the largest frame.
	MaxFrameBytes = 16 << 20
	// frameBytes is the size at which a frame is sent without waiting for more.
	frameBytes = 1 << 20
)

// Fits reports whether an update can cross a link at all: in a frame of its own, in the
// shortest envelope. Earlier releases could log one that cannot.
func Fits(u *kv.Update) bool {
	const envelopeBytes = 8
	return len(u.Encoded())+envelopeBytes <= MaxFrameBytes
}

// An Encoder gathers messages into frames.
type Encoder struct {
	send     func(frame []byte)
	coder    codec.Coder
	messages int
}

// NewEncoder returns an Encoder that passes each frame to send, which must not keep it.
func NewEncoder(send func(frame []byte)) *Encoder { return &Encoder{send: send} }

// Append adds a message to the frame, and sends the frame if that fills it.
func (e *Encoder) Append(m Message) {
	before := len(e.coder.Buffer())
	e.encode(m)
	switch frame := e.coder.Buffer(); {
	case len(frame) > MaxFrameBytes && before > 0:
		e.send(frame[:before])
		e.send(frame[before:])
		e.reset()
	// Most of a decoder's budget is kept for the last message: a History of many small
	// accesses takes twenty times its size.
	case len(frame) >= frameBytes, e.messages >= MaxFrameMessages, e.coder.Claimed() >= codec.MaxClaimBytes/8:
		e.Flush()
	}
}

func (e *Encoder) encode(m Message) {
	kind := m.Body.Kind()
	codec.Uint(&e.coder, &kind)
	codec.Uint(&e.coder, &m.Epoch)
	codec.Uint(&e.coder, &m.Time)
	m.Body.code(&e.coder)
	codec.Spare(&e.coder)
	e.messages++
}

// Flush sends the frame, unless it is empty.
func (e *Encoder) Flush() {
	if e.messages > 0 {
		e.send(e.coder.Buffer())
		e.reset()
	}
}

func (e *Encoder) reset() {
	const maxKeptBytes = 2 << 20
	kept := e.coder.Buffer()[:0]
	if cap(kept) > maxKeptBytes {
		kept = nil
	}
	e.coder, e.messages = codec.Encoder(kept), 0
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
