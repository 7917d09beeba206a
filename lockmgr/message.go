package lockmgr

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/clock"
)

// Kind says what a Message means, and which of its fields are set.
type Kind uint8

// The kinds of message. Their numbers are part of the peer protocol.
const (
	// KindRequest asks for Stripe. It has a Time under lamport and
	// ricart-agrawala, a Number under suzuki-kasami, and an At under
	// synchronized-clocks.
	KindRequest Kind = iota + 1
	// KindReply answers a request for Stripe. It has a Time under lamport.
	KindReply
	// KindGrant is the coordinator's permission to enter Stripe.
	KindGrant
	// KindRelease gives Stripe up. It has a Time under lamport.
	KindRelease
	// KindToken hands over Token, the suzuki-kasami token of Stripe.
	KindToken
	// KindConvoy passes Convoy, the ring's free tokens, to the next member.
	KindConvoy
	// KindWant asks the convoy's home to send it round again.
	KindWant
)

var kindNames = [...]string{
	KindRequest: "request",
	KindReply:   "reply",
	KindGrant:   "grant",
	KindRelease: "release",
	KindToken:   "token",
	KindConvoy:  "convoy",
	KindWant:    "want",
}

// String returns the kind's name in lower case.
func (k Kind) String() string {
	if k == 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("kind(%d)", uint8(k))
	}
	return kindNames[k]
}

// A Message passes between two members that run the same strategy. Neither
// changes what it points to, so it can be delivered without a copy.
type Message struct {
	Kind   Kind
	Stripe Stripe
	// Time is the sender's Lamport timestamp.
	Time clock.Time
	// Number counts the sender's requests for Stripe, from 1.
	Number uint64
	// At is the request's time on the synchronized clock.
	At     clock.Reading
	Token  *Token
	Convoy *Convoy
}

// A Token is the right to enter one stripe under suzuki-kasami.
type Token struct {
	// Served holds, by rank, the number of each member's last finished request.
	Served []uint64
	// Queue lists who gets the token after its recipient.
	Queue []Rank
}

// A Convoy is all the free tokens of the ring, travelling together.
type Convoy struct {
	// Home is the member at which the present lap began and will end.
	Home Rank
	// Missing lists the tokens that are not aboard, in ascending order. There
	// are usually far fewer of those.
	Missing []Stripe
}
