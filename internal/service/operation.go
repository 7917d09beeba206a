package service

import (
	"cmp"
	"time"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/store"
)

// An Operation is one read or write of keys or locks, as its client asked for it.
// It is a write if it has a Command, and else a Read.
type Operation struct {
	// Command is a *command.Single, Txn, DeletePrefix, Acquire, Renew, Release,
	// GrantLease, RenewLease, RevokeLease or Compact.
	// The node keeps its values, so they must not be reused.
	Command command.Command
	Fence   command.Fence
	// IdempotencyKey, if not empty, makes a repeat of the write harmless.
	IdempotencyKey string
	FirstSent      FirstSent

	Read Read
}

// FirstSent says when a client first sent a write with an idempotency key. The write is then not
// applied if its receipt may have been dropped. The zero FirstSent says nothing.
type FirstSent struct {
	// After is a revision that had been reached by then, and Ago how long that is past.
	// If both are set, the earlier counts.
	After kv.Revision
	Ago   time.Duration
}

// since returns a revision at or before which no copy of the write was applied, if f tells of one.
func (f FirstSent) since(s *store.Store) *kv.Revision {
	switch {
	case f.Ago > 0:
		return new(min(cmp.Or(f.After, kv.MaxRevision), s.RevisionBefore(f.Ago)))
	case f.After > 0:
		return new(f.After)
	}
	return nil
}

// Wait returns how long op will queue for a lock.
func (op *Operation) Wait() time.Duration {
	if acquire, ok := op.Command.(*command.Acquire); ok {
		return acquire.Wait
	}
	return 0
}

// A Read asks for the key or the lock of one name or, if it has a Page, for those
// whose names begin with it. With a History it asks for the changes to keys, and with
// a Lease for that lease and its keys.
type Read struct {
	Name    string
	Locks   bool
	Page    *Page
	History *History
	Lease   kv.LeaseID
	// At, if set, is the revision as of which keys are read.
	At *kv.Revision
	// Time, if set, names the revision that takes the place of At, or the last of a History.
	Time        time.Time
	Consistency node.Consistency
	// Match, if set, must match the revision of a single key. If NoneMatch does,
	// the client has the value already.
	Match, NoneMatch *command.Revisions
	// Into takes what is read, unless that is a single key.
	Into Sink
}

// A Page is the part of a list that one request reads. It begins above After. It
// ends after Limit items, or after the item with which the answer has MaxBytes.
type Page struct {
	After           string
	Limit, MaxBytes int
	// Leases lists those instead of keys. Heads leaves the values untouched.
	Leases, Heads bool
	// Separator, if set, folds the keys that have it after the prefix into folders.
	Separator string
}

// A Sink encodes items as they are read, so that they are not held twice. It must
// not wait for its client. If the read fails, what it was given is void.
type Sink interface {
	// Begin is called before the items of a page, with their revision.
	Begin(kv.Revision)
	// Add returns how many bytes the answer has with this item. It must not keep the
	// item's value.
	Add(Item) (answerBytes int)
}

// An Item is a key with its Record, a Lock that is held, or a Folder of keys.
type Item struct {
	Name   string
	Record kv.Record
	Lock   command.LockInfo
	Folder bool
	// Left is for people to read: it is this node's timer of the TTL, and no promise.
	// HoldersLeft has the same for each of a lock's holders.
	Left        time.Duration
	HoldersLeft []time.Duration
}

// An Outcome is how an operation ended.
type Outcome struct {
	*Operation
	// Problem is set if it failed.
	Problem *Problem
	// Revision is the one that a read saw, and else the write's own. It is
	// meaningful if Decided is set: a new store is at revision zero.
	Revision kv.Revision
	Decided  bool

	// Answer is that of a write. Its values are charged at their own size, so a front
	// end whose encoding makes them much larger encodes them as it sends.
	Answer command.Answer
	// Record is a single key's, or a lease's. It has only its Revision if NoneMatch made
	// it Unchanged. Left is what remains of a lease's TTL.
	Record    kv.Record
	Unchanged bool
	Left      time.Duration
	// More reports whether items follow those of a page or a history.
	More bool
	// Oldest is the revision after which a history is whole.
	Oldest kv.Revision
}
