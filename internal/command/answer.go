package command

import (
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// A Refusal says why a write changed nothing.
type Refusal uint8

// The refusals. Their numbers are part of the stored format.
const (
	// Accepted is no refusal.
	Accepted Refusal = iota
	// ConditionFailed comes with one result: the key's revision.
	ConditionFailed
	// NotANumber and Overflow refuse an add, and with it a whole transaction.
	NotANumber
	Overflow
	// LockHeld comes with the Holder.
	LockHeld
	// LockLost refuses a token that does not hold its lock.
	LockLost
	// AnswerTooLarge refuses a transaction that reads more than MaxTxnBytes.
	AnswerTooLarge
	// Mismatch refuses an idempotency key that a different request has used.
	Mismatch
	// NoSpace refuses growth beyond the quota.
	NoSpace
	// QueueFull refuses a waiter beyond MaxWaiters.
	QueueFull
	// ReceiptsFull refuses a large answer under an idempotency key, for now.
	ReceiptsFull
	// NoMemory refuses an answer that the write's Memory cannot hold, for now.
	NoMemory
	// NoLease refuses a lease that has ended, or never began. LeaseExists refuses
	// the grant of one that is running.
	NoLease
	LeaseExists
	// NoKey refuses a put that is to keep part of an absent key.
	NoKey
	// OutOfHistory refuses to compact up to a revision that is gone, or still to come.
	OutOfHistory
	// LimitMismatch refuses an acquire whose Limit is not that of the lock's holders.
	LimitMismatch
	// NamesTooMuch refuses a transaction whose named keys hold more than MaxNamedBytes, or
	// that stores more than MaxWrittenBytes.
	NamesTooMuch
	// Aborted refuses a transaction that came to an Abort.
	Aborted
	// NeedsUpgrade refuses what the cluster's rules lack, until all its nodes know the new ones.
	NeedsUpgrade
	// Erased answers the repeat of a write whose receipt has lost its values to an Erase.
	Erased
	// TooMuchWork refuses a transaction whose ranges take more than MaxSteps.
	TooMuchWork
	// LeaseBeyond refuses to renew or revoke a lease that has a key beyond the write's Grants, or that is Foreign to them.
	LeaseBeyond
	// ForeignLease refuses a write with Grants that puts a key on a lease which another made.
	ForeignLease
	// Revoked refuses a write whose Pass names a user that is gone, or an open API that has been
	// closed. Narrowed refuses one whose user has lost a right, or has changed its password.
	Revoked
	Narrowed
	// OverQuota refuses growth beyond the quota of a prefix, which is the value of its one result.
	OverQuota
	// Hoarding refuses a lease or a lock beyond MaxHoldings.
	Hoarding
	// These refuse an Amend whose record is there already, or is not.
	UserExists
	RoleExists
	NoUser
	NoRole
	NoQuota
	RoleNotGranted
	PermissionNotGranted
	// NoRootUser and NoRootRole refuse to close the cluster, and RootNeeded keeps both while it is closed.
	NoRootUser
	NoRootRole
	RootNeeded
	// TooManyRecords refuses an Amend beyond MaxOfKind, and TooManyRights one beyond the limits of a record.
	TooManyRecords
	TooManyRights
)

// Passing reports whether the refusal leaves no receipt, so that a repeat may succeed.
func (r Refusal) Passing() bool {
	return slices.Contains([]Refusal{NoSpace, QueueFull, ReceiptsFull, NoMemory, NeedsUpgrade, Revoked, Narrowed, OverQuota, Hoarding}, r)
}

// An Answer is what a write tells its client.
type Answer struct {
	Refusal Refusal
	// Revision is the write's own, or the store's if the write changed nothing.
	Revision kv.Revision
	// Succeeded reports whether a transaction's conditions held.
	Succeeded bool
	// Results has one entry for each operation that ran. If an operation caused
	// the refusal, its entry is the last.
	Results []Result
	// Swept counts the keys that the write's sweeps removed.
	Swept int
	// Holder is the grant that an acquire or a renewal made, or else the rival.
	Holder Holder
	// TTL is that of a lease that was granted or renewed.
	TTL time.Duration
	// Queued means that an acquire now waits. Clients never see such an answer.
	Queued bool
	// Replayed is set if the answer comes from a receipt, which does not store it.
	Replayed bool
}

// A Result is the outcome of one operation.
type Result struct {
	// Existed reports whether the key was there before the operation.
	Existed bool
	// Revision is the key's after the operation; zero if it is absent.
	Revision kv.Revision
	// Value is set by a get and by an add.
	Value []byte
	// Count is how many keys the operation's span had.
	Count int
	// Items has the record that its Report asked for, and Selection answers its Range.
	Items     []kv.Item
	Selection Selection
	// Succeeded and Results are those of a nested transaction.
	Succeeded bool
	Results   []Result
}

// itemOverheadBytes is about what an item takes beside its key and its value. Every node
// holds a deferred answer to its limit by it, so it must not follow a build's memory layout.
const itemOverheadBytes = 128

func itemBytes(item *kv.Item) int { return itemOverheadBytes + len(item.Key) + len(item.Record.Value) }

// resultBytes returns the memory that the keys and values in some results take.
func resultBytes(results []Result) (size int) {
	for i := range results {
		r := &results[i]
		size += len(r.Value) + resultBytes(r.Results)
		for j := range r.Items {
			size += itemBytes(&r.Items[j])
		}
	}
	return size
}

func codeResults(c *codec.Coder, results *[]Result) {
	for i := range codec.Len(c, results) {
		r := &(*results)[i]
		more := codec.BoolAndMore(c, &r.Existed, r.Count > 0 || r.Items != nil || r.Succeeded || r.Results != nil)
		codec.Uint(c, &r.Revision)
		codec.Bytes(c, &r.Value)
		if !more {
			continue
		}
		codec.Int(c, &r.Count)
		for j := range codec.Len(c, &r.Items) {
			codec.String(c, &r.Items[j].Key)
			r.Items[j].Record.CodeInline(c)
		}
		codec.Bool(c, &r.Succeeded)
		codeResults(c, &r.Results)
	}
}

// A Holder is the owner of a named lock. A zero Token means nobody.
type Holder struct {
	Owner string
	Token kv.Revision
	TTL   time.Duration
}

func (h *Holder) code(c *codec.Coder) {
	codec.Uint(c, &h.Token)
	if h.Token != 0 {
		codec.String(c, &h.Owner)
		codec.Int(c, &h.TTL)
	}
}

func (a *Answer) encode() []byte {
	c := codec.Encoder(make([]byte, 0, 24))
	a.code(&c)
	return c.Buffer()
}

// code leaves out Revision and Swept, which the store keeps with the receipt.
func (a *Answer) code(c *codec.Coder) {
	codec.Uint(c, &a.Refusal)
	codec.Bool(c, &a.Succeeded)
	codeResults(c, &a.Results)
	a.Holder.code(c)
	if codec.BoolAndMore(c, &a.Queued, a.TTL != 0) {
		codec.Int(c, &a.TTL)
	}
}
