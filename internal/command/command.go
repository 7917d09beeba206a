// Package command says what each write means. Given the records that a write
// reads, it decides the write's answer and its effects. It changes nothing
// itself, and knows neither the network nor the clock.
package command

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

// The limits of a request. Whoever builds a command checks them first.
const (
	MaxKeyBytes = 16 << 10
	// MaxLockBytes bounds a lock's name. The index of owners joins one to a key, and bbolt takes 32 KiB.
	MaxLockBytes  = 1024
	MaxValueBytes = 3 << 19
	MaxOwnerBytes = 256
	// MaxTxnItems bounds a transaction's conditions, and each of its branches.
	// MaxTxnTotal bounds them all together, with those of nested transactions.
	MaxTxnItems = 1024
	MaxTxnTotal = 4 * MaxTxnItems
	// MaxTxnBytes bounds a transaction, and the values in its answer.
	MaxTxnBytes = 4 << 20
	MinTTL      = 100 * time.Millisecond
	MaxTTL      = 30 * 24 * time.Hour
	MaxWait     = 24 * time.Hour
	// MaxLeaseTTL is etcd's, of about 285 years.
	MaxLeaseTTL = 9e9 * time.Second
)

// Receipts are never dropped early, since a repeat would then apply twice. Once
// they take MaxReceiptBytes, only writes with small answers get a new one.
const (
	MaxReceiptBytes   = 1 << 30
	smallReceiptBytes = 1 << 10
)

// A Command is one kind of write.
type Command interface {
	// names calls visit with the name of each key or lock that it may access.
	names(visit func(string))
	cost() Cost
	decide(*draft) Answer
}

// A Write is a command with the options that any write may carry.
type Write struct {
	Command Command
	Fence   Fence
	// Author is the name of the caller's token, for the update's label.
	Author string
	// Grants limit what the write may do to leases, and how many of those or of locks its
	// caller may have. Its names have been checked before, under Pass.
	Grants Grants
	Pass   Pass
	// ID, OldID and Fingerprint are set by WithKey. The old rules know the write by OldID.
	// A follower that has only those sends no ID.
	ID, OldID   kv.RequestID
	Fingerprint kv.Fingerprint
	// Since, if set, is a revision at or before which no copy of the write was applied.
	Since *kv.Revision
	// Memory, if set, is asked for room for the values in the answer, before the
	// answer is kept or has any effect.
	Memory Memory

	// voids counts the calls of NoteVoid.
	voids int
}

// Memory is where a client's answer waits until it is sent.
type Memory interface {
	// Hold makes room for so many bytes in all, and reports whether it could.
	Hold(bytes int) bool
}

// HoldAnswer asks w's Memory for room for a, and reports whether it got it.
func (w *Write) HoldAnswer(a *Answer) bool {
	return w.hold(resultBytes(a.Results))
}

func (w *Write) hold(bytes int) bool { return w.Memory == nil || w.Memory.Hold(bytes) }

// A Fence lets a write through only while Token holds Lock. The zero Fence lets
// every write through.
type Fence struct {
	Lock  string
	Token kv.Revision
}

// WithKey returns w under an idempotency key. Set w's other fields first.
func (w Write) WithKey(key string) Write {
	w.ID = idOf(key)
	w.OldID = w.ID
	c := encoderFor(w.Command)
	w.describe(&c)
	fingerprint := sha256.Sum256(c.Buffer())
	copy(w.Fingerprint[:], fingerprint[:])
	return w
}

// WithOldKey returns w, which has a key, with another for the old rules.
func (w Write) WithOldKey(key string) Write {
	w.OldID = idOf(key)
	return w
}

func idOf(key string) kv.RequestID {
	sum := sha256.Sum256([]byte(key))
	return kv.RequestID(sum[:])
}

// Keyed reports whether w has an idempotency key.
func (w *Write) Keyed() bool { return w.OldID != kv.RequestID{} }

// IDUnder returns the id that w's receipt gets under the given rules.
func (w *Write) IDUnder(rules kv.Rules) kv.RequestID {
	if rules == kv.OldRules {
		return w.OldID
	}
	return w.ID
}

// Stripes appends the stripes that w must hold to dst, in ascending order.
func (w *Write) Stripes(dst []lockmgr.Stripe, rules kv.Rules) []lockmgr.Stripe {
	if single, ok := w.Command.(*Single); ok && w.Fence.Lock == "" && single.Lease == 0 {
		return append(dst, kv.StripeOf(single.Key))
	}
	return append(dst, w.allStripes(rules)...)
}

