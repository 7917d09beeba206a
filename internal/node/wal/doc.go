// Package wal is a node's write-ahead log: numbered, opaque batches, each made
// durable by one write and one fdatasync.
//
// # Files
//
// Batches lie in segments, 0000000000000001.wal and so on. A segment is filled
// with zeros, or renamed from a trimmed one, in the background before it is
// needed, so an append changes no file metadata. Only a batch that is larger
// than a whole segment makes its file grow.
//
// The manifest holds the format's version, the range of segments that must
// exist and the range of batches that must be readable. It fits in one sector
// and is overwritten in place, so a log can be trimmed on a full disk.
//
// # Torn or damaged
//
// The disk is assumed to write each 512-byte sector entirely or not at all.
// Every record starts a sector, and is written only once the one before it is
// durable. So an unreadable record is a torn tail only if no later record
// exists and the manifest does not vouch for it; otherwise it is damage. After
// a crash, damage to the very last batch cannot be told from a tear. After
// Close it can, since the manifest then vouches for every batch.
//
// A record's header bears a mark made of the log's random salt and the
// segment's number. Leftovers in a recycled segment bear another mark, and
// users, who never see the salt, cannot forge one in a value.
package wal
