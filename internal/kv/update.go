package kv

import (
	"encoding/binary"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// An Update is the effects of one write, with the revisions that it read. Once
// sealed it is shared, and never changed.
type Update struct {
	// Epoch and Revision together identify the update. The revision of one that
	// a failover dropped may be used again.
	Epoch    cluster.Epoch
	Revision Revision
	// Accesses has one entry for each key that was read or written.
	Accesses []Access
	// Sweeps remove the keys that they stand for, except those that an access writes.
	Sweeps Sweeps
	// Deferred, if set, is the part of the write that depends on ranges of keys.
	Deferred *Deferred
	// Receipt is set if the write came with an idempotency key.
	Receipt Receipt
	// Forget drops the receipts of all revisions up to this one.
	Forget Revision
	// Floor makes the revisions below it unreadable.
	Floor Revision
	// Erase asks each node to end its history there. Only the new rules have it.
	Erase Revision
	Label Label
	// Rules are those by which the update was decided, and is applied.
	Rules Rules

	encoded []byte
	// claim is the memory that a decoder takes for the update.
	claim int
}

// A Label says when and by whom an update was made. It is for people to read, and
// nothing depends on it.
type Label struct {
	// UnixMilli is the origin's wall clock, or zero in an update of format 1.
	UnixMilli int64
	// Author is the name of the caller's token, if that has one.
	Author string
	// Expiry is set if the update ended a TTL.
	Expiry bool
}

// A Deferred is a transaction that every node decides for itself, as it applies the
// update. No lock guards a range, so the origin cannot know what it will come to.
type Deferred struct {
	// Txn is encoded by package command.
	Txn []byte
	// Keys and Spans hold all that any of its branches might write.
	Keys  []Key
	Spans []Span
}

func (d *Deferred) code(c *codec.Coder) {
	codec.Bytes(c, &d.Txn)
	for i := range codec.Len(c, &d.Keys) {
		codec.String(c, &d.Keys[i])
		if d.Keys[i] == "" {
			c.Fail()
		}
	}
	for i := range codec.Len(c, &d.Spans) {
		d.Spans[i].Code(c)
	}
}

// An Access is what an update saw of one key, and what it does to it.
type Access struct {
	Key Key
	// Read is the revision that the key must still have, or the update is void.
	Read   Revision
	Effect Effect
	// Record is what a Put stores.
	Record Record
}

// Effect says what an access does to its key.
type Effect uint8

// The effects. Their numbers are part of the stored format.
const (
	Keep Effect = iota
	Put
	Delete
	// putInFull is how a Put is encoded if its record is not plain.
	putInFull
)

// A RequestID is a digest of an idempotency key. The zero value means none.
type RequestID [16]byte

// A Fingerprint is a digest of what a request asked for.
type Fingerprint [8]byte

// A Receipt records how a write with an idempotency key was answered.
type Receipt struct {
	ID          RequestID
	Fingerprint Fingerprint
	Answer      []byte
}

// Exists reports whether r is a receipt at all.
func (r *Receipt) Exists() bool { return r.ID != RequestID{} }

// Code lays the receipt out for package codec.
func (r *Receipt) Code(c *codec.Coder) {
	exists := r.Exists()
	codec.Bool(c, &exists)
	if exists {
		codec.Fixed(c, r.ID[:])
		codec.Fixed(c, r.Fingerprint[:])
		codec.Bytes(c, &r.Answer)
	}
}

// Seal encodes the update once, for every link and for the log.
func (u *Update) Seal() {
	const fixedBytes, accessBytes = 72, 40
	size := fixedBytes + len(u.Label.Author) + len(u.Receipt.Answer)
	for i := range u.Accesses {
		a := &u.Accesses[i]
		size += accessBytes + len(a.Key) + len(a.Record.Lock) + len(a.Record.Value)
	}
	if d := u.Deferred; d != nil {
		size += len(d.Txn)
		for _, k := range d.Keys {
			size += binary.MaxVarintLen16 + len(k)
		}
	}
	c := codec.Encoder(make([]byte, 0, size))
	u.codeFields(&c)
	u.encoded, u.claim = c.Buffer(), c.Claimed()
}

// Encoded returns the bytes of a sealed or decoded update.
func (u *Update) Encoded() []byte { return u.encoded }

// DecodeUpdate reads an update, which then aliases encoded.
func DecodeUpdate(encoded []byte) (*Update, error) {
	c := codec.Decoder(encoded)
	u := decodeUpdate(&c)
	return u, c.End()
}

func decodeUpdate(c *codec.Coder) *Update {
	u, before := &Update{encoded: c.Buffer()}, c.Claimed()
	u.codeFields(c)
	u.claim = c.Claimed() - before
	return u
}

// CodeUpdate lays a sealed update out for package codec.
func CodeUpdate(c *codec.Coder, u **Update) {
	if !c.Decoding() {
		c.Claim((*u).claim)
		codec.Bytes(c, &(*u).encoded)
		return
	}
	var encoded []byte
	codec.Bytes(c, &encoded)
	inner := c.Nested(encoded)
	*u = decodeUpdate(&inner)
	c.EndNested(&inner)
}

// CodeUpdates lays a list of sealed updates out for package codec.
func CodeUpdates(c *codec.Coder, list *[]*Update) {
	for i := range codec.Len(c, list) {
		CodeUpdate(c, &(*list)[i])
		if c.Err() != nil {
			return
		}
	}
}

// What an update and each of its accesses claim is part of the peer protocol, though
// their types may grow: a node must take every frame that an earlier release takes.
const updateClaimBytes, accessClaimBytes = 216, 128

func (u *Update) codeFields(c *codec.Coder) {
	c.Claim(updateClaimBytes)
	codec.Uint(c, &u.Epoch)
	codec.Uint(c, &u.Revision)
	for i := range codec.LenClaiming(c, &u.Accesses, accessClaimBytes) {
		u.Accesses[i].code(c, u.Revision)
	}
	var oldSweep Key
	codec.String(c, &oldSweep)
	u.Receipt.Code(c)
	codec.Uint(c, &u.Forget)
	if !c.More(true) { // An update of format 1 ends here.
		if !u.adoptSweep(oldSweep) {
			c.Fail()
		}
		return
	}
	for i := range codec.Len(c, &u.Sweeps) {
		u.Sweeps[i].Code(c)
	}
	if codec.Optional(c, &u.Deferred) {
		u.Deferred.code(c)
	}
	codec.Uint(c, &u.Floor)
	codec.Int(c, &u.Label.UnixMilli)
	codec.String(c, &u.Label.Author)
	codec.Bool(c, &u.Label.Expiry)
	codec.Spare(c)
	// The rules lie past the spare room, so that a node that lacks them cannot skip them.
	if c.More(u.Rules != OldRules) {
		codec.Uint(c, &u.Rules)
	}
	if c.More(u.Erase != 0) {
		codec.Uint(c, &u.Erase)
	}
	if u.Rules > NewRules {
		c.Fail()
	}
}

// adoptSweep takes the one sweep of format 1, a prefix or the key of a lock, and reports whether it was valid.
func (u *Update) adoptSweep(old Key) bool {
	switch {
	case old == "":
	case old.Space() == Data:
		u.Sweeps = append(u.Sweeps, Sweep{Span: old.AsPrefix()})
	case old.Space() == Locks && old.Name() != "":
		u.Sweeps = append(u.Sweeps, Owner{Lock: old.Name()}.Sweep())
	default:
		return false
	}
	return true
}

// codeContent leaves the value in the encoded update either way, so that it is in memory once.
func (a *Access) codeContent(c *codec.Coder) {
	a.Record.codeContent(c)
	if encoded, size := c.Buffer(), len(a.Record.Value); !c.Decoding() && size > 0 {
		a.Record.Value = slices.Clip(encoded[len(encoded)-size:])
	}
}

func (a *Access) code(c *codec.Coder, revision Revision) {
	codec.String(c, &a.Key)
	codec.Uint(c, &a.Read)
	effect := a.Effect
	if effect == Put && !a.Record.plain() {
		effect = putInFull
	}
	codec.Uint(c, &effect)
	switch r := &a.Record; effect {
	case Put:
		a.Effect, r.Revision = Put, revision
		a.codeContent(c)
		r.makePlain()
	case putInFull:
		a.Effect, r.Revision = Put, revision
		a.codeContent(c)
		r.codeLineage(c)
	case Keep, Delete:
		a.Effect = effect
	default:
		c.Fail()
	}
	if a.Key == "" || !slices.Contains(RecordSpaces[:], a.Key.Space()) {
		c.Fail()
	}
}
