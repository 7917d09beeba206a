package kv

import (
	"unsafe"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/codec"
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
	// Sweep, if set, removes a set of keys that is settled at apply time, after
	// the accesses. A Data key stands for all keys with that prefix, and a Locks
	// key for all keys bound to that lock.
	Sweep Key
	// Receipt is set if the write came with an idempotency key.
	Receipt Receipt
	// Forget drops the receipts of all revisions up to this one.
	Forget Revision

	encoded []byte
	// claim is the memory that a decoder takes for the update.
	claim int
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

// Verdict says what came of applying an update. It is the same on every node.
type Verdict uint8

// The verdicts. Their numbers are part of the stored format.
const (
	// Applied updates took effect.
	Applied Verdict = iota
	// Void updates read a revision that no longer held, and changed nothing.
	Void
	// Duplicate updates came after another with their idempotency key, and
	// changed nothing.
	Duplicate
)

// An Outcome is what came of applying an update.
type Outcome struct {
	Verdict Verdict
	// Swept lists the keys that the update's sweep removed, in order.
	Swept []Key
}

// Seal encodes the update once, for every link and for the log.
func (u *Update) Seal() {
	const fixedBytes, accessBytes = 56, 32
	size := fixedBytes + len(u.Sweep) + len(u.Receipt.Answer)
	for i := range u.Accesses {
		a := &u.Accesses[i]
		size += accessBytes + len(a.Key) + len(a.Record.Lock) + len(a.Record.Value)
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

func (u *Update) codeFields(c *codec.Coder) {
	c.Claim(int(unsafe.Sizeof(*u)))
	codec.Uint(c, &u.Epoch)
	codec.Uint(c, &u.Revision)
	for i := range codec.Len(c, &u.Accesses) {
		u.Accesses[i].code(c, u.Revision)
	}
	codec.String(c, &u.Sweep)
	u.Receipt.Code(c)
	codec.Uint(c, &u.Forget)
	if u.Sweep != "" && u.Sweep.Space() != Data && u.Sweep.Space() != Locks {
		c.Fail()
	}
}

func (a *Access) code(c *codec.Coder, revision Revision) {
	codec.String(c, &a.Key)
	codec.Uint(c, &a.Read)
	codec.Uint(c, &a.Effect)
	if a.Effect == Put {
		a.Record.Revision = revision
		a.Record.codeContent(c)
	}
	if a.Effect > Delete || a.Key == "" || a.Key.Space() != Data && a.Key.Space() != Locks && a.Key.Space() != Waiters {
		c.Fail()
	}
}
