package kv

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
)

// A Record is what is stored under a key. The zero Record stands for none.
type Record struct {
	// Revision is the update that last wrote the record.
	Revision Revision
	// Created is the update that made the key, and Version counts its puts since.
	Created Revision
	Version Version
	// TTL, if not zero, is how long the record lives after update TimedAt. A
	// write that keeps TimedAt leaves the timer running.
	TTL     time.Duration
	TimedAt Revision
	// Lock, Token and Lease name the record's Owner.
	Lock  string
	Token Revision
	Lease LeaseID
	Value []byte
	// Omitted is the length of the value in a record's head, which is all of it but the value.
	Omitted int
}

// Head returns r without its value.
func (r *Record) Head() Record {
	head := *r
	head.Value, head.Omitted = nil, r.ValueBytes()
	return head
}

// ValueBytes returns the length of the value, even if that is omitted.
func (r *Record) ValueBytes() int { return len(r.Value) + r.Omitted }

// Owner returns who takes the record along when it ends.
func (r *Record) Owner() Owner { return Owner{r.Lock, r.Token, r.Lease} }

// SetOwner gives the record to o.
func (r *Record) SetOwner(o Owner) { r.Lock, r.Token, r.Lease = o.Lock, o.Token, o.Lease }

// A Version counts the puts of a key, from one.
type Version uint64

// An Item is a record with its key.
type Item struct {
	Key    Key
	Record Record
}

// An Owner is the holder of a named lock, or a lease. The zero Owner is nobody.
type Owner struct {
	Lock string
	// Token tells apart the holders of a lock that has several at once. It is zero
	// for a holder that excludes all others.
	Token Revision
	Lease LeaseID
}

// Exists reports whether o is an owner at all.
func (o Owner) Exists() bool { return o != Owner{} }

func (o *Owner) code(c *codec.Coder) {
	codec.String(c, &o.Lock)
	codec.Uint(c, &o.Token)
	codec.Uint(c, &o.Lease)
}

// A LeaseID names a lease: a record with a TTL that can own keys. Zero means none.
type LeaseID uint64

// Key returns the key of the lease's record.
func (id LeaseID) Key() Key {
	return Leases.Key(string(binary.BigEndian.AppendUint64(nil, uint64(id))))
}

// Lease returns the lease whose record lies under k.
func (k Key) Lease() LeaseID { return LeaseID(binary.BigEndian.Uint64([]byte(k.Name()))) }

// Exists reports whether r is a record at all.
func (r *Record) Exists() bool { return r.Revision != 0 }

// recordOverheadBytes is roughly what the store spends on a record beside its
// key and value.
const recordOverheadBytes = 32

// Size returns what the record counts against the quota.
func (r *Record) Size(k Key) int64 {
	if !r.Exists() {
		return 0
	}
	return int64(recordOverheadBytes + len(k) + r.ValueBytes())
}

// Code lays the record out for package codec. Nothing may follow it in the buffer.
//
// A plain record leaves its last fields out, and so has the bytes that format 1 gave
// it. Digests are made of those bytes, and must not depend on when a node was upgraded.
func (r *Record) Code(c *codec.Coder) {
	codec.Uint(c, &r.Revision)
	r.codeContent(c)
	if c.More(!r.plain()) {
		r.codeLineage(c)
	} else if c.Decoding() {
		r.makePlain()
	}
}

// CodeInline is Code for a record that other fields follow. It may be the zero Record.
func (r *Record) CodeInline(c *codec.Coder) {
	codec.Uint(c, &r.Revision)
	if r.Exists() {
		r.codeContent(c)
		r.codeLineage(c)
	}
}

// plain reports whether format 1 can say all there is to say of r.
func (r *Record) plain() bool { return r.Version <= 1 && r.Token == 0 && r.Lease == 0 }

func (r *Record) makePlain() { r.Created, r.Version = r.Revision, 1 }

func (r *Record) codeContent(c *codec.Coder) {
	codec.Int(c, &r.TTL)
	codec.Uint(c, &r.TimedAt)
	codec.String(c, &r.Lock)
	codec.Bytes(c, &r.Value)
}

func (r *Record) codeLineage(c *codec.Coder) {
	codec.Uint(c, &r.Created)
	codec.Uint(c, &r.Version)
	codec.Uint(c, &r.Token)
	codec.Uint(c, &r.Lease)
}

// A Reader looks records up. It returns the zero Record for an absent key. The caller may
// keep a record, but not change it.
type Reader interface {
	Record(Key) Record
	// Head may omit the value, and then touches no large one.
	Head(Key) Record
}

// Content is the records of a store at one revision.
type Content interface {
	Reader
	// Borrow is Record without the copy. If borrowed is set, the value is valid
	// only while the Content is.
	Borrow(Key) (r Record, borrowed bool)
	// Range yields the records of a span in key order. Each value is valid only
	// until the next is yielded.
	Range(Span) iter.Seq2[Key, Record]
	// Heads is Range without the values, and Count counts the same records.
	Heads(Span) iter.Seq2[Key, Record]
	Count(Span) int
	// Covered is Heads for the records that a sweep stands for.
	Covered(Sweep) iter.Seq2[Key, Record]
	// Ends returns when a record's TTL ends, if it is running.
	Ends(Key) (ServiceTime, bool)
}

// A Digest sums up a set of records.
type Digest uint64

func (d Digest) String() string { return fmt.Sprintf("%016x", uint64(d)) }

// A Timer is the running TTL of one record.
type Timer struct {
	Key     Key
	TimedAt Revision
}

// A TimerKind tells apart the timers of locks and their waiters, of leases, and of keys.
type TimerKind uint8

// The kinds of timer, the more urgent first, and their number.
const (
	LockTimer TimerKind = iota
	LeaseTimer
	KeyTimer
	TimerKinds
)

// TimerKind returns the kind of timer that k's record has, if it has a TTL.
func (k Key) TimerKind() TimerKind {
	switch k.Space() {
	case Data:
		return KeyTimer
	case Leases:
		return LeaseTimer
	}
	return LockTimer
}

// ServiceTime is a reading of the clock by which a node times TTLs. It runs
// only while the cluster can serve, and carries on across restarts.
type ServiceTime time.Duration

// Add returns the reading d after t, or the last one that there is.
func (t ServiceTime) Add(d time.Duration) ServiceTime {
	return t + min(ServiceTime(d), math.MaxInt64-max(t, 0))
}
