// Package store holds one node's copy of the data, and applies updates to it.
// It knows nothing of the network: given the same updates in the same order,
// every store reaches the same verdicts and the same records.
//
// # Layers
//
// A random key is costly for bbolt to write alone, and much cheaper in a large
// sorted batch. So applied updates gather in an overlay in memory, and reads see
// that on top of bbolt. A [Flush] is one transaction with the applied revision,
// the history up to it, and the users' records of one range of keys. [Open]
// recovers the other ranges from the history, and the caller's log covers
// whatever came after the last flush.
//
// # What is kept
//
// Beside the records there are two journals in revision order: the history,
// from which watchers and lagging nodes read, and the receipts of writes that
// came with an idempotency key. Two indexes follow the records: the keys of each
// owner, and the running TTLs. The past has the records that the history's changes
// replaced, in key order, so that [Store.ReadAt] can read any range at any revision.
//
// # Space
//
// A large value lies once in a block, to which its record, the history and the past refer.
// Each flush reclaims what earlier ones have given up. A scrub does that without remainder,
// for a secret's sake, and a [Move] then leaves the file's free pages behind.
//
// # Large updates
//
// An update may test, count or delete any number of keys. [Store.Prepare] does its
// reading in slices, and [Store.Apply] then takes one short step. A large delete leaves
// a tombstone in that step, and [Store.Purge] clears up behind it, in slices again.
//
// # Damage
//
// bbolt has no checksums for data, so every entry carries one. Each read checks
// the entries that it reads, and [Store.Verify] checks every page and every entry
// while the store serves. After the first mismatch [Store.Err] reports
// it, and nothing more is served or flushed.
//
// # Failed commits
//
// A flush that fails, as on a full disk, is tried again. The exception is one
// that fails at its very last sync, after which bbolt cannot safely go on.
// [Store.Err] reports that too, but the file is sound and can be opened again.
package store
