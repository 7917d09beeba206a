package command

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A request is a command that can travel. A client can repeat it, and a follower can
// pass it on to a member. An expiry only travels in an update.
type request interface {
	Command
	tag() tag
	// describe lays out what makes one request differ from another. The layout is
	// part of the stored format, by way of fingerprints.
	describe(*codec.Coder)
}

// A wordy request has fields that its repeats need not share.
type wordy interface {
	codeRest(*codec.Coder)
	// codeExtra lays out those that the second release does not know.
	codeExtra(*codec.Coder)
}

// A tag tells requests apart. The numbers are part of the stored format too.
type tag uint8

const (
	tagSingle tag = iota + 1
	tagTxn
	tagDeletePrefix
	tagAcquire
	tagRenew
	tagRelease
	tagAbandon
	tagGrantLease
	tagRenewLease
	tagRevokeLease
	tagCompact
	tagShare
	tagAdvance
	tagAmend
	tagErase
	tagExpire
)

func (*Single) tag() tag       { return tagSingle }
func (*Txn) tag() tag          { return tagTxn }
func (*DeletePrefix) tag() tag { return tagDeletePrefix }
func (*Renew) tag() tag        { return tagRenew }
func (*Release) tag() tag      { return tagRelease }
func (*abandon) tag() tag      { return tagAbandon }
func (*GrantLease) tag() tag   { return tagGrantLease }
func (*RenewLease) tag() tag   { return tagRenewLease }
func (*RevokeLease) tag() tag  { return tagRevokeLease }
func (*Compact) tag() tag      { return tagCompact }
func (*Expire) tag() tag       { return tagExpire }

func (a *Acquire) tag() tag {
	if a.shares() {
		return tagShare
	}
	return tagAcquire
}

var blankRequests = map[tag]func() request{
	tagSingle:       func() request { return new(Single) },
	tagTxn:          func() request { return new(Txn) },
	tagDeletePrefix: func() request { return new(DeletePrefix) },
	tagAcquire:      func() request { return new(Acquire) },
	tagShare:        func() request { return &Acquire{Sharing: Sharing{Shared: true}} },
	tagRenew:        func() request { return new(Renew) },
	tagRelease:      func() request { return new(Release) },
	tagAbandon:      func() request { return &abandon{new(Acquire)} },
	tagGrantLease:   func() request { return new(GrantLease) },
	tagRenewLease:   func() request { return new(RenewLease) },
	tagRevokeLease:  func() request { return new(RevokeLease) },
	tagCompact:      func() request { return new(Compact) },
	tagErase:        func() request { return new(Erase) },
	tagAdvance:      func() request { return new(Advance) },
	tagExpire:       func() request { return new(Expire) },
	tagAmend:        func() request { return new(Amend) },
}

func (f *Fence) code(c *codec.Coder) {
	codec.String(c, &f.Lock)
	codec.Uint(c, &f.Token)
}

// describe lays out the part of w that its fingerprint covers.
func (w *Write) describe(c *codec.Coder) {
	w.Fence.code(c)
	var t tag
	if !c.Decoding() {
		t = w.Command.(request).tag()
	}
	codec.Uint(c, &t)
	blank, known := blankRequests[t]
	if !known {
		c.Fail()
		return
	}
	if c.Decoding() {
		w.Command = blank()
	}
	w.Command.(request).describe(c)
}

func (w *Write) code(c *codec.Coder) {
	w.describe(c)
	rest, isWordy := w.Command.(wordy)
	if isWordy {
		rest.codeRest(c)
	}
	codec.String(c, &w.Author)
	codec.Fixed(c, w.OldID[:])
	codec.Fixed(c, w.Fingerprint[:])
	var guesses []kv.RequestID // The second release sends further ids here.
	for i := range codec.Len(c, &guesses) {
		codec.Fixed(c, guesses[i][:])
	}
	if codec.Optional(c, &w.Since) {
		codec.Uint(c, w.Since)
	}
	codec.Extra(c, func() {
		codec.Fixed(c, w.ID[:])
		w.Grants.code(c)
		if isWordy {
			rest.codeExtra(c)
		}
		w.Pass.code(c)
	})
}

// Forwardable reports whether w is made for a client, and is not a member's upkeep.
func (w *Write) Forwardable() bool {
	r, ok := w.Command.(request)
	return ok && r.tag() != tagExpire
}

// Forwarded returns w in a form of which any number of copies apply once at most.
// A write without an idempotency key gets an id from the run of its node and a number
// that this run uses once. No copy of w may have been applied by the revision since.
func (w Write) Forwarded(boot cluster.BootID, number uint64, since kv.Revision) Write {
	if !w.Keyed() {
		id := sha256.Sum256(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{0}, uint64(boot)), number))
		w.ID, w.OldID = kv.RequestID(id[:]), kv.RequestID(id[:])
	}
	if w.Since == nil {
		w.Since = &since
	}
	return w
}

// Outdated reports whether a copy of w may have left a receipt that is now gone,
// given the revision up to which receipts are forgotten.
func (w *Write) Outdated(forgotten kv.Revision) bool { return w.Since != nil && *w.Since < forgotten }

// Lacks reports whether w comes from a follower that does not know the given rules. It
// then has neither the id nor the grants that they need.
func (w *Write) Lacks(rules kv.Rules) bool { return w.Keyed() && w.IDUnder(rules) == kv.RequestID{} }

// Marshal encodes a client's write for a member.
func (w *Write) Marshal() []byte {
	c := encoderFor(w.Command)
	w.code(&c)
	return c.Buffer()
}

// encoderFor returns one with room for a write of c, so that a large one is not copied as it grows.
func encoderFor(c Command) codec.Coder {
	const fixedBytes, entryBytes = 128, 24
	cost := c.cost()
	return codec.Encoder(make([]byte, 0, fixedBytes+cost.Bytes+cost.Records*entryBytes))
}

// UnmarshalWrite undoes Write.Marshal. The write's values alias data.
func UnmarshalWrite(data []byte) (w Write, err error) {
	c := codec.Decoder(data)
	w.code(&c)
	return w, c.End()
}

func (a *Answer) codeWhole(c *codec.Coder) {
	a.code(c)
	codec.Uint(c, &a.Revision)
	codec.Int(c, &a.Swept)
	codec.Bool(c, &a.Replayed)
	if a.Replayed {
		codec.Fixed(c, new(kv.RequestID)[:]) // The second release has an id here.
	}
	codec.Spare(c)
}

// Marshal encodes a for a follower.
func (a *Answer) Marshal() []byte {
	c := codec.Encoder(make([]byte, 0, 48))
	a.codeWhole(&c)
	return c.Buffer()
}

// UnmarshalAnswer undoes Answer.Marshal. The answer's values alias data.
func UnmarshalAnswer(data []byte) (a Answer, err error) {
	c := codec.Decoder(data)
	a.codeWhole(&c)
	return a, c.End()
}
