package kv

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/codec"
)

// A Record is what is stored under a key. The zero Record stands for none.
type Record struct {
	// Revision is the update that last wrote the record.
	Revision Revision
	// TTL, if not zero, is how long the record lives after update TimedAt. A
	// write that keeps TimedAt leaves the timer running.
	TTL     time.Duration
	TimedAt Revision
	// Lock, if set, names the lock whose present holder takes the record along
	// when it ends.
	Lock  string
	Value []byte
}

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
	return int64(recordOverheadBytes + len(k) + len(r.Value))
}

// Code lays the record out for package codec.
func (r *Record) Code(c *codec.Coder) {
	codec.Uint(c, &r.Revision)
	r.codeContent(c)
}

func (r *Record) codeContent(c *codec.Coder) {
	codec.Int(c, &r.TTL)
	codec.Uint(c, &r.TimedAt)
	codec.String(c, &r.Lock)
	codec.Bytes(c, &r.Value)
}

// A Reader looks records up. It returns the zero Record for an absent key.
type Reader interface {
	Record(Key) Record
}

// A Scanner is a Reader that also has an order. The caller may keep the records
// that it returns, but not change them.
type Scanner interface {
	Reader
	// Scan visits, in key order, the records that begin with prefix and lie above
	// after, until visit returns false.
	Scan(prefix, after Key, visit func(Key, Record) bool)
	// Ends returns when a record's TTL ends, if it has one.
	Ends(Key) (ServiceTime, bool)
}

// A Lender reads a record without copying it. Every Scanner of the store is one.
type Lender interface {
	// Borrow is like Record. If borrowed is set, the value is valid only while the
	// Lender is.
	Borrow(Key) (r Record, borrowed bool)
}

// A Digest sums up a set of records.
type Digest uint64

func (d Digest) String() string { return fmt.Sprintf("%016x", uint64(d)) }

// A Timer is the running TTL of one record.
type Timer struct {
	Key     Key
	TimedAt Revision
}

// A TimerKind tells the timers of locks and their waiters from those of keys.
type TimerKind uint8

// The kinds of timer, the more urgent first, and their number.
const (
	LockTimer TimerKind = iota
	KeyTimer
	TimerKinds
)

// TimerKind returns the kind of timer that k's record has, if it has a TTL.
func (k Key) TimerKind() TimerKind {
	if k.Space() == Data {
		return KeyTimer
	}
	return LockTimer
}

// ServiceTime is a reading of the clock by which a node times TTLs. It runs
// only while the cluster can serve, and carries on across restarts.
type ServiceTime time.Duration

// Add returns the reading d after t.
func (t ServiceTime) Add(d time.Duration) ServiceTime { return t + ServiceTime(d) }