// Names calls visit with the name of each key, lock or lease that w may access.
func (w *Write) Names(visit func(string)) {
	w.Command.names(visit)
	if w.Fence.Lock != "" {
		visit(w.Fence.Lock)
	}
}

func (w *Write) allStripes(rules kv.Rules) (stripes []lockmgr.Stripe) {
	add := func(name string) { stripes = append(stripes, kv.StripeOf(name)) }
	if t, ok := w.Command.(*Txn); !ok || !t.wide(rules) {
		w.Names(add)
	} else if w.Fence.Lock != "" {
		add(w.Fence.Lock)
	}
	slices.Sort(stripes)
	return slices.Compact(stripes)
}

// A Presence tells which nodes could tell their waiters of a grant.
type Presence interface{ Has(cluster.Member) bool }

// Env is all that a decision depends on, beside the write itself.
type Env struct {
	Records kv.Reader
	// Epoch, Revision and Rules are those that the write's update will have.
	Epoch    cluster.Epoch
	Revision kv.Revision
	Rules    kv.Rules
	Present  Presence
	// RoomBytes is how much the quota lets the data grow.
	RoomBytes int64
	// Meters, if set, bound what tenants use.
	Meters Meters
	// ReceiptBytes is what the receipts of earlier writes take.
	ReceiptBytes int
	// Compacted is the highest Floor of the updates so far.
	Compacted kv.Revision
	// Restored is the revision at which the cluster began from a backup, if it did.
	Restored kv.Revision
	// UnixMilli is the origin's wall clock, for the update's label.
	UnixMilli int64
}

// A Decision is what a write comes to.
type Decision struct {
	// Answer holds if Update is applied, and is then completed by Conclude. If the update has no effects and no
	// receipt, it holds without that, as a read does.
	Answer Answer
	// Update is not yet sealed. It is nil if the write was turned away for a
	// passing reason, which is not recorded: a repeat may succeed.
	Update *kv.Update
	// Writes reports whether the update has effects or a receipt.
	Writes bool
}

// Decide evaluates w. The caller holds w's stripes and has found no receipt.
func (w *Write) Decide(env Env) Decision {
	d := newDraft(env, w)
	d.update.Label = kv.Label{UnixMilli: env.UnixMilli, Author: w.Author}
	var answer Answer
	switch {
	case env.Rules == kv.OldRules && w.namesLongKey():
		answer.Refusal = NeedsUpgrade
	case !d.fenceHolds():
		answer.Refusal = LockLost
	case w.Deferred(env.Rules):
		w.putOff(d)
	default:
		answer = w.Command.decide(d)
	}
	answer.Revision = env.Revision
	if refused, over := d.overQuota(); over {
		answer = refused
	}
	d.dropFound()
	if d.metered && d.growthBytes > max(env.RoomBytes, 0) {
		answer = Answer{Refusal: NoSpace}
	}
	if answer.Refusal.Passing() {
		return Decision{Answer: answer}
	}
	if !w.hold(d.answerBytes) {
		return Decision{Answer: Answer{Refusal: NoMemory}}
	}
	if w.Keyed() {
		d.update.Receipt = kv.Receipt{ID: w.IDUnder(env.Rules), Fingerprint: w.Fingerprint, Answer: answer.encode()}
		if max(len(d.update.Receipt.Answer), d.answerBytes) > smallReceiptBytes && env.ReceiptBytes >= MaxReceiptBytes {
			return Decision{Answer: Answer{Refusal: ReceiptsFull}}
		}
	}
	return Decision{Answer: answer, Update: &d.update, Writes: d.writes || w.Keyed()}
}

// namesLongKey reports whether w has a key that an older node could fail to store.
func (w *Write) namesLongKey() (long bool) {
	const oldKeyBytes = 1024
	w.Names(func(name string) { long = long || len(name) > oldKeyBytes })
	return long
}

// Replay returns the answer to a repeat of the write that left this receipt at
// the given revision, having swept so many keys.
func (w *Write) Replay(receipt kv.Receipt, revision kv.Revision, swept int) (Answer, error) {
	if receipt.Fingerprint != w.Fingerprint {
		return Answer{Refusal: Mismatch}, nil
	}
	answer := Answer{Revision: revision, Swept: swept, Replayed: true}
	c := codec.Decoder(receipt.Answer)
	answer.code(&c)
	if !w.HoldAnswer(&answer) {
		return Answer{Refusal: NoMemory}, nil
	}
	return answer, c.End()
}
